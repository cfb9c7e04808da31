package scheduler

import (
	"cmp"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// validate checks the patch with the whole graph.
func (r *review) validate() {
	c, patch := r.c, r.patch
	taken := c.latentIDs()
	for i := range patch.Tasks {
		patch.Tasks[i].Walk(func(t *plan.Task) {
			if c.find(t.ID) != nil || taken[t.ID] {
				r.refuse("the id %q is already used; give the new task its own", t.ID)
			}
			if t.IsStep() && !c.cfg.Agent && !c.cfg.AnyTool {
				r.refuse("task %q has no action that can run here; give it a tool or a script", t.ID)
			}
		})
	}
	if r.problems != nil {
		return
	}
	updated := map[string]bool{}
	for i := range patch.Update {
		updated[patch.Update[i].ID] = true
		if patch.Update[i].Prompt != "" && !c.cfg.Agent {
			r.refuse("task %q has no action that can run here; give it a tool or a script", patch.Update[i].ID)
		}
	}
	all := slices.Concat(patch.Tasks, patch.Update)
	r.note(validate.Additions(c.plan, all, func(id string) *plan.Task {
		if updated[id] {
			return nil
		}
		return c.find(id)
	}, validate.Options{Tools: c.cfg.Tools, AnyTool: c.cfg.AnyTool}))
	for i := range all {
		r.reach(&all[i])
	}
	if r.problems == nil {
		c.attach(r.anchor, patch)
		r.cycles()
	}
}

// reach keeps a model's task from pulling in what the person left out of the run, and from reading a secret.
func (r *review) reach(t *plan.Task) {
	old := cmp.Or(r.c.find(t.ID), r.c.nodes[r.anchor].task)
	for _, id := range fields.Needs(t) {
		i, known := r.c.lookup(id)
		switch {
		case !known:
		case !r.c.inRun(i):
			r.refuse("task %q needs %q, which is not part of this run", t.ID, id)
		case r.c.nodes[i].task.Secret && reads(t, id) && !reads(old, id):
			r.refuse("task %q reads the secret output of %q", t.ID, id)
		}
	}
}

func (c *Core) latentIDs() map[string]bool {
	ids := map[string]bool{}
	for i := range c.nodes {
		if t := c.nodes[i].task; t.Fallback != nil || t.Subtasks != nil {
			t.Walk(func(nested *plan.Task) { ids[nested.ID] = true })
		}
	}
	return ids
}

func (r *review) cycles() {
	c := r.c
	edits, added := map[int32]*plan.Task{}, dag.Index{}
	lookup := func(id string) (int32, bool) {
		if i, ok := added[id]; ok {
			return i, true
		}
		return c.lookup(id)
	}
	for _, t := range flatten.Edits(r.patch, c.find) {
		if c.find(t.ID) == nil {
			added[t.ID] = int32(len(c.nodes) + len(added))
		}
		i, _ := lookup(t.ID)
		edits[i] = t
	}
	g := dag.New(len(c.nodes)+len(added), func(i int32, list []int32) []int32 {
		if t := edits[i]; t != nil {
			return append(list, depsOf(t, lookup)...)
		}
		return append(list, c.nodes[i].deps...)
	})
	for _, knot := range g.Knots() {
		var ids []string
		for _, i := range knot.Cycle {
			if edits[i] != nil {
				ids = append(ids, edits[i].ID)
			} else {
				ids = append(ids, c.nodes[i].task.ID)
			}
		}
		r.refuse("%s", validate.DescribeCycle(ids))
	}
}
