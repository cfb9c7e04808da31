package policy

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

// rewrites turns each update into a whole definition, and checks that it and each removal lie in the region.
func (r *review) rewrites(updates []plan.Task) {
	if len(updates)+len(r.Patch.Remove) == 0 {
		return
	}
	region, changed := r.run.Region(r.anchor), map[string]bool{}
	claim := func(id, verb string) *plan.Task {
		i, known := r.run.Lookup(id)
		switch {
		case !known || !slices.Contains(region, i) || r.run.Node(i).Failed:
			r.refuse("cannot %s %q: only tasks that wait behind %q and have not started may change", verb, id, r.Patch.Task)
			return nil
		case changed[id]:
			r.refuse("task %q is changed twice", id)
			return nil
		case r.run.Node(i).Task.From().Join != "" || r.run.Node(i).Task.Matrix != nil:
			r.refuse("cannot %s %q, which only stands for other tasks", verb, id)
			return nil
		case !MayChange(r.run.Node(i).Task):
			r.ask("it would %s %q, a person's task that is not replaceable", verb, id)
		}
		changed[id] = true
		return r.run.Node(i).Task
	}
	for _, id := range r.Patch.Remove {
		claim(id, "remove")
	}
	for _, update := range Adopt(updates) {
		if old := claim(update.ID, "update"); old != nil {
			r.Patch.Update = append(r.Patch.Update, *r.merge(old, &update))
		}
	}
}

var mergedAbove = []string{"args", "dependencies", "env", "check", "expect"}

// merge lays the fields that an update gives over a task. Its guards stay as they are.
func (r *review) merge(old, update *plan.Task) *plan.Task {
	if others := keysIn(fixedFields, update); others != "" {
		r.refuse("an update cannot set %s of task %q", others, old.ID)
	}
	if update.Check != nil && old.Check != nil && update.Check.Run != old.Check.Run {
		r.refuse("an update cannot change the check of task %q", old.ID)
	}
	newAction := !update.Run.IsZero() || update.Tool != "" || update.Prompt != ""
	t := old.With(func(o *plan.Origin) {
		if newAction || update.Args != nil || update.Origin.Confined || update.Check != nil && old.Check == nil || old.IsStep() && update.Description != "" {
			o.Guarded = !MayChange(old)
			o.Model, o.Watched, o.Confined = true, true, o.Confined || update.Origin.Confined
		}
	})
	if newAction {
		t.Run, t.Tool, t.Prompt, t.Args, t.Group = update.Run, update.Tool, update.Prompt, nil, false
	}
	if update.Args != nil || update.Tool != "" && update.Tool == old.Tool {
		t.Args = update.Args
		if t.Args == nil {
			t.Args = old.Args
		}
	}
	if update.Dependencies != nil {
		t.Dependencies = update.Dependencies
	}
	t.Env = maputil.Overlay(old.Env, update.Env)
	t.Check, t.Expect = cmp.Or(old.Check, update.Check), cmp.Or(old.Expect, update.Expect)
	for f := range updatableFields.In(update) {
		if !slices.Contains(mergedAbove, f.Key) {
			f.Of(t).Set(f.Of(update))
		}
	}
	return t
}

// drops checks what the patch takes away: tasks, and edges that kept a task behind unfinished work.
func (r *review) drops() {
	run, after := r.run, map[string]*plan.Task{}
	for _, t := range flatten.Edits(r.Patch, run.find) {
		after[t.ID] = t
	}
	dropped := r.Patch.Remove
	if r.Patch.Decision == plan.DecideSkip {
		dropped = slices.Concat(dropped, []string{r.Patch.Task})
	}
	for _, id := range dropped {
		why := run.whyNeeded(run.at(id), func(id string) *plan.Task { return cmp.Or(after[id], run.find(id)) })
		for _, other := range maputil.SortedKeys(after) {
			if why == "" && !after[other].From().Dropped && fields.Reads(after[other], id) {
				why = fmt.Sprintf("task %q reads its output", other)
			}
		}
		if why != "" {
			r.refuse("cannot go on without %q: %s", id, why)
		}
	}
	for i := range r.Patch.Update {
		t := &r.Patch.Update[i]
		remaining := fields.DepsOf(t, run.Lookup)
		cut := slices.DeleteFunc(slices.Clone(run.Node(run.at(t.ID)).Deps), func(dep int32) bool { return slices.Contains(remaining, dep) })
		unfinished := func(i int32) bool { return run.Node(i).InRun && !run.Node(i).Status.Done() }
		for _, ahead := range append(cut, dag.Reach(run.Len(), func(i int32) []int32 {
			if !unfinished(i) {
				return nil
			}
			return run.Node(i).Deps
		}, cut...)...) {
			if gate := run.Node(ahead).Task; unfinished(ahead) && (!MayChange(gate) || gate.Confirm != "" || gate.Check != nil && isPersons(gate)) {
				r.ask("it would let %q go ahead without waiting for %q", t.ID, gate.ID)
				break
			}
		}
	}
}
