package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Exec is dagrun.Exec.
func Exec(ctx context.Context, p *plan.Plan, opts Options) (result *Result, err error) {
	if err := opts.refuse("Exec", resumeOptions, pastOptions); err != nil {
		return nil, err
	}
	opts.Dir = cmp.Or(p.Dir, opts.Dir)
	s := newSession(opts, opts.Dir, p.File)
	defer s.close(&err)
	defer func() {
		// A resume of the run that left a "once" task unknown is a way on, and stays open.
		unknown, _ := errors.AsType[*runner.UnknownOutcome](err)
		if result == nil && s.Watch == nil && (unknown == nil || !s.isLast(unknown.RunID)) {
			s.NoteRefused(s.file)
		}
	}()
	report := s.validate(p)
	if err := report.Err(); err != nil {
		return nil, err
	}
	s.Params = s.ParamsFor(report.Plan)
	cfg := s.config()
	reasons, err := s.Narrow(report, &cfg)
	if err != nil {
		return nil, err
	}
	if s.Watch != nil && s.Watch.Only != nil {
		cfg.Affected = &scheduler.Affected{Tasks: s.Watch.Only}
	}
	result, err = s.execute(ctx, report, cfg, func(start *scheduler.Start) {
		start.Watch = s.Watch != nil
		digest := digestOf(report.Plan, s.dir)
		start.Digest, start.Files = digest.whole, digest.files
	})
	if s.DryRun && result != nil && cfg.Affected != nil {
		s.explainAffected(result, report, cfg, reasons)
	}
	return result, err
}

func (s *session) isLast(runID string) bool {
	last, _ := s.Find(Which{File: s.file})
	return last == runID
}

// execute runs a valid plan, for the first time or as a resume. describe adds to the record of the start.
func (s *session) execute(ctx context.Context, report *validate.Report, cfg scheduler.Config, describe func(*scheduler.Start)) (*Result, error) {
	usesModel := cfg.Replan && s.Repair == nil || cfg.Agent || cfg.Monitor
	cfg.Durations, cfg.Tools = s.history.Durations(s.scope()), toolbox.Describe(report.Plan, s.Tools)
	core, err := s.newCore(report, cfg)
	if err != nil {
		return nil, err
	}
	if err := s.openCache(core, report.Plan); err != nil {
		return nil, err
	}
	if s.DryRun {
		s.openChecker(report.Plan, core.Params())
		s.fresh.Preload()
		return s.newDryRun(nil).run(core, report.Plan)
	}
	if usesModel {
		if err := s.connect(); err != nil {
			return nil, err
		}
	}
	isNew := s.journal == nil
	if isNew {
		if err := s.create(); err != nil {
			return nil, err
		}
	}
	header := *report.Plan
	if !usesModel && !callsServer(core, &header) {
		header.MCP = nil
	}
	ctx, err = s.begin(ctx, &header, core.Params(), core.Env())
	if err == nil && len(header.MCP) > 0 { // only now are the servers' tools known
		cfg.Tools = s.runner.Tools.Specs()
		core, err = s.newCore(validate.Plan(report.Plan, validate.Options{Tools: cfg.Tools}), cfg)
	}
	if err != nil {
		if isNew {
			s.discard()
		}
		return nil, err
	}
	if slices.ContainsFunc(report.Unusual, func(i int32) bool { return report.Plan.Tasks[i].Sources != nil }) {
		s.fresh.Preload()
	}
	started := core.Started()
	describe(started.Start)
	s.emit(started)
	s.recordSkips()
	s.drive(ctx, core)
	return s.finish(ctx, core, report.Plan)
}

func (s *session) recordSkips() {
	for _, id := range s.skipped {
		if s.store.Unknown(s.scope(), id) == s.id {
			s.store.ClearUnknown(s.scope(), id)
		}
		s.emit(scheduler.Event{Type: scheduler.TaskSkipped, Task: id, Status: plan.Skipped, Requested: true, Reason: option.Skip.String() + " was given"})
	}
}

func callsServer(core *scheduler.Core, p *plan.Plan) (calls bool) {
	if len(p.MCP) == 0 {
		return false
	}
	for t := range core.Pending {
		t.Walk(func(t *plan.Task) { calls = calls || runner.CallsServer(t, p) })
	}
	return calls
}

