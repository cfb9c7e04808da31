package scheduler

import (
	"fmt"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// change is something that happens to the project's files during a run. No task starts while one is pending.
type change struct {
	node  int32
	patch *plan.Patch
	kind  changeKind
	// approved says that a person has agreed to a patch that is to be written.
	approved bool
	// alone says that it touches what other tasks rest on. So it waits for them to end, and every success is checked again after it.
	alone bool
	// begun says that its job is out.
	begun bool
}

func (c *Core) queueChange(next change) {
	next.alone = c.repeats(next.node, next.patch) != nil
	c.repairs.changes = append(c.repairs.changes, next)
}

func (c *Core) mayChangeNow() bool {
	changes := c.repairs.changes
	return len(changes) > 0 && !changes[0].begun && (!changes[0].alone || c.out == 0)
}

type changeKind uint8

const (
	toWrite  changeKind = iota
	toRevert            // its Update holds the definitions to go back to
	observed            // a repair's task has made it
	wiped               // a parent's cleanup has made it; the patch is the repair on trial, if any
)

// endedBefore lists what a repair of node i may make invalid, running tasks included, and then i.
func (c *Core) endedBefore(i int32) (ended []policy.Ended) {
	deps := func(i int32) []int32 { return c.nodes[i].deps }
	ancestor, place := make([]bool, len(c.nodes)), map[int32]int{}
	for _, before := range dag.Reach(len(c.nodes), deps, i) {
		ancestor[before] = true
	}
	order := dag.New(len(c.nodes), func(i int32, list []int32) []int32 { return append(list, deps(i)...) }).Order()
	order = slices.DeleteFunc(slices.Clone(order), func(other int32) bool {
		return other == i || !c.mayBeRechecked(other) && !c.nodes[other].atWork()
	})
	for _, at := range append(order, i) {
		n := &c.nodes[at]
		e := policy.Ended{Secret: c.secretFields(at) != nil, Ancestor: ancestor[at]}
		e.Worked = (n.status == plan.Completed || n.atWork()) && (n.kind == action || n.task.Check != nil) && n.trust != Final
		e.Gated = c.nearest(at, func(n *node) bool { return c.questionOf(c.at(n.task.ID)) != "" || n.task.Undo != "" }) != none
		e.Service = c.serviceOf(at)
		var err error
		if e.Task, err = c.fill(at); err != nil {
			e.Task = c.fillExcept(at, func(refs.Ref) bool { return false })
		}
		for _, dep := range n.deps {
			if index, listed := place[dep]; listed && !c.onlyAfter(at, dep) {
				e.Needs = append(e.Needs, index)
			}
		}
		place[at], ended = len(ended), append(ended, e)
	}
	return ended
}

func (n *node) atWork() bool { return n.state == busy && n.step != stepConfirm && n.step != stepReview }

func (c *Core) mayBeRechecked(i int32) bool {
	n := &c.nodes[i]
	return n.state == settled && !n.hold.held || n.state != settled && n.restored
}

// repeats returns the ids of the completed tasks that a patch is expected to make invalid.
func (c *Core) repeats(i int32, patch *plan.Patch) (ids []string) {
	if c.cfg.Reads == nil || !policy.ChangesProject(patch) && len(patch.Expected) == 0 {
		return nil
	}
	for _, e := range policy.Stale(c.endedBefore(i), patch, func(t *plan.Task) bool { return c.cfg.Reads(t, patch) }) {
		ids = append(ids, e.Task.ID)
	}
	return ids
}

// startChange makes the job for the first change, if it needs one. The event goes first, so that no crash hides a change from a resume.
func (c *Core) startChange(job *Job) bool {
	r := &c.repairs
	next := r.changes[0]
	switch {
	case next.kind == observed:
		r.changes = r.changes[1:]
		c.rewind(next.patch, nil)
		c.nextRepair()
		return false
	case next.kind == wiped:
		r.changes = r.changes[1:]
		c.rewind(&plan.Patch{}, next.patch)
		c.nextRepair()
		return false
	case next.kind == toWrite && c.mode > Running:
		r.changes = r.changes[1:]
		c.closeRepair("the run had stopped")
		return false
	case next.kind == toWrite:
		r.wanting = nil
		if withheld := policy.Grant(next.patch, next.approved); len(withheld) > 0 {
			p := next.patch
			c.save(next.node, &plan.Patch{
				Author: p.Author, Cause: p.Cause, Task: p.Task, Decision: p.Decision, Reason: p.Reason,
				Files: withheld, Root: p.Root, Verified: p.Verified, Caveat: p.Caveat,
			}, "the amendment holds for this run only, until it is written into the plan")
		}
		c.report(next.node, &Event{Type: RepairChanged, Patch: next.patch})
	}
	r.changes[0].begun = true
	*job = Job{Kind: JobChange, Task: c.nodes[next.node].task, Patch: next.patch, Revert: next.kind == toRevert, node: next.node}
	return true
}

func (c *Core) changed(job *Job, out *Outcome) {
	r, i, patch := &c.repairs, job.node, job.Patch
	r.changes = r.changes[1:]
	switch {
	case job.Revert:
		e := &Event{Type: RepairReverted, Patch: patch, Reason: "it did not help"}
		if out.Err != nil {
			e.Error = out.Err.Error()
		}
		for n := range patch.Update {
			c.nodes[c.at(patch.Update[n].ID)].define(&patch.Update[n])
		}
		c.report(i, e)
		c.rewind(patch, nil)
		c.nextRepair()
	case out.Err != nil:
		c.report(i, &Event{Type: RepairReverted, Patch: &plan.Patch{ID: patch.ID, Task: patch.Task}, Reason: "it could not be applied"})
		c.closeRepair("the repair was not applied: " + out.Err.Error())
	default:
		trial := flatten.DiffOf(patch)
		for n := range patch.Update {
			if t := c.find(patch.Update[n].ID); policy.AmendmentOf(patch, t) != nil {
				trial.Update = append(trial.Update, *t)
			}
		}
		if len(trial.Files)+len(trial.Update) == 0 {
			trial = nil
		} else {
			r.written, c.nodes[i].edit().trial = append(r.written, trial), trial
		}
		c.enact(r.queue[0], patch)
		c.rewind(patch, trial)
		c.closeRepair("")
	}
}

// observed takes note of the files that a repair's task has changed.
func (c *Core) observed(i int32, out *Outcome) {
	e := &Event{Type: RepairChanged, Patch: out.Changed}
	if len(out.Changed.Expected) > 0 {
		e.Error = out.Err.Error()
	}
	c.report(i, e)
	if c.cfg.Reads != nil {
		c.queueChange(change{node: i, patch: out.Changed, kind: observed})
	} else if paths := filediff.Paths(out.Changed.Files, filediff.Source, filediff.Protected, filediff.Generated); paths != nil {
		c.stop(Draining, fmt.Errorf("the repair changed %s, and completed tasks cannot be checked again here; start a new run", paths[0]))
	}
}

// blameRepair has a repair taken back, if node i was to pass with it and has failed.
func (c *Core) blameRepair(i int32) {
	r, trial := &c.repairs, c.nodes[i].info().trial
	at := slices.Index(r.written, trial)
	if at < 0 {
		return
	}
	r.written = slices.Delete(r.written, at, at+1)
	c.queueChange(change{node: c.at(trial.Task), patch: trial, kind: toRevert})
	c.nodes[i].edit().early = trial.Task != c.nodes[i].task.ID // it had passed without the repair
}

// rewind treats the run so far as a resume does: each end is checked again, in order, before anything behind it starts.
// With jobs out, the change has touched nothing that a task rests on. A task that is done again and fails is blamed on trial, if that is set.
func (c *Core) rewind(patch, trial *plan.Patch) {
	if c.mode > Running || c.out > 0 {
		return
	}
	c.rewound, c.ready, c.arrivals = true, c.ready[:0], c.arrivals[:0]
	for _, pool := range c.pools {
		pool.parked = nil
	}
	if c.services != nil {
		c.services.waiters = nil
	}
	suspect, agreed := policy.WhySuspect(patch.Files), map[string]bool{}
	for _, applied := range c.repairs.applied {
		for _, id := range applied.Repeats {
			agreed[id] = agreed[id] || applied.Approved
		}
	}
	for i := range int32(len(c.nodes)) {
		n := &c.nodes[i]
		if c.mayBeRechecked(i) {
			c.distrust(i, suspect, slices.Contains(patch.Causes, n.task.ID))
			n.more.mayRepeat, n.more.trial = n.more.mayRepeat || agreed[n.task.ID], trial
		} else if n.state == ready && n.attempts == 0 && n.step != stepReview && n.task.Confirm == "" && !n.task.From().Watched {
			n.step = stepProbe // but not a repair's own "when", which may be what changed the files
		}
		for _, id := range n.task.From().Reads {
			if source := &c.nodes[c.at(id)]; n.inRun() && source.info().withheld == "" && source.status.Done() {
				source.edit().fannedOut = new(source.output)
			}
		}
	}
	for i := range int32(len(c.nodes)) {
		if state := c.nodes[i].state; state == waiting || state == ready {
			c.await(i)
		}
	}
}

func (c *Core) distrust(i int32, suspect string, isCause bool) {
	n := &c.nodes[i]
	info := n.edit()
	n.state, n.restored = waiting, true
	switch {
	case isCause:
		n.trust, info.invalid = Invalid, policy.NamedAsCause
	case policy.IsFix(n.task), n.task.From().Dropped:
		n.trust = Final
	case n.trust == Checked:
		n.trust = Unchecked
	}
	if suspect != "" {
		info.suspect = suspect
	}
}

// cleanUpFirst has the cleanup of a node that is done again run before that, after those of the tasks that were built on it.
func (c *Core) cleanUpFirst(i int32) {
	if !c.rewound || !slices.Contains(c.cleanups, c.nodes[i].info().execution) {
		return
	}
	affected := append(dag.Reach(len(c.nodes), func(i int32) []int32 { return c.nodes[i].dependents }, i), i)
	for at, e := range slices.Backward(c.cleanups) {
		owner, known := c.lookup(e.Task.ID)
		if !known || !slices.Contains(affected, owner) || !c.nodes[owner].restored {
			continue
		}
		c.overdue, c.cleanups = append(c.overdue, e), slices.Delete(c.cleanups, at, at+1)
		if owner != i {
			c.nodes[owner].trust, c.nodes[owner].edit().invalid = Invalid, "it was cleaned up, so that "+c.nodes[i].task.ID+" could be done again"
		}
		if c.nodes[owner].kind != action {
			c.nodes[owner].edit().execution = nil // the next is a new one, since an execution is cleaned up only once
			c.wipeParts(owner)
		}
	}
}

// wipeParts has the parts of a parent done again after its cleanup. It takes a rewind, since some may have been kept already.
func (c *Core) wipeParts(parent int32) {
	p := &c.nodes[parent]
	if len(p.task.From().Members) == 0 {
		return
	}
	for i := range int32(len(c.nodes)) {
		if n := &c.nodes[i]; n.kind == action && n.status == plan.Completed && c.within(i, p.task.ID) {
			n.trust, n.edit().invalid = Invalid, "the cleanup of "+p.task.ID+" has removed its work"
		}
	}
	c.repairs.changes = append(c.repairs.changes, change{node: parent, patch: p.info().trial, kind: wiped, alone: true})
}

// outgrewMatrix stops the run if a task that was done again has a new output, from whose old one a matrix was made. Only a resume makes it anew.
func (c *Core) outgrewMatrix(i int32, out *Outcome) bool {
	n := &c.nodes[i]
	if old := n.info().fannedOut; old == nil || *old == out.Output {
		return false
	}
	c.stop(Draining, fmt.Errorf("the repair has changed the output of %q, from which a matrix was made; resume with %s to make it again", n.task.ID, option.Redo))
	c.end(i, plan.Cancelled, &Event{Type: TaskCancelled, Reason: c.whyStopped(), Duration: out.Took})
	c.settle(i, stopHold)
	return true
}
