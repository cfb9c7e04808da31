package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// report emits an event about a node.
func (c *Core) report(i int32, e *Event) {
	if n := &c.nodes[i]; c.emit != nil && !n.hidden() {
		e.Task, e.Service = n.task.ID, n.isService()
		c.emit(c.counted(*e))
	}
}

func (c *Core) counted(e Event) Event {
	e.Done, e.Total, e.Undo = c.done, c.total, c.cfg.Undo
	return e
}

// setStatus changes what is reported of a node. e may be nil.
func (c *Core) setStatus(i int32, status plan.Status, e *Event) {
	c.nodes[i].status = status
	if e != nil {
		e.Status = status
		c.report(i, e)
	}
}

// end gives a node its final status. Its dependents still wait until it settles.
func (c *Core) end(i int32, status plan.Status, e *Event) {
	if !c.nodes[i].hidden() {
		c.done++
	}
	c.setStatus(i, status, e)
}

// await makes a node wait for those of its dependencies that have not settled.
func (c *Core) await(i int32) {
	n := &c.nodes[i]
	n.move(waiting)
	n.waiting = 0
	for _, dep := range n.deps {
		if d := &c.nodes[dep]; d.inRun() && d.state != settled {
			n.waiting++
		}
	}
	switch {
	case n.restored:
	case n.waiting > 0:
		n.status = plan.Blocked
	default:
		n.status = plan.Pending
	}
	if n.waiting == 0 {
		c.arrivals = append(c.arrivals, i)
	}
}

// settle lets a node's dependents stop waiting for it. h is what they inherit.
func (c *Core) settle(i int32, h hold) {
	n := &c.nodes[i]
	n.move(settled)
	n.hold = h
	if c.cfg.Records && len(n.dependents) > 0 {
		c.contributions[i] = c.contribute(i)
		c.noteKeyPart(i)
	}
	if c.services != nil {
		c.noteSettled(i)
	}
	c.anyHeld = c.anyHeld || h.held
	for _, next := range n.dependents {
		if d := &c.nodes[next]; d.state == waiting {
			d.waiting--
			if d.waiting == 0 {
				c.arrivals = append(c.arrivals, next)
			}
		}
	}
}

// admitArrivals follows every change through. It is a loop, so a long chain needs no stack.
func (c *Core) admitArrivals() {
	for head := 0; head < len(c.arrivals); head++ { //nolint:intrange // the list grows
		if n := &c.nodes[c.arrivals[head]]; n.state == waiting && n.waiting == 0 { // or else a service before it has woken since
			c.arrive(c.arrivals[head])
		}
	}
	c.arrivals = c.arrivals[:0]
}

// arrive decides what becomes of a node that has nothing left to wait for.
func (c *Core) arrive(i int32) {
	n := &c.nodes[i]
	if n.kind != action {
		c.inheritProgress(i)
	}
	if len(c.cfg.Prior) > 0 || c.rewound {
		c.noteDisturbance(i)
	}
	found := c.obstacles(i)
	_, behindFailure := found.blocking.failure()
	switch {
	case n.restored:
		c.revisit(i, found)
	case found.caught.held && !behindFailure:
		culprit, _ := found.caught.failure()
		part := &c.nodes[culprit]
		c.fail(i, &Outcome{Err: fmt.Errorf("%s failed: %w", part.task.ID, part.info().failure()), Tail: part.info().tail})
	case found.blocking.held:
		c.abandon(i, found.blocking)
	case found.tolerated.held && !c.anyReached(n.deps):
		c.abandon(i, found.tolerated)
	default:
		c.begin(i)
	}
}

// begin gives its turn to a node that nothing holds back.
func (c *Core) begin(i int32) {
	n := &c.nodes[i]
	if n.plain && n.kind == action && !n.task.Always && len(c.added)+len(c.parts)+len(c.cfg.Prior) == 0 {
		n.step = stepAttempt // as below, without a cache miss for each field that is not set
		c.enqueue(i)
		return
	}
	switch reason, missing := c.whySkipped(i), c.missingCombination(i); {
	case reason != "":
		c.skip(i, reason)
	case missing != nil:
		c.fail(i, &Outcome{Err: missing})
	case n.task.Matrix != nil && n.kind != join:
		c.fanOut(i)
	default:
		c.proceedIfSeen(i)
	}
}

func (c *Core) whySkipped(i int32) string {
	n := &c.nodes[i]
	origin := n.task.From()
	ran := func(id string) bool { return c.nodes[c.at(id)].status != plan.Skipped }
	switch {
	case origin.Dropped:
		return "a repair dropped it"
	case origin.Gate != "" && !ran(origin.Gate):
		return origin.Gate + " was skipped"
	case !n.plain && flatten.IsEntry(n.task) && c.nobodyEnters(i):
		return "every task that includes it was skipped"
	case origin.Join == plan.JoinMatrix && len(origin.Members) > 0 && !slices.ContainsFunc(origin.Members, ran):
		return "every combination was skipped"
	case n.task.Always && !c.anyReached(n.deps) && slices.ContainsFunc(n.deps, c.inRun) && !c.followsDormant(i):
		return "none of its dependencies started"
	}
	return ""
}

// proceed queues a node for the first step that it has a use for. With none left, it has succeeded.
func (c *Core) proceed(i int32) {
	n := &c.nodes[i]
	t := n.task
	if n.kind == join {
		n.step = stepAttempt
	}
	// The inputs of a stateless service count for its dependents, whether it starts or not.
	describes := n.isService() && t.Stateless && c.cfg.Records
	if n.step == stepProbe && t.When == "" && len(t.Sources)+len(t.Generates) == 0 && !describes &&
		(!c.cfg.Records || n.kind == action || t.Confirm == "") {
		n.step = stepConfirm
	}
	if n.isService() && n.step == stepProbe && t.When == "" && !describes { // it is never up to date
		n.step = stepConfirm
	}
	if n.isService() && n.step == stepConfirm && c.rest(i) {
		return
	}
	if n.step == stepConfirm && t.Confirm == "" {
		n.step = stepAttempt
	}
	if n.step == stepAttempt && n.kind != action && t.Check == nil {
		c.succeed(i, &Outcome{})
	} else {
		c.enqueue(i)
	}
}

