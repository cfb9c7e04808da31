package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"example.com/dagrun/plan"
)

// set makes every change of status. With a type, it also reports the change.
func (c *Core) set(i int32, status plan.Status, e *Event) {
	n := &c.nodes[i]
	n.status = status
	if e != nil && c.emit != nil {
		e.Status = status
		c.report(i, e)
	}
}

func (c *Core) report(i int32, e *Event) {
	if t := c.nodes[i].task; c.emit != nil && !t.From().Hidden {
		e.Task, e.Done, e.Total = t.ID, c.done, c.total
		c.emit(*e)
	}
}

// end gives a task its final status. Its dependents still wait until it is released.
func (c *Core) end(i int32, status plan.Status, e *Event) {
	if !c.nodes[i].hidden() {
		c.done++
	}
	c.set(i, status, e)
}

// await makes a node wait for those of its dependencies that have not been released.
func (c *Core) await(i int32) {
	n := &c.nodes[i]
	n.waiting = 0
	for _, dep := range n.deps {
		if c.nodes[dep].flags&(inRun|released) == inRun {
			n.waiting++
		}
	}
	switch {
	case n.is(restored):
	case n.waiting > 0:
		c.set(i, plan.Blocked, nil)
	default:
		c.set(i, plan.Pending, nil)
	}
	if n.waiting == 0 {
		c.arrivals = append(c.arrivals, i)
	}
}

// release lets a node's dependents go on. cause is what they inherit.
func (c *Core) release(i, cause int32) {
	n := &c.nodes[i]
	n.flags, n.cause = n.flags|released, cause
	c.troubled = c.troubled || cause != none
	for _, next := range n.dependents {
		if d := &c.nodes[next]; d.is(inRun) {
			if d.waiting--; d.waiting == 0 {
				c.arrivals = append(c.arrivals, next)
			}
		}
	}
}

// settle follows every change through. It is a loop, so a long chain needs no stack.
func (c *Core) settle() {
	for head := 0; head < len(c.arrivals); head++ { //nolint:intrange // the list grows
		c.arrive(c.arrivals[head])
	}
	c.arrivals = c.arrivals[:0]
}

// arrive decides what becomes of a task that has nothing left to wait for.
func (c *Core) arrive(i int32) {
	n := &c.nodes[i]
	t, origin, cause := n.task, n.task.From(), c.blocker(i)
	if !t.HasAction() {
		c.inheritStart(i)
	}
	switch {
	case n.is(restored):
		if n.is(wasArmed) {
			c.armed = append(c.armed, i)
		}
		c.release(i, cause)
	case c.failedWithin(i, cause):
		c.fail(i, &Outcome{Err: fmt.Errorf("%s failed: %w", c.nodes[cause].task.ID, c.nodes[cause].info().failure()), Tail: c.nodes[cause].info().tail})
	case cause != none && (!t.Always || !c.anyTouched(n.deps) || !c.membersDone(i)):
		c.abandon(i, cause)
	case origin.Dropped:
		c.skip(i, "a repair dropped it")
	case origin.Gate != "" && c.nodes[c.at(origin.Gate)].status == plan.Skipped:
		c.skip(i, origin.Gate+" was skipped")
	case origin.Join == plan.JoinMatrix && len(origin.Members) > 0 && !slices.ContainsFunc(origin.Members, func(id string) bool { return c.nodes[c.at(id)].status != plan.Skipped }):
		c.skip(i, "every combination was skipped")
	case t.Always && len(n.deps) > 0 && !c.anyTouched(n.deps) && slices.ContainsFunc(n.deps, c.inRun):
		c.skip(i, "none of its dependencies started")
	case t.Matrix != nil && origin.Join == "" && c.fanOut(i):
	case !t.HasAction() && t.Check == nil && (origin.Join != "" || t.When == "" && t.Confirm == ""):
		c.succeed(i, &Outcome{})
	default:
		c.makeReady(i)
	}
}

func (c *Core) inRun(i int32) bool { return c.nodes[i].is(inRun) }

func (d *detail) failure() error {
	if d.err == nil {
		return errors.New("it failed in an earlier part of the run")
	}
	return d.err
}

// blocker returns the root cause that holds a task back, or none. What no owner can recover from comes first.
func (c *Core) blocker(i int32) int32 {
	if !c.troubled {
		return none
	}
	found := none
	for _, dep := range c.nodes[i].deps {
		switch cause := c.nodes[dep].cause; {
		case cause == none:
		case cause != byStopping && !c.failedWithin(i, cause):
			if !c.nodes[i].task.Always || c.nodes[dep].task.From().Owner == c.nodes[i].task.ID {
				return cause
			}
			if found == none {
				found = cause
			}
		case found == none || found == byStopping || c.nodes[i].task.Always && cause != byStopping:
			found = cause
		}
	}
	return found
}

