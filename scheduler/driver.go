package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/timing"
)

// Worker carries out any job but a wait, and writes how it ended to out. It must return soon after ctx ends.
type Worker func(ctx context.Context, job *Job, out *Outcome)

// PanicError is the failure of a job whose Go code panicked.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// driver has no goroutine of its own for the core. Whichever worker ends a job takes
// the lock, reports it, keeps one new job for itself and hands out the rest.
type driver struct {
	mu   sync.Mutex
	core *Core
	work Worker

	run context.Context
	// until holds, for each mode, a context that ends once the core has reached it.
	until [never + 1]context.Context
	end   [never + 1]context.CancelCauseFunc

	// workers are bounded by the concurrency, and live for the whole run. side runs the jobs that take no slot.
	workers, side errgroup.Group
	handOff       chan Job
	idle          int
	ended         chan struct{}
	closed        bool
}

// Drive runs a core to its end. Cancelling ctx cancels the run. No goroutine outlives it.
func Drive(ctx context.Context, core *Core, work Worker) {
	d := &driver{core: core, work: work, run: ctx, handOff: make(chan Job, min(core.cfg.Concurrency, 256)), ended: make(chan struct{})}
	// Tasks are cancelled only after the core knows why, so that it does not take them for failures.
	for mode := range d.until {
		d.until[mode], d.end[mode] = context.WithCancelCause(context.WithoutCancel(ctx))
		defer d.end[mode](nil)
	}
	d.workers.SetLimit(core.cfg.Concurrency)

	d.step(nil, nil)
	select {
	case <-d.ended:
	case <-ctx.Done():
		d.step(nil, nil)
		<-d.ended
	}
	close(d.handOff)
	_, _ = d.workers.Wait(), d.side.Wait() // failures travel in outcomes
}

// step reports a job, if there is one, and starts all that can start.
// It returns true if it has put the next job for the same worker in *job.
func (d *driver) step(job *Job, out *Outcome) (again bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	core := d.core
	if d.closed {
		return false
	}
	if d.run.Err() != nil && core.mode < Cancelled {
		core.Cancel(context.Cause(d.run))
	}
	isWorker := job != nil && job.Slot > 0
	if job != nil {
		core.Finish(job, out)
	}
	var next Job
	for core.Next(&next) {
		if isWorker && !again && next.Slot > 0 {
			*job, again = next, true
		} else {
			d.launch(next)
		}
	}
	if isWorker && !again {
		d.idle++
	}
	for mode := Draining; mode <= core.mode; mode++ {
		d.end[mode](cmp.Or(context.Cause(d.run), core.reason))
	}
	if core.Done() {
		d.closed = true
		close(d.ended)
	}
	return again
}

func (d *driver) launch(job Job) {
	switch {
	case job.Slot == 0:
		d.side.Go(func() error { d.serve(job, nil); return nil })
	case d.idle > 0:
		d.idle--
		d.handOff <- job
	default:
		d.workers.Go(func() error { d.serve(job, d.handOff); return nil })
	}
}

// serve does a job, then those that follow from it or come from more.
func (d *driver) serve(job Job, more <-chan Job) {
	var out Outcome
	for open := true; open; {
		out = Outcome{}
		d.perform(&job, &out)
		if !d.step(&job, &out) {
			if more == nil {
				return
			}
			job, open = <-more
		}
	}
}

func (d *driver) perform(job *Job, out *Outcome) {
	returned := false
	defer func() {
		if returned {
			return
		}
		panicked := &PanicError{Value: recover(), Stack: debug.Stack()}
		*out = Outcome{Err: panicked, Tail: tailOf(string(panicked.Stack))}
		if panicked.Value == nil { // runtime.Goexit: this goroutine is ending, so another takes over from it
			panicked.Value = "the goroutine exited"
			d.takeOver(*job, *out)
		}
	}()
	ctx := d.until[job.StopsAt]
	if job.Grace > 0 {
		var release func()
		ctx, release = timing.Outlast(ctx, job.Grace)
		defer release()
	}
	if job.Kind == JobWait {
		out.Err = timing.Sleep(ctx, job.Delay)
	} else {
		d.work(ctx, job, out)
	}
	returned = true
}

// takeOver goes on in place of a worker whose goroutine is ending.
func (d *driver) takeOver(job Job, out Outcome) {
	d.side.Go(func() error {
		open := d.step(&job, &out)
		if !open && job.Slot > 0 {
			job, open = <-d.handOff
		}
		if open {
			d.serve(job, d.handOff)
		}
		return nil
	})
}
