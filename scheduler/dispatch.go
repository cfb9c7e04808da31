package scheduler

import (
	"context"
	"errors"

	"example.com/dagrun/plan"
)

// Next puts a job that may begin now in *job, and reports whether there was one.
// After false, there is none until the next Finish or Cancel.
func (c *Core) Next(job *Job) bool {
	for !c.finished {
		if c.undo != nil {
			if c.nextOfUndo(job) {
				return true
			} else if c.undo != nil {
				return false
			}
		}
		if len(c.stale) == 0 {
			c.admitArrivals()
		}
		made := false
		switch {
		case len(c.side) > 0:
			*job, c.side, made = c.side[0], c.side[1:], true
		case len(c.stale) == 0 && c.hasTurn():
			made = c.start(c.ready.pop(), job)
		case c.out > 0:
			return false
		case len(c.stale) > 0:
			made = c.cleanup(c.stale[len(c.stale)-1], job)
		case c.cfg.UndoOnFailure && !c.undone && c.status() == plan.Failed:
			c.beginUndo()
		case len(c.cleanups) > 0:
			made = c.cleanup(c.cleanups[len(c.cleanups)-1], job)
		default:
			c.finished = true
		}
		if made {
			c.out++
			job.Undo = c.cfg.Undo
			c.setStop(job)
			return true
		}
	}
	return false
}

// hasTurn reports whether the best ready task may start. A wave opens when no job of an earlier one is out.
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

// start makes the job for a ready node's step, unless the node fails first or must wait for its pool.
func (c *Core) start(e entry, job *Job) bool {
	i := e.node
	n := &c.nodes[i]
	t := n.task
	var pool *pool
	if t.Pool != "" {
		pool = c.pool(t.Pool)
		if n.step == stepAttempt && pool.free == 0 {
			pool.parked.push(e)
			return false
		}
		defer c.unpark(pool)
	}
	filled, err := c.fill(i)
	if err != nil && !c.cfg.DryRun {
		c.fail(i, &Outcome{Err: err})
		return false
	}
	n.move(busy)
	*job = Job{Kind: JobAttempt, Task: filled, Unfilled: err != nil, Secrets: c.secretFields(i), node: i}
	if n.step == stepConfirm {
		job.Kind, job.Question = JobAsk, &Question{Task: t.ID, Text: filled.Confirm, Owners: c.owners(i)}
		return true
	}
	job.Slot = c.slots.take()
	job.Keep = c.cfg.KeepOutputs || t.Secret || c.isRead(i)
	if len(t.Sources) > 0 {
		job.Upstream = c.upstream(i)
	}
	if n.step == stepProbe {
		job.Kind = JobProbe
		return true
	}
	if pool != nil {
		pool.free--
	}
	c.startAttempt(job)
	return true
}

func (c *Core) startAttempt(job *Job) {
	i := job.node
	n := &c.nodes[i]
	if c.cfg.Agent && n.task.IsStep() {
		job.Incident = c.incident(i, "")
		job.Incident.Task = job.Task
	}
	if n.kind == action {
		n.progress = started
	}
	n.attempts++
	n.status, job.Attempt = plan.InProgress, int(n.attempts)
	if c.emit != nil {
		c.report(i, &Event{Type: TaskStarted, Status: n.status, Attempt: job.Attempt, Slot: job.Slot, Reason: n.info().reason})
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
	if err != nil && !c.cfg.DryRun {
		c.cleaned(i, &Outcome{Err: err})
		return false
	}
	*job = Job{Kind: JobCleanup, Task: filled, Secrets: c.secretFields(i), Slot: c.slots.take(), node: i}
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
	c.cleanups = c.cleanups[:len(c.cleanups)-1]
	if out.Err != nil {
		c.failures = append(c.failures, &TaskError{Task: c.nodes[i].task.ID, Err: out.Err, Tail: out.Tail, Cleanup: true})
	}
}