func (c *Core) enqueue(i int32) {
	if !c.mayStart(i) {
		c.abandon(i, stopHold)
		return
	}
	n := &c.nodes[i]
	n.move(ready)
	if !n.restored {
		n.status = plan.Ready
	}
	c.ready.push(entry{n.rank, n.wave, n.level, i})
}

func (c *Core) inRun(i int32) bool { return c.nodes[i].inRun() }

func (c *Core) anyReached(deps []int32) bool {
	return slices.ContainsFunc(deps, func(dep int32) bool { return c.nodes[dep].progress >= reached })
}

// inheritProgress makes a node with no action count as started if what it stands for did.
func (c *Core) inheritProgress(i int32) {
	n := &c.nodes[i]
	most := reached
	if n.task.From().Join == plan.JoinSubtasks {
		most = started
	}
	for _, dep := range n.deps {
		if d := &c.nodes[dep]; n.task.Group || c.isMember(i, dep) {
			n.progress = max(n.progress, min(d.progress, most))
		}
	}
}

// isAlways reports whether a node runs however the run is going.
func (c *Core) isAlways(i int32) bool {
	return c.nearest(i, func(n *node) bool { return n.task.Always || n.info().urgent }) != none
}

func (c *Core) mayStart(i int32) bool { return c.mode == Running || c.isAlways(i) }

func (c *Core) skip(i int32, reason string) {
	c.end(i, plan.Skipped, &Event{Type: TaskSkipped, Reason: reason, Record: c.nodes[i].info().success})
	c.settle(i, c.inherited(i))
}

// abandon ends a node that will not get its turn.
func (c *Core) abandon(i int32, h hold) {
	switch info := c.nodes[i].info(); {
	case c.nodes[i].restored: // its earlier end stands, unchecked
		c.keepCleanup(i)
	case info.err != nil: // it had failed, and its repair came to nothing
		if h != stopHold {
			c.blameRepair(i)
		}
		if h == stopHold && c.mode < Aborting {
			h = failureOf(i)
			c.repairs.cutShort = c.repairs.cutShort || c.reason != nil && len(c.failures) == 0
			c.recordFailure(i)
		}
		c.end(i, plan.Failed, &Event{Type: TaskFailed, Error: info.err.Error(), Tail: info.tail, Cause: c.culpritOf(h)})
	case h == stopHold:
		c.end(i, plan.Cancelled, &Event{Type: TaskCancelled, Reason: c.whyStopped()})
	default:
		c.end(i, plan.Blocked, &Event{Type: TaskBlocked, Cause: c.culpritOf(h)})
	}
	c.passHold(i, h)
}

// passHold settles a node that h has kept from its work.
func (c *Core) passHold(i int32, h hold) {
	if culprit, failed := h.failure(); failed {
		if catcher := c.nodes[culprit].info().catcher; catcher != "" && !c.within(i, catcher) {
			c.recordFailure(culprit) // the failure has reached a task that its catcher cannot make up for
		}
	}
	c.settle(i, h)
}

func (c *Core) culpritOf(h hold) string {
	if culprit, failed := h.failure(); failed {
		return c.nodes[culprit].task.ID
	}
	return ""
}

// succeed takes a node's good outcome, and asks for a verdict on it first if one is due.
func (c *Core) succeed(i int32, out *Outcome) {
	n := &c.nodes[i]
	if n.kind != action {
		out.Output, out.Withheld = c.joinOutput(i)
	}
	if c.rewound && c.outgrewMatrix(i, out) {
		return
	}
	if c.cfg.Monitor && !n.isService() {
		expects := n.task.Expect != "" && (!out.Cached || !cmp.Or(out.Record, &record.Success{}).Judged)
		if c.mode == Running && (expects || n.kind == action && !out.Cached && slices.ContainsFunc(n.dependents, c.inRun)) {
			c.judge(i, out)
			return
		}
		out.unjudged = expects
	}
	c.complete(i, out)
	c.settle(i, c.inherited(i))
}

func (c *Core) complete(i int32, out *Outcome) {
	n := &c.nodes[i]
	n.output, n.cached = out.Output, out.Cached
	if out.Withheld != "" || out.Restored != "" || n.more != nil {
		info := n.edit()
		info.fromCache = out.Restored
		info.withheld, info.err, info.tail, info.trial = out.Withheld, nil, "", nil
	}
	if n.kind == action {
		n.progress = max(n.progress, reached)
		c.countSuccess(n.task)
	}
	status, eventType := plan.Completed, TaskCompleted
	if n.task.From().Join == plan.JoinReplaced {
		status, eventType = plan.Replaced, TaskReplaced
	} else if !n.plain && takesBack(n.task) {
		c.armCleanup(i, out)
	}
	if c.emit == nil {
		c.end(i, status, nil)
		return
	}
	e := Event{Type: eventType, Attempt: int(n.attempts), Duration: out.Took, Cached: out.Cached, Output: out.Output, Withheld: out.Withheld}
	e.Record, e.Unjudged, e.Restored, e.Saved = n.info().success, out.unjudged, out.Restored, out.Saved
	if n.task.Secret {
		e.Output, e.Withheld = "", WithheldSecret
	}
	c.end(i, status, &e)
}
