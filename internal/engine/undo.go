package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/resume"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Undo is dagrun.Undo.
func Undo(ctx context.Context, which Which, opts Options) (_ *Result, err error) {
	if err := opts.refuse("Undo", targetOptions, resumeOptions, runOptions); err != nil {
		return nil, err
	}
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	past, err := s.reopen(ctx, which, false)
	if err != nil {
		return nil, err
	}
	forward, err := s.settled(past)
	if err != nil {
		return nil, err
	}
	reversal := forward.Reverse()
	steps, err := s.stepsLeft(past.run, reversal)
	if err != nil {
		return nil, err
	}
	if len(steps)+len(s.Skip)+len(s.earlierRepairs) == 0 && !past.run.CleanupDue() && (past.run.Undo == nil || past.run.Undo.Status == plan.Completed) {
		return nil, s.nothingToUndo(which)
	}
	if len(steps) > 0 {
		if _, err := s.checkNewer(past.run, true); err != nil {
			return nil, err
		}
	}
	if s.DryRun {
		core, err := reversal.NewCore(nil)
		if err != nil {
			return nil, err
		}
		s.openChecker(reversal.Plan, forward.Params())
		result, err := s.newDryRun(nil).run(core, reversal.Plan)
		scheduler.Simulate(forward, func(job *scheduler.Job, _ *scheduler.Outcome) {
			if job.Kind == scheduler.JobCleanup {
				script := s.masker.Mask(invocation.DescribeScript(job.Task.Cleanup))
				result.Forecast = append(result.Forecast, Forecast{
					Task: job.Task.ID, Action: script, Runs: true, Reason: "its cleanup is due", Scripts: []Script{{"cleanup", script}},
				})
			}
		})
		for _, patch := range s.earlierRepairs {
			result.Forecast = append(result.Forecast, Forecast{
				Task: patch.Task, Action: "restore " + strings.Join(filediff.Paths(patch.Files), ", "), Runs: true, Reason: "a repair changed it",
			})
		}
		return result, err
	}
	return s.undo(ctx, forward, reversal, steps)
}

// stepsLeft marks the steps that an earlier undo has done, or that are to be skipped, and returns the others.
func (s *session) stepsLeft(run *journal.Run, reversal *scheduler.Reversal) (steps []string, err error) {
	for _, id := range reversal.Steps {
		if run.Undo != nil && run.Undo.Task(id) != nil && run.Undo.Task(id).Status.Done() {
			reversal.Config.Prior[id] = scheduler.Prior{Status: run.Undo.Task(id).Status}
		} else {
			steps = append(steps, id)
		}
	}
	for _, id := range s.Skip {
		if t := run.Task(id); t != nil && t.Def.Service && !slices.Contains(steps, id) {
			s.waiveCleanups(run, id)
			reversal.Without = append(reversal.Without, id)
			continue
		}
		s.skipped = append(s.skipped, id)
		if !slices.Contains(steps, id) && s.waiveCleanups(run, id) {
			continue
		} else if !slices.Contains(steps, id) {
			return nil, usage("task %q has no undo left to skip%s", id, spell.Suggest(id, steps))
		}
		reversal.Config.Prior[id] = scheduler.Prior{Status: plan.Skipped}
	}
	return slices.DeleteFunc(steps, func(id string) bool { return slices.Contains(s.Skip, id) }), nil
}

// waiveCleanups marks the cleanups that are due for a task as done by hand, and reports whether there were any.
func (s *session) waiveCleanups(run *journal.Run, task string) (found bool) {
	for _, e := range run.Executions {
		if e.CleanupDue && e.Task.ID == task {
			if found = true; !s.DryRun {
				s.store.MarkDone(s.id, e.ID, journal.Cleanup)
			}
		}
	}
	return found
}

func (s *session) undo(ctx context.Context, forward *scheduler.Core, reversal *scheduler.Reversal, steps []string) (*Result, error) {
	if err := s.checkCalls(reversal, steps); err != nil {
		return nil, err
	}
	core, err := reversal.NewCore(s.emit)
	if err != nil {
		return nil, err
	}
	if err := redact.MissingSecrets(reversal.Plan, core.Pending, forward.Env(), s.Environ).Err(); err != nil {
		return nil, err
	}
	if err := s.dotenv.Missing(core.Pending, true, false).Err(); err != nil {
		return nil, err
	}
	if err := s.confirmUndo(ctx, reversal.Repeated, steps); err != nil {
		return nil, err
	}
	if ctx, err = s.begin(ctx, reversal.Plan, forward.Params(), forward.Env()); err != nil {
		return nil, err
	}
	s.emit(core.Started())
	s.recordSkips()
	s.drive(ctx, core)
	s.drive(ctx, forward) // all that it has left to do is the cleanups that a crash left undone
	outcome, err := core.Result()
	_, uncleaned := forward.Result()
	if err == nil { // the steps ran on the repaired files, and one that failed will need them again
		uncleaned = errors.Join(uncleaned, s.revertRepairs(s.earlierRepairs))
	}
	finished := core.Finished()
	if uncleaned != nil && err == nil {
		finished.Status, finished.Error = plan.Failed, uncleaned.Error()
	}
	s.emit(finished)
	for _, id := range steps {
		if task := reversal.Config.TakesBack[id].Task.ID; outcome.Task(id).Status.Done() && s.store.Unknown(s.scope(), task) == s.id {
			s.store.ClearUnknown(s.scope(), task)
		}
	}
	return &Result{Result: outcome, RunID: s.id, Plan: reversal.Plan}, errors.Join(err, uncleaned)
}

// settled returns the core of a run in which every task has ended, as recorded.
func (s *session) settled(past *past) (*scheduler.Core, error) {
	cfg := past.config(s)
	cfg.Prior, cfg.OnFailure, cfg.HoldsSecret = map[string]scheduler.Prior{}, scheduler.KeepGoing, s.masker.Contains
	cfg.Variable = func(files []string, name string) (string, error) {
		value, _ := s.variable(files, name) // each execution has the value that it had
		return value, nil
	}
	for _, t := range past.run.Tasks {
		prior := resume.PriorOf(past.run, t)
		prior.Trust = scheduler.Final
		cfg.Prior[t.Def.ID], cfg.Include = prior, append(cfg.Include, t.Def.ID)
	}
	emit := s.emit
	if s.DryRun {
		emit = nil
	}
	return scheduler.NewCore(validate.Plan(past.plan, validate.Options{AnyTool: true}), cfg, emit)
}

func (s *session) confirmUndo(ctx context.Context, repeated, steps []string) error {
	const named = 10
	question := fmt.Sprintf("Undo %s of run %s", phrase.List(steps, named), journal.Short(s.id))
	if len(steps) == 0 && s.earlierRepairs != nil {
		question = "Undo run " + journal.Short(s.id)
	} else if len(steps) == 0 {
		question = fmt.Sprintf("Finish undoing run %s, and run any cleanups that it has left", journal.Short(s.id))
	}
	for _, patch := range s.earlierRepairs {
		question += ", and take back the repair of " + strings.Join(filediff.Paths(patch.Files), ", ")
	}
	if repeated != nil {
		question += fmt.Sprintf(", after running %s again for a secret that was not stored", strings.Join(repeated, ", "))
	}
	yes, err := s.ask(ctx, scheduler.Question{Text: question + "?"})
	if !yes || err != nil {
		return &UsageError{cmp.Or(err, scheduler.ErrDeclined)}
	}
	return nil
}
