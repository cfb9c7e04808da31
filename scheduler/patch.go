package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/plan"
)

// fanOut expands a matrix that needed values of the run. A dry run that lacks them lets the task stand for all its combinations.
func (c *Core) fanOut(i int32) {
	t := c.nodes[i].task
	patch, err := flatten.MatrixPatch(t, c.values(t))
	if err == nil {
		err = c.keepWanted(i, patch)
	}
	if holds := c.cfg.HoldsSecret; err == nil && holds != nil &&
		slices.ContainsFunc(patch.Tasks, func(part plan.Task) bool {
			return slices.ContainsFunc(slices.Collect(maps.Values(part.From().Matrix)), holds)
		}) {
		err = flatten.ErrSecretInMatrix
	}
	switch {
	case err != nil && c.cfg.DryRun:
		c.proceed(i)
	case !c.mayStart(i):
		c.abandon(i, stopHold)
	case err != nil:
		c.fail(i, &Outcome{Err: err})
	default:
		c.applyOwn(i, patch)
	}
}

// applyOwn applies a patch that the plan itself defines, and that was validated with it.
func (c *Core) applyOwn(i int32, patch *plan.Patch) {
	for n := range patch.Tasks {
		if id := patch.Tasks[n].ID; c.find(id) != nil || len(c.nodes)+len(patch.Tasks) > plan.MaxTasks {
			info := c.nodes[i].edit()
			info.err = fmt.Errorf("cannot add the task %q: its id is taken, or the run has more than %d tasks", id, plan.MaxTasks)
			c.end(i, plan.Failed, &Event{Type: TaskFailed, Error: info.err.Error()})
			c.giveUp(i)
			return
		}
	}
	if patch.Cause == plan.CauseFallback {
		c.attach(i, patch)
	}
	c.apply(i, patch)
}

var standInFields = fields.For(fields.ToStandIn)

// attach ties a patch's new tasks to the task that they are for. They come after what it came
// after; and those that take its place are held to its question, its pool and its secrecy.
func (c *Core) attach(i int32, patch *plan.Patch) {
	anchor := c.nodes[i].task
	before := c.predecessors(i)
	if patch.Cause == plan.CauseMonitor {
		before = []string{anchor.ID}
	}
	added := map[string]bool{}
	for n := range patch.Tasks {
		added[patch.Tasks[n].ID] = true
	}
	for n := range patch.Tasks {
		t := &patch.Tasks[n]
		first := !slices.ContainsFunc(fields.Needs(t), func(id string) bool { return added[id] })
		if first {
			t.Dependencies = slices.Concat(t.Dependencies, slices.DeleteFunc(slices.Clone(before), func(id string) bool {
				return slices.Contains(t.Dependencies, id)
			}))
		}
		if patch.Decision != plan.DecideReplace {
			continue
		}
		if question := c.questionOf(i); first && question != "" && question != t.Confirm {
			t.Confirm = strings.TrimSpace(question + " " + t.Confirm)
		}
		if t.HasAction() {
			standInFields.Inherit(t, anchor)
			if anchor.Pool != "" && (patch.Author == plan.Model || t.Pool == "") {
				t.Pool = anchor.Pool
			}
		}
	}
}

// predecessors returns the ids of what a task came after, other than its own parts.
func (c *Core) predecessors(i int32) (ids []string) {
	t := c.nodes[i].task
	for _, dep := range c.nodes[i].deps {
		if d := &c.nodes[dep]; d.inRun() && !d.hold.held && d.task.From().Owner != t.ID {
			ids = append(ids, d.task.ID)
		}
	}
	return ids
}

// questionOf is a task's "confirm", which a container keeps on its gate.
func (c *Core) questionOf(i int32) string {
	t := c.nodes[i].task
	if gate := c.find(t.From().Gate); gate != nil && gate.From().Owner == t.ID {
		return gate.Confirm
	}
	return t.Confirm
}

// apply changes the graph. The patch has been checked.
func (c *Core) apply(i int32, patch *plan.Patch) {
	edits := flatten.Edits(patch, c.find)
	first := int32(len(c.nodes))
	anchor := c.nodes[i]
	for _, t := range edits {
		if known, ok := c.lookup(t.ID); ok {
			c.nodes[known].define(t)
			continue
		}
		weight, _ := c.weight(t)
		c.added[t.ID] = int32(len(c.nodes))
		c.nodes = append(c.nodes, node{rank: anchor.rank + float32(weight), wave: anchor.wave, level: anchor.level, state: waiting})
		c.nodes[len(c.nodes)-1].define(t)
		if c.cfg.Records {
			c.contributions = append(c.contributions, contribution{})
		}
		if patch.Author == plan.Model {
			c.nodes[len(c.nodes)-1].edit().lineage = c.lineage(i)
		}
	}
	for _, t := range edits {
		c.rewire(c.at(t.ID))
	}
	for added := first; added < int32(len(c.nodes)); added++ {
		if c.nodes[added].task.Service {
			c.enrollService(added)
		}
		if patch.Cause == plan.CauseMatrix {
			c.restore(added)
		}
	}
	for _, t := range edits {
		switch changed := c.at(t.ID); {
		case changed >= first:
			c.enroll(changed)
		case changed != i && c.nodes[changed].state != waiting: // it is amended, and is past waiting
			c.markReads(changed)
		case changed != i:
			c.markReads(changed)
			c.await(changed)
		}
	}
	if patch.Cause == plan.CauseMatrix {
		c.fannedOut(i, patch)
	}
	if patch.Decision != plan.DecideRevise {
		c.nodes[i].attempts = 0
		c.await(i)
	}
	if c.emit != nil {
		c.emit(c.counted(Event{Type: PlanRevised, Task: patch.Task, Patch: patch}))
	}
}

// rewire makes a node's edges match its definition. The graph's own slices are never written to.
func (c *Core) rewire(i int32) {
	n := &c.nodes[i]
	old := slices.Sorted(slices.Values(n.deps))
	n.deps = fields.DepsOf(n.task, c.awaited)
	if parts := c.partsBefore(n.task); parts != nil {
		n.deps = slices.Compact(slices.Sorted(slices.Values(slices.Concat(n.deps, parts))))
	}
	for _, dep := range old {
		if _, still := slices.BinarySearch(n.deps, dep); !still {
			d := &c.nodes[dep]
			d.dependents = slices.DeleteFunc(slices.Clone(d.dependents), func(next int32) bool { return next == i })
		}
	}
	for _, dep := range n.deps {
		if _, had := slices.BinarySearch(old, dep); !had {
			c.nodes[dep].dependents = append(c.nodes[dep].dependents, i)
		}
	}
}
