package policy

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
	run, patch := r.run, r.Patch
	taken := run.latentIDs()
	for i := range patch.Tasks {
		patch.Tasks[i].Walk(func(t *plan.Task) {
			if run.find(t.ID) != nil || taken[t.ID] {
				r.refuse("the id %q is already used; give the new task its own", t.ID)
			}
			if t.IsStep() && !run.Agent && !run.Tools.AnyTool {
				r.refuse("task %q has no action that can run here; give it a tool or a script", t.ID)
			}
		})
	}
	if r.Problems != nil {
		return
	}
	updated := map[string]bool{}
	for i := range patch.Update {
		updated[patch.Update[i].ID] = true
		if patch.Update[i].Prompt != "" && !run.Agent {
			r.refuse("task %q has no action that can run here; give it a tool or a script", patch.Update[i].ID)
		}
	}
	all := slices.Concat(patch.Tasks, patch.Update)
	r.note(validate.Additions(run.Plan, all, func(id string) *plan.Task {
		if updated[id] {
			return nil
		}
		return run.find(id)
	}, run.Tools))
	for i := range all {
		r.reach(&all[i])
	}
	if r.Problems == nil {
		run.Attach(r.anchor, patch)
		r.cycles()
	}
}

// reach keeps a model's task from pulling in what the person left out of the run, and from reading a secret.
func (r *review) reach(t *plan.Task) {
	old := cmp.Or(r.run.find(t.ID), r.run.Node(r.anchor).Task)
	for _, id := range fields.Needs(t) {
		i, known := r.run.Lookup(id)
		switch {
		case !known:
		case !r.run.Node(i).InRun:
			r.refuse("task %q needs %q, which is not part of this run", t.ID, id)
		case r.run.Node(i).Task.Secret && fields.Reads(t, id) && !fields.Reads(old, id):
			r.refuse("task %q reads the secret output of %q", t.ID, id)
		}
	}
}

func (r Run) latentIDs() map[string]bool {
	ids := map[string]bool{}
	for i := range int32(r.Len()) {
		if t := r.Node(i).Task; t.Fallback != nil || t.Subtasks != nil {
			t.Walk(func(nested *plan.Task) { ids[nested.ID] = true })
		}
	}
	return ids
}

func (r *review) cycles() {
	run := r.run
	edits, added := map[int32]*plan.Task{}, dag.Index{}
	lookup := func(id string) (int32, bool) {
		if i, ok := added[id]; ok {
			return i, true
		}
		return run.Lookup(id)
	}
	for _, t := range flatten.Edits(r.Patch, run.find) {
		if run.find(t.ID) == nil {
			added[t.ID] = int32(run.Len() + len(added))
		}
		i, _ := lookup(t.ID)
		edits[i] = t
	}
	g := dag.New(run.Len()+len(added), func(i int32, list []int32) []int32 {
		if t := edits[i]; t != nil {
			return append(list, fields.DepsOf(t, lookup)...)
		}
		return append(list, run.Node(i).Deps...)
	})
	for _, knot := range g.Knots() {
		var ids []string
		for _, i := range knot.Cycle {
			if edits[i] != nil {
				ids = append(ids, edits[i].ID)
			} else {
				ids = append(ids, run.Node(i).Task.ID)
			}
		}
		r.refuse("%s", validate.DescribeCycle(ids))
	}
}
