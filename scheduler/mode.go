package scheduler

import (
	"cmp"
	"slices"
	"time"

	"example.com/dagrun/internal/maputil"
)

// Mode is how far a run has gone towards stopping. It only ever rises.
type Mode uint8

// The modes.
const (
	Running   Mode = iota
	Draining       // nothing new starts but "always" tasks and cleanups
	Aborting       // running tasks are interrupted too
	Cancelled      // so are running "always" tasks
	// never is above every mode that a run can have.
	never
)

// windDownTime is how long a cleanup or an "always" task may take once the run has been cancelled, unless it has a longer timeout.
const windDownTime = 30 * time.Second

// Mode returns the run's mode. A driver interrupts each job whose StopsAt it has reached.
func (c *Core) Mode() Mode { return c.mode }

// Cancel stops the run and its running tasks. The run's status is cancelled
// if the reason is a context.Canceled, and failed otherwise.
func (c *Core) Cancel(reason error) {
	c.stop(Cancelled, reason)
	if c.undo != nil {
		c.undo.Cancel(reason)
	}
}

// stop raises the mode, and abandons the ready tasks that may no longer start. reason is nil after a task's failure.
func (c *Core) stop(mode Mode, reason error) {
	wasRunning := c.mode == Running
	c.mode, c.reason = max(c.mode, mode), cmp.Or(c.reason, reason)
	if !wasRunning {
		return
	}
	queued := slices.Clone(c.ready)
	c.ready = c.ready[:0]
	for _, name := range maputil.SortedKeys(c.pools) {
		queued, c.pools[name].parked = append(queued, c.pools[name].parked...), nil
	}
	for _, e := range queued {
		c.enqueue(e.node)
	}
}

// setStop says when a job is to be interrupted. It is the one cancellation policy, which every driver obeys.
func (c *Core) setStop(job *Job) {
	always := (job.Task.Always || job.Task.Origin != nil || job.Task.Service) && job.Kind != JobRepair && job.Kind != JobJudge && job.Kind != JobCleanup && c.isAlways(job.node)
	switch {
	case job.Kind == JobUnlock, job.Kind == JobRecord, job.Kind == JobChange:
		job.StopsAt = never
	case job.Kind == JobCleanup, always && c.mode == Cancelled:
		job.StopsAt, job.Grace = Cancelled, max(windDownTime, time.Duration(job.Task.Timeout))
	case always:
		job.StopsAt = Cancelled
	case job.Kind == JobWait, job.Kind == JobAsk, job.Kind == JobRepair, job.Kind == JobLock, job.Task.Service: // these only lead up to more work
		job.StopsAt = Draining
	default:
		job.StopsAt = Aborting
	}
}

// interrupted reports whether a job failed only because the run was stopping it.
func (c *Core) interrupted(job *Job, out *Outcome) bool {
	return out.Halt || c.mode >= job.StopsAt && job.Grace == 0
}

func (c *Core) whyStopped() string {
	switch {
	case c.reason != nil:
		return c.reason.Error()
	case len(c.failures) > 0:
		return "the run stopped after " + c.failures[0].Task + " failed"
	}
	return "the run stopped"
}
