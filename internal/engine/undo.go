package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/resume"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Undo is dagrun.Undo.
func Undo(ctx context.Context, runID string, opts Options) (_ *Result, err error) {
	if err := opts.refuse("Undo", targetOptions, resumeOptions, runOptions); err != nil {
		return nil, err
	}
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	past, err := s.reopen(ctx, runID)
	if err != nil {
		return nil, err
	}
	return s.undo(ctx, past)
}

func (s *session) undo(ctx context.Context, past *past) (*Result, error) {
	forward, err := s.settled(past)
	if err != nil {
		return nil, err
	}
	reversal := forward.Reverse()
	if reversal != nil && past.run.Undo != nil {
		reversal.Steps = slices.DeleteFunc(reversal.Steps, func(id string) bool {
			step := past.run.Undo.Task(id)
			if step != nil && step.Status.Done() {
				reversal.Config.Prior[id] = resume.PriorOf(step)
				return true
			}
			return false
		})
	}
	if reversal == nil || len(reversal.Steps) == 0 && past.run.Undo.Status == plan.Completed {
		return nil, fmt.Errorf(`%w: no task of run %s that started has an "undo" left to run`, ErrNothingToDo, journal.Short(s.id))
	}
	for _, id := range s.Skip {
		if !slices.Contains(reversal.Steps, id) {
			return nil, usage("task %q has no undo left to skip%s", id, spell.Suggest(id, reversal.Steps))
		}
		reversal.Config.Prior[id] = scheduler.Prior{Status: plan.Skipped}
	}
	if s.DryRun {
		reversal.Config.DryRun = true
		core, err := reversal.NewCore(nil)
		if err != nil {
			return nil, err
		}
		return s.dryRun(core, reversal.Plan)
	}
	core, err := reversal.NewCore(s.emit)
	if err != nil {
		return nil, err
	}
	if err := redact.MissingSecrets(reversal.Plan, core.Pending, core.Env(), s.Environ).Err(); err != nil {
		return nil, err
	}
	if err := s.confirmUndo(ctx, reversal.Repeated, slices.DeleteFunc(slices.Clone(reversal.Steps), func(id string) bool { return slices.Contains(s.Skip, id) })); err != nil {
		return nil, err
	}
	header := *reversal.Plan
	header.MCP = nil
	if ctx, err = s.begin(ctx, &header, core.Params(), core.Env()); err != nil {
		return nil, err
	}
	s.emit(core.Started())
	s.recordSkips()
	s.drive(ctx, core)
	s.drive(ctx, forward) // all that it has left to do is the cleanups that a crash left undone
	s.emit(core.Finished())
	outcome, err := core.Result()
	_, uncleaned := forward.Result()
	return &Result{Result: outcome, RunID: s.id, Plan: reversal.Plan}, errors.Join(err, uncleaned)
}

// settled returns the core of a run in which every task has ended, as recorded.
func (s *session) settled(past *past) (*scheduler.Core, error) {
	cfg := past.config(&Options{Concurrency: s.Concurrency})
	cfg.Prior = map[string]scheduler.Prior{}
	for _, t := range past.run.Tasks {
		cfg.Prior[t.Def.ID], cfg.Include = resume.PriorOf(t), append(cfg.Include, t.Def.ID)
	}
	return scheduler.NewCore(validate.Plan(past.plan, validate.Options{AnyTool: true}), cfg, s.emit)
}

func (s *session) confirmUndo(ctx context.Context, repeated, steps []string) error {
	const named = 10
	list := strings.Join(steps[:min(len(steps), named)], ", ")
	if len(steps) > named {
		list += fmt.Sprintf(" and %d more", len(steps)-named)
	}
	list = cmp.Or(list, "no more")
	question := fmt.Sprintf("Undo %s of run %s", list, journal.Short(s.id))
	if repeated != nil {
		question += fmt.Sprintf(", after running %s again for a secret that was not stored", strings.Join(repeated, ", "))
	}
	yes, err := s.ask(ctx, scheduler.Question{Text: question + "?"})
	if !yes || err != nil {
		return &UsageError{cmp.Or(err, scheduler.ErrDeclined)}
	}
	return nil
}
