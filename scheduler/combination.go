package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

// A target or a dependency may name one combination of a matrix that fans out during the run. Until then, the matrix stands for it.

// part is the id or the pattern of combinations that the run needs, and the stage that first needs them. Empty means all.
type part struct {
	name   string
	stage  int32
	target bool
}

func (p part) covers(id string) bool {
	return p.name == "" || p.name == id || strings.HasPrefix(p.name, id+"/") || flatten.IsPattern(p.name) && flatten.Matches(p.name, id)
}

// standsFor returns the node with an id, or else the matrix that the id is a combination of.
func (c *Core) standsFor(id string) (int32, bool) {
	if i, ok := c.lookup(id); ok {
		return i, true
	}
	if matrix := fields.MatrixOf(id, c.find); matrix != nil {
		return c.at(matrix.ID), true
	}
	return none, false
}

// awaited is standsFor for an edge. A matrix does not wait for the counterparts of its combinations, since each of those will.
// In a dry run it may have to stand for them.
func (c *Core) awaited(id string) (int32, bool) {
	if refs.Has(id) && !c.cfg.DryRun {
		return c.lookup(id)
	}
	return c.standsFor(id)
}

// keepWanted takes out of a matrix's patch the combinations that the run does not need.
func (c *Core) keepWanted(i int32, patch *plan.Patch) error {
	parts := c.parts[i]
	if parts == nil { // a patch added it
		return nil
	}
	var ids []string
	owners := map[string]string{}
	for n := range patch.Tasks {
		t := &patch.Tasks[n]
		if owners[t.ID] = t.From().Owner; t.From().Owner == patch.Task {
			ids = append(ids, t.ID)
		}
	}
	for _, p := range parts {
		if p.target && strings.HasPrefix(p.name, patch.Task+"[") && !slices.ContainsFunc(ids, p.covers) {
			return fmt.Errorf("its matrix has no combination %q%s", p.name, spell.Suggest(p.name, ids))
		}
	}
	patch.Tasks = slices.DeleteFunc(patch.Tasks, func(t plan.Task) bool {
		for owners[t.ID] != patch.Task {
			t.ID = owners[t.ID]
		}
		return !slices.ContainsFunc(parts, func(p part) bool { return p.covers(t.ID) })
	})
	return nil
}

// delayOf is how many waves after its matrix a new task belongs, since targets run left to right.
func (c *Core) delayOf(matrix int32, t *plan.Task) int32 {
	parts := c.parts[matrix]
	combination, _, _ := strings.Cut(strings.TrimPrefix(t.ID, c.nodes[matrix].task.ID), "]/")
	combination = c.nodes[matrix].task.ID + strings.TrimSuffix(combination, "]") + "]"
	if at := slices.IndexFunc(parts, func(p part) bool { return p.covers(combination) }); at > 0 {
		return (parts[at].stage - parts[0].stage) * c.wavesPerStage
	}
	return 0
}

// fannedOut gives the new tasks of a matrix their waves, and their own dependents.
func (c *Core) fannedOut(i int32, patch *plan.Patch) {
	for n := range patch.Tasks {
		c.nodes[c.at(patch.Tasks[n].ID)].wave += c.delayOf(i, &patch.Tasks[n])
	}
	isPart := func(id string) bool { return strings.HasPrefix(id, patch.Task+"[") }
	for _, next := range slices.Clone(c.nodes[i].dependents) {
		if n := &c.nodes[next]; n.state == waiting && slices.ContainsFunc(slices.Concat(fields.Needs(n.task), n.task.After), isPart) {
			c.rewire(next)
			c.markReads(next)
			c.await(next)
		}
	}
}

// missingCombination returns an error if a node needs a combination that its matrix has turned out not to have.
func (c *Core) missingCombination(i int32) error {
	n := &c.nodes[i]
	if len(c.added)+len(c.parts)+len(c.cfg.Prior) == 0 || !slices.ContainsFunc(n.deps, c.isMatrixJoin) {
		return nil
	}
	for _, id := range fields.Needs(n.task) {
		if _, known := c.lookup(id); known || refs.Has(id) {
			continue
		}
		if matrix := fields.MatrixOf(id, c.find); matrix != nil && matrix.Matrix == nil {
			return fmt.Errorf("it needs %q, which the matrix of %q does not have%s", id, matrix.ID, spell.Suggest(id, matrix.From().Members))
		}
	}
	return nil
}

func (c *Core) isMatrixJoin(i int32) bool { return c.nodes[i].task.From().Join == plan.JoinMatrix }