// newCore prepares a run, and demands before anything starts all that its tasks will need.
func (s *session) newCore(report *validate.Report, cfg scheduler.Config) (*scheduler.Core, error) {
	emit := s.emit
	if s.DryRun {
		emit = nil
	}
	cfg.HoldsSecret = s.masker.Contains
	if !s.DryRun {
		cfg.Capture = func(e *record.Execution) { s.runner.Capture(e) }
		cfg.Reads = func(t *plan.Task, patch *plan.Patch) bool { return s.runner.Project.Reads(t, patch) }
	}
	core, err := scheduler.NewCore(report, cfg, emit)
	if err != nil {
		return nil, err
	}
	var problems plan.Diagnostics
	if !s.DryRun {
		problems = redact.MissingSecrets(report.Plan, core.Pending, core.Env(), s.Environ)
	}
	problems = append(problems, s.dotenv.Missing(core.Pending, !s.DryRun, true)...)
	if !cfg.Agent && s.Do == nil {
		problems = append(problems, runner.UnownedSteps(core.Pending)...)
	}
	if cfg.Prior == nil {
		problems = append(problems, s.IgnoredVariables(report.Plan, core.Pending, cfg.Params)...)
	}
	if err := append(problems, s.StrayAnswers(report)...).Err(); err != nil {
		return nil, err
	}
	return core, s.refuseUnknown(core)
}

// refuseUnknown refuses a run that would start a "once" task which a run that has died left under way.
func (s *session) refuseUnknown(core *scheduler.Core) error {
	unmarked := sync.OnceValue(func() *journal.Run {
		return s.store.CrashedInVersion1(journal.Selector{Dir: s.dir, File: s.file, Parent: s.parent})
	})
	for t := range core.Pending {
		if !t.Once || runner.Names(s.Rerun, t.ID) {
			continue
		}
		if other := s.store.Unknown(s.scope(), t.ID); other != "" && other != s.id && !s.store.Alive(other) {
			return &UsageError{&runner.UnknownOutcome{Task: t.ID, RunID: other}}
		}
		if run := unmarked(); run != nil && run.ID != s.id && run.Task(t.ID) != nil && run.Task(t.ID).Status == plan.InProgress {
			return &UsageError{&runner.UnknownOutcome{Task: t.ID, RunID: run.ID}}
		}
	}
	return nil
}

// drive runs a core to its end on this machine.
func (s *session) drive(ctx context.Context, core *scheduler.Core) {
	if s.Kill != nil {
		ended, watched := make(chan struct{}), make(chan struct{})
		defer func() { close(ended); <-watched }()
		go func() {
			defer close(watched)
			select {
			case <-s.Kill:
				s.abort(context.Canceled)
				s.runner.Processes.Kill()
				s.runner.Services.Kill()
			case <-ended:
			}
		}()
	}
	scheduler.Drive(ctx, core, func(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
		if s.Watch != nil && (job.Kind == scheduler.JobProbe || job.Kind == scheduler.JobAttempt) {
			defer s.Watch.Observe(job)(out)
		}
		if job.Kind == scheduler.JobAsk {
			out.Yes, out.Err = s.ask(ctx, *job.Question)
		} else {
			s.runner.Work(ctx, job, out)
		}
	})
}

// finish closes a run that has been driven to its end.
func (s *session) finish(ctx context.Context, core *scheduler.Core, p *plan.Plan) (*Result, error) {
	s.runner.EndEarly()
	s.runner.FinishCaching(ctx)
	outcome, err := core.Result()
	result, finished := &Result{Result: outcome, RunID: s.id, Plan: p}, core.Finished()
	if s.UndoOnFailure && outcome.Status == plan.Failed {
		err = errors.Join(err, s.revertRepairs(slices.Concat(s.earlierRepairs, outcome.Changes)))
	}
	if isGoal := p.Extra[goalMark] != nil; !isGoal {
		s.history.SaveDurations(s.scope(), s.durations)
	} else if s.Agent && !s.NoAnswer {
		var unanswered error
		if result.Answer, unanswered = s.answer(ctx, core, p.Goal, &finished); unanswered != nil {
			if err != nil { // otherwise it is the error, and would be told twice
				s.notice(unanswered.Error())
			}
			err = errors.Join(err, unanswered)
		}
	}
	if s.model != nil {
		result.Usage = s.model.Usage()
		s.runner.RecordRepairs(outcome)
	}
	finished.Summary.Usage, finished.Summary.Answer = result.Usage, result.Answer
	if finished.Status != plan.Completed {
		finished.Stopped = s.fresh.Stop()
	}
	finished.Duration = plan.Duration(time.Since(s.began))
	s.emit(finished)
	return result, err
}
