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
	if c.services != nil && c.finishService(job, out) {
		return
	}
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
	if (job.Kind == JobProbe || job.Kind == JobAttempt) && c.guarded(&c.nodes[i]) {
		c.release(i)
	}
	if out.Changed != nil && job.Kind != JobCleanup { // nothing follows a cleanup
		c.observed(i, out)
	}
	switch job.Kind {
	case JobProbe:
		c.probed(job, out)
	case JobAttempt:
		c.attempted(job, out)
	case JobRecheck:
		c.rechecked(i, out)
	case JobLock:
		c.locked(job, out)
	case JobUnlock:
		c.leavePool(i)
	case JobRecord:
		c.cfg.Forget = nil
	case JobWait:
		if out.Err != nil {
			c.abandon(i, stopHold)
		} else {
			c.enqueue(i)
		}
	case JobAsk:
		switch q := job.Question; {
		case q.Patch != nil:
			c.answered(out)
		case q.Stale != nil:
			c.chosen(i, q.Stale[0], out)
		default:
			c.confirmed(i, out)
		}
	case JobRepair:
		c.proposed(out)
	case JobChange:
		c.changed(job, out)
	case JobJudge:
		c.judged(i, out)
	case JobCleanup:
		c.cleaned(out)
	}
}

func (c *Core) probed(job *Job, out *Outcome) {
	i := job.node
	n := &c.nodes[i]
	if out.Record != nil {
		n.edit().success = out.Record
	}
	switch {
	case c.cutOff(i, out):
	case out.Err != nil && c.interrupted(job, out):
		c.abandon(i, stopHold)
	case out.Err != nil:
		c.fail(i, out)
	case out.Skip:
		c.skip(i, cmp.Or(out.Reason, `its "when" exited 1`))
	case out.Cached:
		c.succeed(i, out)
	default:
		if out.Reason != "" && n.info().reason == "" {
			n.edit().reason = out.Reason
		}
		n.step = stepConfirm
		c.proceed(i)
	}
}

func (c *Core) confirmed(i int32, out *Outcome) {
	n := &c.nodes[i]
	switch {
	case out.Yes && out.Err == nil && n.step == stepReview:
		n.step = n.info().afterReview
		c.proceed(i)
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
	if out.Record != nil && n.task.From().Join != plan.JoinReplaced { // that keeps the record of the attempt which failed
		n.edit().success = out.Record
	}
	if out.Err != nil && c.cfg.Replan {
		n.edit().early = job.fixes != c.repairs.fixes || c.repairs.fixing != nil
	}
	if n.kind == action {
		c.noteEnd(i, out)
	} else if out.Err != nil && n.kind == join && !c.interrupted(job, out) {
		c.forget(i, n.task.From().Members...)
	}
	switch {
	case out.Err == nil:
		if n.isService() {
			c.becameReady(job, out)
		}
		c.succeed(i, out)
	case c.cutOff(i, out):
	case out.Unknown:
		c.fail(i, out)
	case c.interrupted(job, out):
		c.end(i, plan.Cancelled, &Event{Type: TaskCancelled, Reason: c.whyStopped(), Duration: out.Took})
		c.settle(i, stopHold)
	case n.task.Retry != nil && int(n.attempts) < n.task.Retry.Attempts && !n.task.Once && c.mayStart(i) && !errors.Is(out.Err, ErrPermanent):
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

// forget has the records of tasks dropped, because what they did has been found wanting.
func (c *Core) forget(i int32, ids ...string) {
	if c.cfg.Records {
		c.side = append(c.side, Job{Kind: JobRecord, Task: c.nodes[i].task, Forget: ids, node: i})
	}
}
