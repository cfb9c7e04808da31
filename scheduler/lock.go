package scheduler

// A task's pool and its "once" also hold between runs. With Config.Locks, the job that needs them comes between
// a JobLock and a JobUnlock. So a task that only waited for another run has not started.

// guarded reports whether a node's next job needs its place in its pool, or its locks.
func (c *Core) guarded(n *node) bool {
	t := n.task
	switch n.step {
	case stepAttempt:
		return n.pooled || c.cfg.Locks && t.Once && n.kind == action
	case stepProbe:
		return n.pooled && len(t.Sources) > 0 && c.cfg.Locks
	}
	return false
}

func (c *Core) locked(job *Job, out *Outcome) {
	i := job.node
	if out.Err == nil {
		c.nodes[i].locked = true
		c.holders = append(c.holders, i)
		return
	}
	c.leavePool(i)
	if c.interrupted(job, out) {
		c.abandon(i, stopHold)
	} else {
		c.fail(i, out)
	}
}

// startLocked makes the job of a node that has just got its locks, unless the run has stopped meanwhile.
func (c *Core) startLocked(job *Job) bool {
	i := c.holders[0]
	c.holders = c.holders[1:]
	if !c.mayStart(i) {
		c.release(i)
		c.abandon(i, stopHold)
		return false
	}
	return c.makeJob(i, job)
}

// release gives up what a node took for a guarded job.
func (c *Core) release(i int32) {
	n := &c.nodes[i]
	if n.locked {
		n.locked = false
		c.side = append(c.side, Job{Kind: JobUnlock, Task: n.task, node: i})
	} else {
		c.leavePool(i)
	}
}

func (c *Core) leavePool(i int32) {
	if name := c.nodes[i].task.Pool; name != "" {
		c.pool(name).free++
		c.unpark(c.pool(name))
	}
}
