package scheduler

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/dagrun/plan"
)

// ErrDeclined is the failure of a task whose question got no yes.
var ErrDeclined = errors.New("not confirmed")

const maxRetryDelay = 5 * time.Minute

// Next puts a job that may begin now in *job, and reports whether there was one.
// After false, there is none until the next Finish, Stop or Cancel.
func (c *Core) Next(job *Job) bool {
	for {
		if len(c.stale) == 0 {
			c.settle()
		}
		switch {
		case len(c.side) > 0:
			*job, c.side = c.side[0], c.side[1:]
		case len(c.stale) > 0:
			if c.out > 0 {
				return false
			}
			if !c.cleanup(c.stale[len(c.stale)-1], job) {
				continue
			}
		case c.hasTurn():
			if !c.start(c.ready.pop(), job) {
				continue
			}
		case c.out > 0 || len(c.ready) > 0:
			return false
		case c.cfg.UndoOnFailure && !c.undone && c.status() == plan.Failed:
			c.undone = true
			if *job = (Job{Kind: JobUndo, Shielded: true, Reversal: c.Reverse()}); job.Reversal == nil {
				continue
			}
		case len(c.armed) > 0:
			if !c.cleanup(c.armed[len(c.armed)-1], job) {
				continue
			}
		default:
			c.finished = true
			return false
		}
		c.out, job.late = c.out+1, c.cancelled
		return true
	}
}

// hasTurn reports whether the best ready task may start. A wave opens when all before it is quiet.
func (c *Core) hasTurn() bool {
	if len(c.ready) == 0 || !c.slots.available() {
		return false
	}
	if c.out == 0 {
		c.wave = max(c.wave, c.ready[0].wave)
	}
	return c.ready[0].wave <= c.wave
}

// Widen raises the concurrency to limit, for a driver that has found more room.
func (c *Core) Widen(limit int) {
	c.cfg.Concurrency = max(c.cfg.Concurrency, limit)
	c.slots.limit = c.cfg.Concurrency
}

// Done reports whether the run has ended. It is known once Next has returned false.
func (c *Core) Done() bool { return c.finished }

// start makes the job that a ready task needs next, unless the task fails first or must wait for its pool.
func (c *Core) start(e entry, job *Job) bool {
	i := e.node
	n := &c.nodes[i]
	t := n.task
	c.skipPhases(n)
	var pool *pool
	if t.Pool != "" {
		pool = c.pool(t.Pool)
		if n.phase == phaseAttempt && pool.free == 0 {
			pool.parked.push(e)
			return false
		}
		defer c.unpark(pool)
	}
	filled, err := c.fill(i)
	if err != nil && !c.cfg.Rehearsal {
		c.fail(i, &Outcome{Err: err})
		return false
	}
	*job = Job{Kind: JobAttempt, Task: filled, Unfilled: err != nil, Secrets: c.secretFields(i), node: i}
	if t.Always || t.Origin != nil {
		job.Shielded = c.shielded(i)
	}
	if n.phase == phaseConfirm {
		job.Kind, job.Question = JobAsk, &Question{Task: t.ID, Text: filled.Confirm, Owners: c.owners(i)}
		return true
	}
	job.Slot = c.slots.take()
	job.Keep = c.cfg.KeepOutputs || t.Secret || c.isRead(i)
	if len(t.Sources) > 0 {
		job.Upstream = c.upstream(i)
	}
	if n.phase == phaseProbe {
		job.Kind = JobProbe
		return true
	}
	if pool != nil {
		pool.free--
	}
	if c.cfg.Agent && t.IsStep() {
		job.Incident = c.incident(i, "")
		job.Incident.Task = filled
	}
	n.attempts++
	if job.Attempt = int(n.attempts); t.HasAction() {
		n.flags |= started | touched
	}
	if c.emit == nil {
		c.set(i, plan.InProgress, nil)
	} else {
		c.set(i, plan.InProgress, &Event{Type: TaskStarted, Attempt: job.Attempt, Slot: job.Slot, Reason: n.info().reason})
	}
	return true
}

// skipPhases moves on to the first phase that the task has any use for.
func (c *Core) skipPhases(n *node) {
	t := n.task
	if t.From().Join != "" {
		n.phase = phaseAttempt
	}
	if n.phase == phaseProbe && t.When == "" && len(t.Sources)+len(t.Generates) == 0 {
		n.phase = phaseConfirm
	}
	if n.phase == phaseConfirm && t.Confirm == "" {
		n.phase = phaseAttempt
	}
}

