package scheduler

import (
	"fmt"
	"slices"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/plan"
)

// TaskError is the failure of one task.
type TaskError struct {
	Task string
	Err  error
	// Tail is the end of what it printed.
	Tail string
	// Cleanup says that it was the task's cleanup that failed.
	Cleanup bool
}

func (e *TaskError) Error() string {
	if e.Cleanup {
		return fmt.Sprintf("the cleanup of task %q failed: %v", e.Task, e.Err)
	}
	return fmt.Sprintf("task %q: %v", e.Task, e.Err)
}

func (e *TaskError) Unwrap() error { return e.Err }

// fail takes a task that is out of attempts through the failure order: fallback, optional, repair.
func (c *Core) fail(i int32, out *Outcome) {
	n := &c.nodes[i]
	info := n.edit()
	info.err, info.tail, info.catcher = out.Err, out.Tail, ""
	recovery := c.recovery(i)
	if out.Unknown {
		if recovery = ""; n.task.Optional {
			recovery = RecoverOptional
		}
	}
	e := &Event{Type: TaskFailed, Attempt: int(n.attempts), Error: out.Err.Error(), Tail: out.Tail, Duration: out.Took, Recovery: recovery}
	switch recovery {
	case RecoverRound:
		c.set(i, plan.Failed, e)
		info.lastRound = n.task.From().Members
		c.applyOwn(i, flatten.RoundPatch(n.task))
	case RecoverFallback:
		c.set(i, plan.Failed, e)
		c.applyOwn(i, flatten.FallbackPatch(n.task))
	case RecoverRepair:
		c.set(i, plan.Failed, e)
		c.requestRepair(i, plan.CauseRepair)
	case RecoverOptional:
		c.end(i, plan.Failed, e)
		c.release(i, c.outerBlocker(i))
	case RecoverOwner:
		info.catcher = c.idOf(c.catcher(i))
		c.end(i, plan.Failed, e)
		c.release(i, i)
	default:
		c.end(i, plan.Failed, e)
		c.giveUp(i)
	}
}

// outerBlocker is what an optional task passes on: a failure before it, and not its own.
func (c *Core) outerBlocker(i int32) int32 {
	if cause := c.blocker(i); !c.failedWithin(i, cause) {
		return cause
	}
	return none
}

func (c *Core) mayRecover(i int32) bool { return !c.stopped || c.shielded(i) }

func (c *Core) recovery(i int32) Recovery {
	t := c.nodes[i].task
	switch own := ownRecovery(t); {
	case own != "" && c.mayRecover(i):
		return own
	case t.Optional:
		return RecoverOptional
	case c.catcher(i) != none:
		return RecoverOwner
	case c.cfg.Replan && !c.stopped:
		return RecoverRepair
	}
	return ""
}

// ownRecovery is what a task's definition has left to try.
func ownRecovery(t *plan.Task) Recovery {
	switch origin := t.From(); {
	case origin.Join == plan.JoinSubtasks && origin.Round+1 < t.Rounds:
		return RecoverRound
	case len(t.Fallback) > 0 && origin.Join != plan.JoinReplaced && t.Matrix == nil:
		return RecoverFallback
	case t.Optional:
		return RecoverOptional
	}
	return ""
}

// catcher returns the nearest owner that has a way to deal with a failure inside it, or none.
func (c *Core) catcher(i int32) int32 {
	return c.nearest(c.owner(i), func(n *node) bool { return !n.is(restored) && ownRecovery(n.task) != "" })
}

// giveUp makes a task's failure the run's.
func (c *Core) giveUp(i int32) {
	c.record(i)
	c.release(i, i)
}

func (c *Core) record(i int32) {
	n := &c.nodes[i]
	if n.info().reported {
		return
	}
	n.edit().reported = true
	c.failures = append(c.failures, &TaskError{Task: n.task.ID, Err: n.more.failure(), Tail: n.more.tail})
	if c.cfg.OnFailure != KeepGoing {
		c.halted = c.halted || c.cfg.OnFailure == FailFast
		c.Stop(nil)
	}
}

// Stop starts nothing new but "always" tasks and cleanups, and lets running tasks end.
func (c *Core) Stop(reason error) {
	if c.reason == nil {
		c.reason = reason
	}
	if c.stopped {
		return
	}
	c.stopped = true
	waiting := slices.Clone(c.ready)
	c.ready = c.ready[:0]
	for _, name := range sortedKeys(c.pools) {
		waiting, c.pools[name].parked = append(waiting, c.pools[name].parked...), nil
	}
	for _, e := range waiting {
		c.makeReady(e.node)
	}
}

// Cancel is Stop, and the driver is to stop running tasks too. The run's status is
// cancelled if the reason is a context.Canceled, and failed otherwise.
func (c *Core) Cancel(reason error) {
	c.halted, c.cancelled = true, true
	c.Stop(reason)
}

// Stopped reports whether the driver should end waits, questions and repairs, and Halted whether tasks too.
// Shielded jobs are exempt from both.
func (c *Core) Stopped() bool { return c.stopped }

// Cancelled reports whether Cancel has been called.
func (c *Core) Cancelled() bool { return c.cancelled }

// Halted is described with Stopped.
func (c *Core) Halted() bool { return c.halted }
