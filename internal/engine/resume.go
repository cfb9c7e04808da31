package engine

import (
	"context"
	"fmt"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/resume"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Resume is dagrun.Resume.
func Resume(ctx context.Context, runID string, opts Options) (_ *Result, err error) {
	if err := opts.refuse("Resume", targetOptions); err != nil {
		return nil, err
	}
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	past, err := s.reopen(ctx, runID)
	if err != nil {
		return nil, err
	}
	run := past.run
	switch {
	case run.Undo != nil && run.Undo.Status != plan.Completed:
		return nil, usage(`run %[1]s is partly undone, and cannot go forwards again; "dagrun undo %[1]s" finishes the undo`, journal.Short(s.id))
	case run.Undo != nil:
		return nil, usage("run %s has been undone, and cannot go forwards again; start a new one", journal.Short(s.id))
	case run.Status == plan.Completed && len(opts.Rerun) == 0:
		return nil, fmt.Errorf("%w: run %s has completed", ErrNothingToDo, journal.Short(s.id))
	}
	p, digest, err := past.planToResume(&opts)
	if err != nil {
		return nil, err
	}
	state, err := resume.Plan(run, p, opts.Rerun, opts.Skip)
	if err != nil {
		return nil, &UsageError{err}
	}
	cfg := past.config(&opts)
	cfg.Prior, cfg.Include, cfg.KeepOutputs = state.Prior, state.Include, p.Extra[goalMark] != nil
	s.Concurrency, s.Skip = cfg.Concurrency, state.Skip
	report := Validate(p, opts)
	if err := report.Err(); err != nil {
		return nil, err
	}
	return s.execute(ctx, report, cfg, func(start *scheduler.Start) {
		start.Resumed, start.Digest, start.Kept, start.Redo = true, digest, state.Kept, state.Redo
	})
}
