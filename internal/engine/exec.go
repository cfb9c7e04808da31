package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Exec is dagrun.Exec.
func Exec(ctx context.Context, p *plan.Plan, opts Options) (_ *Result, err error) {
	if err := opts.refuse("Exec", resumeOptions, []string{"Skip"}); err != nil {
		return nil, err
	}
	s := newSession(opts, cmp.Or(p.Dir, opts.Dir), p.File)
	defer s.close(&err)
	report, cfg := Validate(p, opts), opts.Config()
	if err := report.Err(); err != nil {
		return nil, err
	}
	runner.AddSecrets(&s.masker, report.Plan, cfg.Params, s.Environ)
	return s.execute(ctx, report, cfg, func(start *scheduler.Start) { start.Digest = report.Plan.Digest() })
}

// Validate is dagrun.Validate.
func Validate(p *plan.Plan, opts Options) *validate.Report {
	p = withToolbox(p, opts.Toolbox)
	report := validate.Plan(p, validate.Options{Tools: toolbox.Describe(p, opts.Tools)})
	if len(report.Diagnostics) > 0 { // they quote the plan's lines
		var masker secret.Masker
		runner.AddSecrets(&masker, report.Plan, opts.Params, opts.environ())
		runner.MaskDiagnostics(&masker, report.Diagnostics)
	}
	return report
}

// withToolbox returns p with the tools of another plan, and what those need. p's own win.
func withToolbox(p, box *plan.Plan) *plan.Plan {
	if box == nil {
		return p
	}
	out := *p
	out.Tools, out.MCP = maputil.Overlay(box.Tools, p.Tools), maputil.Overlay(box.MCP, p.MCP)
	out.Env, out.Params = maputil.Overlay(box.Env, p.Env), maputil.Overlay(box.Params, p.Params)
	out.Builtins, out.Hosts = slices.Concat(p.Builtins, box.Builtins), slices.Concat(p.Hosts, box.Hosts)
	out.Secrets = slices.Concat(p.Secrets, box.Secrets)
	return &out
}

// execute runs a valid plan, for the first time or as a resume. describe adds to the record of the start.
func (s *session) execute(ctx context.Context, report *validate.Report, cfg scheduler.Config, describe func(*scheduler.Start)) (*Result, error) {
	usesModel := cfg.Replan || cfg.Agent || cfg.Monitor
	cfg.Durations, cfg.Tools = s.history.Durations(s.scope()), toolbox.Describe(report.Plan, s.Tools)
	core, err := s.newCore(report, cfg)
	if err != nil {
		return nil, err
	}
	if s.DryRun {
		return s.rehearse(core, report.Plan)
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
		s.runner.Fresh.Preload()
	}
	started := s.started(core)
	describe(started.Start)
	s.emit(started)
	s.recordSkips()
	s.drive(ctx, core)
	return s.finish(ctx, core, report.Plan)
}

func (s *session) recordSkips() {
	for _, id := range s.Skip {
		s.emit(scheduler.Event{Type: scheduler.TaskSkipped, Task: id, Status: plan.Skipped, Reason: "--skip was given"})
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
	core, err := scheduler.NewCore(report, cfg, emit)
	if err != nil {
		return nil, err
	}
	var problems plan.Diagnostics
	if !s.DryRun {
		problems = runner.MissingSecrets(report.Plan, core.Pending, core.Env(), s.Environ)
	}
	if !cfg.Agent && s.Do == nil {
		problems = append(problems, runner.UnownedSteps(core.Pending)...)
	}
	return core, append(problems, s.StrayAnswers(report)...).Err()
}

// StrayAnswers reports the ids in YesTo that name no task of a plan.
func (o *Options) StrayAnswers(report *validate.Report) (problems plan.Diagnostics) {
	for _, id := range o.YesTo {
		if _, known := report.Index[id]; !known && !isLatent(report.Plan, id) {
			problems.Add(plan.Error, "usage", plan.Place{}, "--yes=%s names no task%s", id, spell.Suggest(id, slices.Sorted(maps.Keys(report.Index))))
		}
	}
	return problems
}

// isLatent reports whether a fallback or a matrix may add a task of this id.
func isLatent(p *plan.Plan, id string) (found bool) {
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *plan.Task) { found = found || t.ID == id || strings.HasPrefix(id, t.ID+"[") })
	}
	return found
}

func (s *session) started(core *scheduler.Core) scheduler.Event {
	e := core.Started()
	e.Start.Version, e.Start.Dir, e.Start.File, e.Start.ToolsFile = journal.Version, s.dir, s.file, s.toolsFile
	return e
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
			case <-ended:
			}
		}()
	}
	scheduler.Drive(ctx, core, func(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
		switch job.Kind {
		case scheduler.JobAsk:
			out.Yes, out.Err = s.ask(ctx, *job.Question)
		case scheduler.JobUndo:
			out.Err = s.undoFailedRun(ctx, job.Reversal)
		default:
			s.runner.Work(ctx, job, out)
		}
	})
}

// Answers reports whether Yes or YesTo answers a question. They never approve a model's work.
func (o *Options) Answers(q *scheduler.Question) bool {
	return q.Text != "" && (o.Yes || slices.ContainsFunc(o.YesTo, func(id string) bool { return id == q.Task || slices.Contains(q.Owners, id) }))
}

func (s *session) ask(ctx context.Context, q scheduler.Question) (bool, error) {
	switch {
	case s.Answers(&q):
		return true, nil
	case q.Reasons != nil:
		return s.Approve(ctx, runner.RedactQuestion(&s.masker, q))
	case s.Confirm != nil:
		return s.Confirm(ctx, runner.RedactQuestion(&s.masker, q))
	}
	return false, fmt.Errorf("%w: nobody is here to answer %q; pass --yes", scheduler.ErrDeclined, s.masker.Mask(q.Text))
}

// finish closes a run that has been driven to its end.
func (s *session) finish(ctx context.Context, core *scheduler.Core, p *plan.Plan) (*Result, error) {
	s.runner.EndEarly()
	outcome, err := core.Result()
	result, finished := &Result{Result: outcome, RunID: s.id, Plan: p}, core.Finished()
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
	if s.planner != nil {
		result.Usage = s.planner.Client.Usage()
		s.runner.RecordRepairs(outcome)
	}
	finished.Summary.Usage, finished.Summary.Answer = result.Usage, result.Answer
	finished.Duration = plan.Duration(time.Since(s.began))
	s.emit(finished)
	return result, err
}