// failedWithin reports whether cause is the failure of a part of i, and i's own failure follows from it.
func (c *Core) failedWithin(i, cause int32) bool {
	if cause < 0 || c.nodes[cause].status != plan.Failed {
		return false
	}
	return c.nodes[cause].info().catcher == c.nodes[i].task.ID
}

func (c *Core) membersDone(i int32) bool {
	origin := c.nodes[i].task.From()
	return !slices.ContainsFunc(slices.Concat(origin.Members, origin.Fixes), func(id string) bool {
		member := &c.nodes[c.at(id)]
		return member.cause != none && !member.status.Done()
	})
}

func (c *Core) anyTouched(deps []int32) bool {
	return slices.ContainsFunc(deps, func(dep int32) bool { return c.nodes[dep].is(touched) })
}

// inheritStart makes a task with no action count as started if what it stands for did.
func (c *Core) inheritStart(i int32) {
	n := &c.nodes[i]
	for _, dep := range n.deps {
		switch d := &c.nodes[dep]; {
		case !n.task.Group && d.task.From().Owner != n.task.ID:
		case n.task.From().Join == plan.JoinSubtasks:
			n.flags |= d.flags & (started | touched)
		default:
			n.flags |= d.flags & touched
		}
	}
}

// shielded reports whether a task runs however the run is going.
func (c *Core) shielded(i int32) bool {
	return c.nearest(i, func(n *node) bool { return n.task.Always }) != none
}

func (c *Core) makeReady(i int32) {
	if c.stopped && !c.shielded(i) {
		c.abandon(i, byStopping)
		return
	}
	n := &c.nodes[i]
	c.set(i, plan.Ready, nil)
	c.ready.push(entry{float32(n.rank), n.wave, n.level, i})
}

func (c *Core) skip(i int32, reason string) {
	c.end(i, plan.Skipped, &Event{Type: TaskSkipped, Reason: reason})
	c.release(i, c.blocker(i))
}

// abandon ends a task that will not get its turn.
func (c *Core) abandon(i, cause int32) {
	n := &c.nodes[i]
	switch info := n.info(); {
	case info.err != nil: // it had failed, and its repair came to nothing
		if cause == byStopping && !c.halted {
			cause = i
			c.record(i)
		}
		c.end(i, plan.Failed, &Event{Type: TaskFailed, Error: info.err.Error(), Tail: info.tail, Cause: c.idOf(cause)})
	case cause == byStopping:
		c.end(i, plan.Cancelled, &Event{Type: TaskCancelled, Reason: c.whyStopped()})
	default:
		c.end(i, plan.Blocked, &Event{Type: TaskBlocked, Cause: c.idOf(cause)})
	}
	if cause >= 0 {
		if catcher := c.nodes[cause].info().catcher; catcher != "" && !c.within(i, catcher) {
			c.record(cause) // the failure has reached a task that its catcher cannot make up for
		}
	}
	c.release(i, cause)
}

func (c *Core) idOf(i int32) string {
	if i < 0 {
		return ""
	}
	return c.nodes[i].task.ID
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

// succeed takes a task's good outcome, and asks for a verdict on it first if one is due.
func (c *Core) succeed(i int32, out *Outcome) {
	n := &c.nodes[i]
	if !n.task.HasAction() {
		out.Output, out.Withheld = c.joinOutput(i)
	}
	if c.cfg.Monitor && !c.stopped && !out.Cached && (n.task.Expect != "" || n.task.HasAction() && slices.ContainsFunc(n.dependents, c.inRun)) {
		n.edit().held = *out
		c.side = append(c.side, Job{Kind: JobJudge, Task: n.task, Incident: c.incident(i, plan.CauseMonitor), node: i})
		return
	}
	c.complete(i, out)
	c.release(i, c.blocker(i))
}

func (c *Core) complete(i int32, out *Outcome) {
	n := &c.nodes[i]
	n.output = out.Output
	if out.Withheld != "" || n.more != nil {
		n.edit().withheld, n.more.err, n.more.tail = out.Withheld, nil, ""
	}
	if n.task.HasAction() {
		n.flags |= touched
	}
	if out.Cached {
		n.flags |= cached
	}
	status, kind := plan.Completed, TaskCompleted
	if n.task.From().Join == plan.JoinReplaced {
		status, kind = plan.Replaced, TaskReplaced
	} else if n.task.Cleanup != "" {
		c.armed = append(c.armed, i)
	}
	if c.emit == nil {
		c.end(i, status, nil)
		return
	}
	e := Event{Type: kind, Attempt: int(n.attempts), Duration: out.Took, Cached: out.Cached, Output: out.Output, Withheld: out.Withheld}
	if n.task.Secret {
		e.Output, e.Withheld = "", WithheldSecret
	}
	c.end(i, status, &e)
}
