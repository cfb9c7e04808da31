package scheduler

import (
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// edge is what a node needs of one of its dependencies.
type edge uint8

const (
	// needsSuccess is an entry of "dependencies", a reference, a member, a fix or a gate.
	needsSuccess edge = iota
	// needsSettled is what an "always" task needs of all but its members, its fixes and its gate.
	needsSettled
	// orderOnly is an entry of "after". It does not pull the dependency into the run, but its failure blocks too.
	orderOnly
)

func (c *Core) edge(i, dep int32) edge {
	t, id := c.nodes[i].task, c.nodes[dep].task.ID
	origin := t.From()
	switch {
	case id == origin.Gate, c.nodes[dep].task.From().Owner == t.ID, slices.Contains(origin.Fixes, id):
		return needsSuccess
	case t.Always:
		return needsSettled
	case c.onlyAfter(i, dep):
		return orderOnly
	}
	return needsSuccess
}

func (c *Core) onlyAfter(i, dep int32) bool {
	t, id := c.nodes[i].task, c.nodes[dep].task.ID
	if slices.Contains(t.After, id) {
		return !slices.Contains(fields.Needs(t), id)
	}
	isNeeded := func(need string) bool { return need == id || strings.HasPrefix(need, id+"[") }
	return slices.Contains(c.partsBefore(t), dep) && !slices.ContainsFunc(fields.Needs(t), isNeeded)
}

// partsBefore returns the nodes of the run that are parts of a task which t comes "after", where that task as a whole is not in the run.
func (c *Core) partsBefore(t *plan.Task) (parts []int32) {
	var visit func(ids []string, areParts bool)
	visit = func(ids []string, areParts bool) {
		for _, id := range ids {
			if i, known := c.lookup(id); known && !c.inRun(i) {
				visit(c.nodes[i].task.From().Members, true)
			} else if known && areParts {
				parts = append(parts, i)
			}
		}
	}
	visit(t.After, false)
	return parts
}

// obstacles are the holds of a node's dependencies, by what they mean for it.
type obstacles struct {
	// blocking keeps it from running.
	blocking hold
	// caught is a failure inside it, which its rounds, fallback or "optional" deal with.
	caught hold
	// tolerated lets an "always" task run, and still holds back what comes after.
	tolerated hold
}

func (c *Core) obstacles(i int32) (found obstacles) {
	if !c.anyHeld {
		return found
	}
	n := &c.nodes[i]
	for _, dep := range n.deps {
		d := &c.nodes[dep]
		switch {
		case !d.hold.held:
		case c.catches(i, d.hold):
			found.caught = firstFailure(found.caught, d.hold)
		case c.edge(i, dep) == needsSettled, n.task.Always && d.status.Done():
			found.tolerated = firstFailure(found.tolerated, d.hold)
		default:
			found.blocking = firstFailure(found.blocking, d.hold)
		}
	}
	return found
}

// firstFailure prefers a failure to a stop, since it names a root cause.
func firstFailure(first, second hold) hold {
	if _, failed := first.failure(); failed || !second.held {
		return first
	}
	return second
}

// inherited is the hold that a node passes on even if it succeeds.
func (c *Core) inherited(i int32) hold {
	found := c.obstacles(i)
	return firstFailure(found.blocking, found.tolerated)
}

// catches reports whether h is the failure of a part of i, and i's own failure follows from it.
func (c *Core) catches(i int32, h hold) bool {
	culprit, failed := h.failure()
	return failed && c.nodes[culprit].status == plan.Failed && c.nodes[culprit].info().catcher == c.nodes[i].task.ID
}
