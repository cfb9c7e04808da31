package scheduler

import (
	"cmp"
	"errors"
	"time"

	"example.com/dagrun/plan"
)

// ErrDeclined is the failure of a task whose question got no yes.
var ErrDeclined = errors.New("not confirmed")

const maxRetryDelay = 5 * time.Minute

// Finish reports how a job from Next ended.
func (c *Core) Finish(job *Job, out *Outcome) {
	if c.undo != nil {
		c.undo.Finish(job, out)
		return
	}
	i := job.node
	c.out--
	if job.Slot > 0 {
		c.slots.free = append(c.slots.free, job.Slot)
	}
	if out.Halt {
		c.stop(Draining, out.Err)
	}
	switch job.Kind {
	case JobProbe:
		c.probed(job, out)
	case JobAttempt:
		if name := c.nodes[i].task.Pool; name != "" {
			c.pool(name).free++
			c.unpark(c.pool(name))
		}
		c.attempted(job, out)
	case JobWait:
		if out.Err != nil {
			c.abandon(i, stopHold)
		} else {
			c.enqueue(i)
		}
	case JobAsk:
		if job.Question.Patch != nil {
			c.answered(out)
		} else {
			c.confirmed(i, out)
		}
	case JobRepair:
		c.proposed(out)
	case JobJudge:
		c.judged(i, out)
	case JobCleanup:
		c.cleaned(i, out)
	}
}

func (c *Core) probed(job *Job, out *Outcome) {
	i := job.node
	switch n := &c.nodes[i]; {
	case out.Err != nil && c.interrupted(job, out):
		c.abandon(i, stopHold)
	case out.Err != nil:
		c.fail(i, out)
	case out.Skip:
		c.skip(i, cmp.Or(out.Reason, `its "when" exited 1`))
	case out.Cached:
		c.succeed(i, out)
	default:
		if out.Reason != "" {
			n.edit().reason = out.Reason
		}
		n.step = stepConfirm
		c.proceed(i)
	}
}

func (c *Core) confirmed(i int32, out *Outcome) {
	n := &c.nodes[i]
	switch {
	case out.Yes && out.Err == nil:
		n.step = stepAttempt
		c.proceed(i)
	case !c.mayStart(i):
		c.abandon(i, stopHold)
	default:
		err := cmp.Or(out.Err, ErrDeclined)
		c.failures = append(c.failures, &TaskError{Task: n.task.ID, Err: err})
		c.end(i, plan.Cancelled, &Event{Type: TaskCancelled, Reason: err.Error(), Error: err.Error()})
		c.settle(i, failureOf(i))
	}
}

func (c *Core) attempted(job *Job, out *Outcome) {
	i := job.node
	n := &c.nodes[i]
	retry := n.task.Retry
	switch {
	case out.Err == nil:
		c.succeed(i, out)
	case out.Unknown:
		c.fail(i, out)
	case c.interrupted(job, out):
		c.end(i, plan.Cancelled, &Event{Type: TaskCancelled, Reason: c.whyStopped(), Duration: out.Took})
		c.settle(i, stopHold)
	case retry != nil && int(n.attempts) < retry.Attempts && !n.task.Once && c.mayStart(i):
		c.retry(job, out)
	default:
		c.fail(i, out)
	}
}

func (c *Core) retry(job *Job, out *Outcome) {
	i := job.node
	n := &c.nodes[i]
	delay := time.Duration(n.task.Retry.Delay)
	for range n.attempts - 1 {
		delay = max(delay, min(2*delay, maxRetryDelay))
	}
	c.setStatus(i, plan.Ready, &Event{
		Type: TaskRetrying, Attempt: job.Attempt, Error: out.Err.Error(), Tail: out.Tail, Duration: out.Took, Delay: plan.Duration(delay),
	})
	if delay == 0 {
		c.enqueue(i)
	} else {
		c.side = append(c.side, Job{Kind: JobWait, Task: n.task, Delay: delay, node: i})
	}
}
