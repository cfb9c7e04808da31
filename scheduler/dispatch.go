package scheduler

import (
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Next puts a job that may begin now in *job, and reports whether there was one.
// After false, there is none until the next Finish or Cancel.
func (c *Core) Next(job *Job) bool {
	if c.services != nil {
		return c.nextWithServices(job)
	}
	return c.next(job)
}

func (c *Core) next(job *Job) bool {
	for !c.finished {
		if c.undo != nil {
			if c.nextOfUndo(job) {
				return true
			} else if c.undo != nil {
				return false
			}
		}
		if len(c.overdue)+len(c.cfg.Forget) == 0 {
			c.admitArrivals()
		}
		if c.repairs.fixing != nil && c.fixHasEnded() {
			c.retryParked()
			continue
		}
		// These need the machine to themselves.
		paused := len(c.overdue)+len(c.cfg.Forget)+len(c.repairs.changes) > 0
		made := true
		switch {
		case len(c.side) > 0:
			*job, c.side = c.side[0], c.side[1:]
		case len(c.holders) > 0:
			made = c.startLocked(job)
		case !paused && c.hasTurn():
			made = c.start(c.ready.pop(), job)
		case len(c.overdue)+len(c.cfg.Forget) == 0 && c.mayChangeNow():
			made = c.startChange(job)
		case c.out > 0:
			return false
		case c.services != nil && c.recallWaiters():
			made = false
		case len(c.cfg.Forget) > 0:
			*job = Job{Kind: JobRecord, Task: &plan.Task{}, Forget: c.cfg.Forget}
		case len(c.overdue) > 0:
			c.cleanup(c.overdue[0], job)
		case len(c.repairs.parked) > 0:
			c.retryParked()
			made = false
		case c.services != nil && c.staysUp():
			return false
		case c.cfg.UndoOnFailure && !c.undone && c.status() == plan.Failed:
			c.beginUndo()
			made = false
		case len(c.cleanups) > 0:
			c.cleanup(c.cleanups[len(c.cleanups)-1], job)
		case c.services != nil && len(c.services.list) > 0:
			c.endServices()
			made = false
		default:
			c.finished, made = true, false
		}
		if made {
			c.out++
			job.Undo, job.fixes = c.cfg.Undo, c.repairs.fixes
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
	if c.services != nil && !c.hasServices(i) {
		if n.pooled {
			c.unpark(c.pool(n.task.Pool))
		}
		return false
	}
	guarded := c.guarded(n)
	if n.pooled {
		pool := c.pool(n.task.Pool)
		if guarded && pool.free == 0 {
			pool.parked.push(e)
			return false
		}
		if guarded {
			pool.free--
		}
		c.unpark(pool)
	}
	n.move(busy)
	if guarded && c.cfg.Locks {
		*job = Job{Kind: JobLock, Task: n.task, Slot: c.slots.take(), node: i}
		return true
	}
	return c.makeJob(i, job)
}

func (c *Core) makeJob(i int32, job *Job) bool {
	n := &c.nodes[i]
	t := n.task
	filled, err := c.fill(i)
	switch {
	case err == nil:
	case c.cfg.DryRun || n.step == stepRecheck:
		filled = c.fillExcept(i, func(refs.Ref) bool { return false })
		filled.Matrix = t.Matrix
	default:
		if c.guarded(n) {
			c.release(i)
		}
		c.fail(i, &Outcome{Err: err})
		return false
	}
	*job = Job{Task: filled, Unfilled: err != nil, Secrets: c.secretFields(i), Locked: n.locked, node: i}
	if n.step == stepReview {
		job.Kind, job.Question = JobAsk, c.reviewQuestion(i, filled)
		return true
	}
	if n.step == stepConfirm {
		job.Kind, job.Question = JobAsk, &Question{Task: t.ID, Text: filled.Confirm, Owners: c.owners(i)}
		return true
	}
	job.Slot = c.slots.take()
	job.Keep = c.cfg.KeepOutputs || t.Secret || c.isRead(i)
	if c.cfg.Records {
		c.describeInputs(i, job)
	}
	switch n.step {
	case stepRecheck:
		job.Kind, job.Record, job.Output = JobRecheck, n.info().success, known(n.output, n.info().withheld)
		job.Suspect = n.info().suspect
	case stepProbe:
		job.Kind = JobProbe
	default:
		c.startAttempt(job)
	}
	if c.services != nil {
		c.describeServices(job)
	}
	return true
}

func (c *Core) startAttempt(job *Job) {
	i := job.node
	n := &c.nodes[i]
	if c.cfg.Agent && n.task.IsStep() {
		job.Incident = c.incident(i, "")
		job.Incident.Task = job.Task
	}
	job.Kind, job.Deferred = JobAttempt, c.cfg.Monitor && n.task.Expect != ""
	if c.cfg.TakesBack != nil {
		job.TakesBack = c.cfg.TakesBack[n.task.ID]
	}
	if c.cfg.Records || !n.plain {
		job.Execution, job.Request = c.executionOf(n), c.request(i)
	}
	if n.kind == action {
		n.progress = started
		if !n.plain {
			c.noteStart(i, job.Execution)
		}
		if c.cfg.Remote {
			c.describeExecutions(i, job)
		}
	} else {
		job.Output = known(c.joinOutput(i))
	}
	n.attempts++
	n.status, job.Attempt = plan.InProgress, int(n.attempts)
	if c.emit != nil {
		e := Event{Type: TaskStarted, Status: n.status, Attempt: job.Attempt, Slot: job.Slot, Reason: n.info().reason}
		if !c.slots.available() {
			e.Waiting = len(c.ready)
		}
		c.report(i, &e)
	}
}

func (c *Core) owners(i int32) (ids []string) {
	for t := c.nodes[i].task; t != nil && t.From().Owner != ""; t = c.find(t.From().Owner) {
		ids = append(ids, t.From().Owner)
	}
	return ids
}

func known(output string, withheld Withheld) *string {
	if withheld != "" {
		return nil
	}
	return &output
}
