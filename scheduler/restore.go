package scheduler

import (
	"cmp"
	"slices"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// Prior is what an earlier part of a run did with a task.
type Prior struct {
	Status   plan.Status `json:"status,omitzero"`
	Output   string      `json:"output,omitzero"`
	Withheld Withheld    `json:"withheld,omitzero"`
	// Again says that it is to be done, whatever its status. Reason says why, if it had succeeded.
	Again  bool   `json:"again,omitzero"`
	Reason string `json:"reason,omitzero"`
	// Started says that its action began, and Unjudged that the verdict on its "expect" is still due.
	Started  bool `json:"started,omitzero"`
	Unjudged bool `json:"unjudged,omitzero"`
	// Record is what its end rests on. Trust says how far to believe that it still holds.
	Record *record.Success `json:"record,omitzero"`
	Trust  Trust           `json:"trust,omitzero"`
	// MayRepeat says that a person has agreed to its being done again, and Suspect is as in Job.
	MayRepeat bool   `json:"may_repeat,omitzero"`
	Suspect   string `json:"suspect,omitzero"`
	// CleanupDue and Unrecorded are from a journal of version 1, which has no executions.
	CleanupDue bool `json:"cleanup_due,omitzero"`
	Unrecorded bool `json:"unrecorded,omitzero"`
}

// Trust says when a Prior is checked again.
type Trust uint8

// The levels of Trust.
const (
	Unchecked Trust = iota // when its turn comes
	Checked                // only if a task before it runs again
	Final                  // never
	Invalid                // it is known not to hold, for its Reason
)

// Repeats says what becomes of an invalid task whose repeat is a person's choice.
type Repeats uint8

// The kinds of Repeats.
const (
	AskFirst Repeats = iota
	Redo             // but not a task with "once"
	Keep
)

// restore gives a node what an earlier part of the run left of it.
func (c *Core) restore(i int32) {
	n := &c.nodes[i]
	prior, known := c.cfg.Prior[n.task.ID]
	if !known {
		return
	}
	if prior.Started {
		n.progress = started
	}
	// A task that was expanded or replaced, and is whole again, starts afresh.
	whole := n.kind != join && (prior.Status == plan.Replaced || n.task.Matrix != nil)
	if prior.Again || prior.Status == "" || whole && prior.Trust < Final || c.isWantedAgain(i, prior) {
		if prior.Reason != "" {
			n.edit().reason = prior.Reason
		}
		return
	}
	n.restored, n.status, n.output, n.trust = true, prior.Status, prior.Output, prior.Trust
	if prior.Status == plan.Completed {
		n.progress = max(n.progress, reached)
	}
	if prior.Withheld != "" || prior.Record != nil || prior.Reason != "" {
		info := n.edit()
		info.invalid, info.suspect, info.mayRepeat = prior.Reason, prior.Suspect, prior.MayRepeat
		info.withheld, info.success = prior.Withheld, prior.Record
	}
}

// noteDisturbance marks a node that is done again, or comes after one that is. The owners of one that is done again are too.
func (c *Core) noteDisturbance(i int32) {
	n := &c.nodes[i]
	n.disturbed = !n.restored || slices.ContainsFunc(n.deps, func(dep int32) bool { return c.nodes[dep].disturbed })
	if !n.restored {
		c.reopenOwners(i)
	}
}

func (c *Core) reopenOwners(i int32) {
	if owner := c.owner(i); owner != none && !c.nodes[i].task.From().Idle {
		if o := &c.nodes[owner]; o.restored && o.state != settled {
			c.reopen(owner, "")
		}
	}
}

// revisit decides whether a node that ended in an earlier part of the run still counts, now that its turn has come.
func (c *Core) revisit(i int32, found obstacles) {
	n := &c.nodes[i]
	held := found.blocking.held || found.caught.held || found.tolerated.held
	switch {
	case held, n.trust == Final, n.trust == Checked && !n.disturbed, !c.cfg.Records:
		c.keep(i)
	case n.trust == Invalid:
		c.invalid(i, n.info().invalid)
	case n.info().success != nil && n.info().success.Fingerprint != 0:
		n.step = stepRecheck
		c.enqueue(i)
	case n.disturbed && n.status.Done() && (n.kind != action || n.status == plan.Skipped): // it only follows from others
		c.redo(i, "")
	default:
		c.keep(i)
	}
}

// keep lets the earlier end of a node stand.
func (c *Core) keep(i int32) {
	n := &c.nodes[i]
	c.keepCleanup(i)
	if n.more != nil {
		n.more.suspect = ""
	}
	found := c.obstacles(i)
	h := firstFailure(firstFailure(found.blocking, found.tolerated), found.caught)
	if !h.held && c.cfg.Monitor && n.task.Expect != "" && c.cfg.Prior[n.task.ID].Unjudged {
		if c.mode == Running {
			n.restored = false
			c.done--
			c.judge(i, &Outcome{Output: n.output, Withheld: n.info().withheld, Record: n.info().success})
			return
		}
		h = stopHold
	}
	c.settle(i, h)
}

func (c *Core) rechecked(i int32, out *Outcome) {
	switch {
	case out.Err != nil:
		c.stop(Draining, out.Err)
		c.abandon(i, stopHold)
	case out.Reason != "":
		c.invalid(i, out.Reason)
	default:
		c.keep(i)
	}
}

// invalid deals with a node whose earlier end no longer holds.
func (c *Core) invalid(i int32, reason string) {
	n := &c.nodes[i]
	spent := n.task.Once && n.progress == started && n.kind == action
	switch {
	case !spent && (isRepeatable(n) || c.cfg.Repeats == Redo || n.info().mayRepeat):
		c.redo(i, reason)
	case c.cfg.Repeats == Keep:
		c.report(i, &Event{Type: Notice, Text: "kept as it is, though " + reason})
		c.keep(i)
	default:
		n.move(busy)
		question := &Question{Task: n.task.ID, Stale: []Stale{{Task: n.task.ID, Reason: reason, Once: spent}}}
		c.side = append(c.side, Job{Kind: JobAsk, Task: n.task, Question: question, node: i})
	}
}

// isRepeatable reports whether a node may be done again without asking.
func isRepeatable(n *node) bool {
	t := n.task
	return n.kind != action || n.status == plan.Skipped || n.status == plan.Failed ||
		len(t.Sources) > 0 || t.Cleanup != "" || t.Secret || t.Stateless || t.Service
}

// chosen takes a person's answer about repeating a task. With no yes the task stays as it is, and nothing behind it starts.
func (c *Core) chosen(i int32, stale Stale, out *Outcome) {
	switch {
	case out.Yes && out.Err == nil:
		c.redo(i, stale.Reason)
	case c.mode == Running:
		c.stop(Draining, cmp.Or(out.Err, ErrDeclined))
		fallthrough
	default:
		c.abandon(i, stopHold)
	}
}

// keepCleanup takes on the cleanup that an earlier part of the run left due for a node.
func (c *Core) keepCleanup(i int32) {
	if e := c.nodes[i].info().execution; e != nil && e.CleanupDue && !slices.Contains(c.cleanups, e) && !slices.Contains(c.overdue, e) {
		c.cleanups = append(c.cleanups, e)
	}
}

func (c *Core) redo(i int32, reason string) {
	c.reopen(i, reason)
	c.begin(i)
}

// reopen takes back the earlier end of a node, and first that of its owners, so that no crash leaves an owner done with a part undone.
func (c *Core) reopen(i int32, reason string) {
	c.reopenOwners(i)
	c.keepCleanup(i)
	c.cleanUpFirst(i)
	n := &c.nodes[i]
	n.restored, n.disturbed, n.output, n.step, n.attempts, n.cached = false, true, "", stepProbe, 0, false
	info := n.edit()
	info.reason, info.withheld, info.suspect, n.trust = reason, "", "", Unchecked
	if n.kind != join {
		info.success = nil
	}
	if !n.hidden() && n.status != plan.Pending { // a dormant service has not been counted
		c.done--
	}
	c.setStatus(i, plan.Pending, &Event{Type: TaskInvalid, Reason: reason})
}
