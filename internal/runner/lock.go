package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// locks are those that the tasks of this run hold, by task.
type locks struct {
	mu   sync.Mutex
	held map[string][]*journal.Lock
}

// lockShares are the open files that a task's locks, and the job that they guard, may take.
const lockShares = 2

// lock keeps other runs in this state folder out of a task's pool, and away from a "once" task.
func (r *Runner) lock(ctx context.Context, t *plan.Task) (err error) {
	if r.files != nil && r.files.Acquire(ctx, min(lockShares, r.shares)) != nil {
		return context.Cause(ctx)
	}
	defer func() {
		if err != nil {
			r.unlock(t)
		}
	}()
	if t.Once {
		if err := r.take(ctx, t, "once "+r.Scope+" "+t.ID, 1, "its turn"); err != nil {
			return err
		}
		if err := r.refuseUnknown(t); err != nil {
			return err
		}
	}
	if t.Pool != "" {
		return r.take(ctx, t, "pool "+t.Pool, r.Plan.Pools[t.Pool], "the pool "+t.Pool)
	}
	return nil
}

func (r *Runner) take(ctx context.Context, t *plan.Task, name string, slots int, what string) error {
	lock, err := r.Store.Lock(ctx, name, slots, r.parent.Locks, func() {
		r.Emit(scheduler.Event{Type: scheduler.Notice, Task: t.ID, Text: "waiting for " + what + ", which another run holds"})
	})
	if err == nil {
		r.locks.mu.Lock()
		defer r.locks.mu.Unlock()
		r.locks.held[t.ID] = append(r.locks.held[t.ID], lock)
	}
	return err
}

func (r *Runner) unlock(t *plan.Task) {
	r.Fresh.Flush() // whoever is next must see what this task did
	r.locks.mu.Lock()
	defer r.locks.mu.Unlock()
	for _, lock := range r.locks.held[t.ID] {
		lock.Release()
	}
	delete(r.locks.held, t.ID)
	if r.files != nil {
		r.files.Release(min(lockShares, r.shares))
	}
}

// Inherit tells a fork about locks that are held for its job elsewhere, so that neither it nor a nested run waits for them.
func (r *Runner) Inherit(locks ...string) { r.parent.Locks = slices.Concat(r.parent.Locks, locks) }

// lockPaths returns the locks that a task holds, and those of the runs that this one is inside of.
func (r *Runner) lockPaths(t *plan.Task) []string {
	paths := slices.Clip(r.parent.Locks)
	if t.Pool == "" && !t.Once {
		return paths
	}
	r.locks.mu.Lock()
	defer r.locks.mu.Unlock()
	for _, lock := range r.locks.held[t.ID] {
		paths = append(paths, lock.Path)
	}
	return paths
}

func (r *Runner) refuseUnknown(t *plan.Task) error {
	if other := r.Store.Unknown(r.Scope, t.ID); other != "" && other != r.RunID && !Names(r.Rerun, t.ID) {
		return &UnknownOutcome{Task: t.ID, RunID: other}
	}
	return nil
}

// Names reports whether one of ids is the task id, or a task that it is a part of.
func Names(ids []string, id string) bool {
	return slices.ContainsFunc(ids, func(name string) bool { return fields.IDSet{name: true}.Covers(id) })
}

// UnknownOutcome says that a "once" task was not started, because another run began it and never saw it end.
type UnknownOutcome struct{ Task, RunID string }

func (e *UnknownOutcome) Error() string {
	return fmt.Sprintf(`task %q is "once", and run %s started it without seeing it end; see what it did, then give %s to start it again, or resume that run with %s`,
		e.Task, journal.Short(e.RunID), option.Rerun.With(e.Task), option.Skip.With(e.Task))
}

// outcomeKnown reports whether an action ended by itself, and so has said whether it worked.
func outcomeKnown(ctx context.Context, err error) bool {
	if exit, ok := errors.AsType[*proc.ExitError](err); ok {
		return exit.Signal == nil
	}
	return err == nil || ctx.Err() == nil
}
