package scheduler

import (
	"fmt"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
)

// TaskError is the failure of one task.
type TaskError struct {
	Task string
	Err  error
	// Tail is an excerpt of what it printed: its start, its error lines and its end.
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
		recovery = ""
		if n.task.Optional {
			recovery = RecoverOptional
		}
	}
	e := &Event{Type: TaskFailed, Attempt: int(n.attempts), Error: out.Err.Error(), Tail: out.Tail, Duration: out.Took, Recovery: recovery}
	if recovery == RecoverOptional || recovery == RecoverOwner {
		e.Record = info.success
	}
	switch recovery {
	case RecoverRound:
		c.setStatus(i, plan.Failed, e)
		info.lastRound = n.task.From().Members
		c.applyOwn(i, flatten.RoundPatch(n.task))
	case RecoverFallback:
		c.setStatus(i, plan.Failed, e)
		c.applyOwn(i, flatten.FallbackPatch(n.task))
	case RecoverRepair:
		c.setStatus(i, plan.Failed, e)
		c.blameRepair(i)
		c.requestRepair(i, plan.CauseRepair)
	case RecoverOptional:
		c.end(i, plan.Failed, e)
		c.settle(i, c.inherited(i))
	case RecoverOwner:
		info.catcher = c.nodes[c.catcher(i)].task.ID
		c.end(i, plan.Failed, e)
		c.settle(i, failureOf(i))
	default:
		c.end(i, plan.Failed, e)
		c.blameRepair(i)
		c.giveUp(i)
	}
}

func (c *Core) recovery(i int32) Recovery {
	t := c.nodes[i].task
	switch own := c.ownRecovery(t); {
	case own != "" && c.mayStart(i):
		return own
	case t.Optional:
		return RecoverOptional
	case c.catcher(i) != none:
		return RecoverOwner
	case c.cfg.Replan && c.mode == Running:
		return RecoverRepair
	}
	return ""
}

// ownRecovery is what a task's definition has left to try.
func (c *Core) ownRecovery(t *plan.Task) Recovery {
	origin := t.From()
	// Neither a round nor a fallback is a way past a parent's "when".
	passed := origin.Gate == "" || c.nodes[c.at(origin.Gate)].status.Done()
	switch {
	case passed && origin.Join == plan.JoinSubtasks && origin.Round+1 < t.Rounds:
		return RecoverRound
	case passed && len(t.Fallback) > 0 && origin.Join != plan.JoinReplaced && t.Matrix == nil:
		return RecoverFallback
	case t.Optional:
		return RecoverOptional
	}
	return ""
}

// catcher returns the nearest owner that has a way to deal with a failure inside it, or none.
func (c *Core) catcher(i int32) int32 {
	return c.nearest(c.owner(i), func(n *node) bool { return !n.restored && c.ownRecovery(n.task) != "" })
}

// giveUp makes a task's failure the run's.
func (c *Core) giveUp(i int32) {
	c.recordFailure(i)
	c.settle(i, failureOf(i))
}

func (c *Core) recordFailure(i int32) {
	n := &c.nodes[i]
	if n.info().reported {
		return
	}
	n.edit().reported = true
	c.failures = append(c.failures, &TaskError{Task: n.task.ID, Err: n.more.failure(), Tail: n.more.tail})
	switch c.cfg.OnFailure {
	case Stop:
		c.stop(Draining, nil)
	case FailFast:
		c.stop(Aborting, nil)
	}
}

// TimeoutError says that a task, or the run, took longer than its Limit. It is a context.DeadlineExceeded.
type TimeoutError = timing.TimeoutError