func (c *Core) owners(i int32) (ids []string) {
	for t := c.nodes[i].task; t != nil && t.From().Owner != ""; t = c.find(t.From().Owner) {
		ids = append(ids, t.From().Owner)
	}
	return ids
}

func (c *Core) cleanup(i int32, job *Job) bool {
	c.report(i, &Event{Type: CleanupStarted})
	filled, err := c.fill(i)
	if err != nil && !c.cfg.Rehearsal {
		c.cleaned(i, &Outcome{Err: err})
		return false
	}
	*job = Job{Kind: JobCleanup, Task: filled, Secrets: c.secretFields(i), Slot: c.slots.take(), Shielded: true, node: i}
	return true
}

func (c *Core) cleaned(i int32, out *Outcome) {
	e := Event{Type: CleanupFinished, Duration: out.Took}
	if out.Err != nil {
		e.Error, e.Tail = out.Err.Error(), out.Tail
	}
	if errors.Is(out.Err, context.Canceled) {
		e.Reason = CleanupStillDue
	}
	c.report(i, &e)
	if len(c.stale) > 0 { // what a crashed run left may be gone already, so this one need not succeed
		c.stale = c.stale[:len(c.stale)-1]
		return
	}
	if c.armed = c.armed[:len(c.armed)-1]; out.Err != nil {
		c.failures = append(c.failures, &TaskError{Task: c.idOf(i), Err: out.Err, Tail: out.Tail, Cleanup: true})
	}
}

// Finish reports how a job from Next ended.
func (c *Core) Finish(job *Job, out *Outcome) {
	i := job.node
	c.out--
	if job.Slot > 0 {
		c.slots.free = append(c.slots.free, job.Slot)
	}
	if out.Halt {
		c.Stop(out.Err)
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
			c.abandon(i, byStopping)
		} else {
			c.makeReady(i)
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
	case JobUndo:
		c.undoErr = out.Err
	}
}

// interrupted reports whether a job failed only because the run was stopping it.
func (c *Core) interrupted(job *Job, out *Outcome) bool {
	return out.Halt || c.halted && !job.Shielded || c.cancelled && !job.late
}

func (c *Core) probed(job *Job, out *Outcome) {
	i := job.node
	switch n := &c.nodes[i]; {
	case out.Err != nil && c.interrupted(job, out):
		c.abandon(i, byStopping)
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
		n.phase = phaseConfirm
		c.proceed(i)
	}
}

// proceed queues a task for its next phase. A group that had only a question or a condition is done.
func (c *Core) proceed(i int32) {
	n := &c.nodes[i]
	if c.skipPhases(n); n.phase == phaseAttempt && !n.task.HasAction() && n.task.Check == nil {
		c.succeed(i, &Outcome{})
	} else {
		c.makeReady(i)
	}
}

func (c *Core) confirmed(i int32, out *Outcome) {
	n := &c.nodes[i]
	switch {
	case out.Yes && out.Err == nil:
		n.phase = phaseAttempt
		c.proceed(i)
	case c.stopped && !c.shielded(i):
		c.abandon(i, byStopping)
	default:
		err := cmp.Or(out.Err, ErrDeclined)
		n.flags |= declined
		c.failures = append(c.failures, &TaskError{Task: n.task.ID, Err: err})
		c.end(i, plan.Cancelled, &Event{Type: TaskCancelled, Reason: err.Error(), Error: err.Error()})
		c.release(i, i)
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
		c.release(i, byStopping)
	case retry != nil && int(n.attempts) < retry.Attempts && !n.task.Once && c.mayRecover(i):
		delay := time.Duration(retry.Delay)
		for range n.attempts - 1 {
			delay = max(delay, min(2*delay, maxRetryDelay))
		}
		c.set(i, plan.Ready, &Event{
			Type: TaskRetrying, Attempt: job.Attempt, Error: out.Err.Error(), Tail: out.Tail, Duration: out.Took, Delay: plan.Duration(delay),
		})
		if delay == 0 {
			c.makeReady(i)
		} else {
			c.side = append(c.side, Job{Kind: JobWait, Task: n.task, Delay: delay, Shielded: job.Shielded, node: i})
		}
	default:
		c.fail(i, out)
	}
}
