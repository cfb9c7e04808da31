package flatten

import (
	"fmt"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// The second pass of flattening turns a tree with absolute ids into a list. It needs no
// scope, so a run can use it too: for fallbacks, rounds and matrices that were not known before.

// gateName is the task that asks a container's "when" and "confirm" once for all of its subtasks.
const gateName = "(start)"

var (
	nestedFields = fields.For(fields.ToNested)
	partFields   = fields.For(fields.ToParts)
	actionFields = fields.For(fields.ToActions)
	gateFields   = fields.KeepFor(fields.ToGate)
	matrixFields = fields.KeepFor(fields.ToMatrix)
)

func expandAll(tasks []plan.Task, owner string) []plan.Task {
	size := 0.0
	for i := range tasks {
		size += sizeOf(&tasks[i])
	}
	flat := make([]plan.Task, 0, int(size))
	for i := range tasks {
		flat = expand(flat, &tasks[i], owner)
	}
	return flat
}

func expand(flat []plan.Task, t *plan.Task, owner string) []plan.Task {
	if owner != "" {
		t = t.With(func(o *plan.Origin) { o.Owner = owner })
	}
	var members []plan.Task
	switch {
	case t.Matrix != nil && !dynamic(t.Matrix):
		members = combinations(t, t.Matrix, false)
		t = matrixParent(t, ids(members))
	case t.Matrix == nil && (len(t.Subtasks) > 0 || t.From().Same != ""):
		t, members = openContainer(t)
	}
	for i := range members {
		flat = expand(flat, &members[i], t.ID)
	}
	return append(flat, *t)
}

func openContainer(t *plan.Task) (join *plan.Task, members []plan.Task) {
	gateID := t.From().Gate
	if t.When != "" || t.Confirm != "" || t.From().Sharers != nil {
		gateID = gateOf(t.ID)
		gate := gateFields.Copy(t).With(func(o *plan.Origin) { o.Key, o.Same, o.Sharers, o.Join, o.Members = "", "", nil, "", nil })
		gate.ID, gate.Group = gateID, true
		members = append(members, *gate)
	}
	if t.From().Sharers != nil && len(t.Subtasks) > 0 {
		members = append(members, sharedSubtasksOf(t)...)
	} else {
		members = append(members, subtasksOf(t, t.Subtasks, gateID)...)
	}
	join = t.With(func(o *plan.Origin) {
		o.Join, o.Members, o.Gate = plan.JoinSubtasks, append(membersOf(t), o.Members...), gateID
	})
	join.When, join.Confirm = "", ""
	if t.Rounds == 0 {
		join.Subtasks = nil
	}
	return join, members
}

// membersOf returns the subtasks that a parent waits for.
func membersOf(t *plan.Task) (members []string) {
	for i := range t.Subtasks {
		if sub := &t.Subtasks[i]; !sub.From().Idle {
			members = append(members, sub.ID)
		}
	}
	return members
}

// sharedSubtasksOf returns a keeper's entry and its subtasks, which wait for that in place of the keeper's own dependencies.
func sharedSubtasksOf(keeper *plan.Task) []plan.Task {
	entry := new(plan.Task).With(func(o *plan.Origin) { o.Idle = true })
	entry.ID, entry.Group, entry.Dependencies = keeper.ID+"/"+entryName, true, fields.RewriteList(keeper.From().Sharers, gateOf)
	bare := *keeper
	bare.Dependencies, bare.After = nil, nil
	return append([]plan.Task{*entry}, subtasksOf(&bare, keeper.Subtasks, entry.ID)...)
}

func gateOf(id string) string { return id + "/" + gateName }

// OnlyNames reports whether a flat task does nothing but stand for others, so that to run those is to run it.
func OnlyNames(t *plan.Task) bool {
	return !t.HasAction() && !IsGate(t) && !IsEntry(t) && t.From().Join != plan.JoinReplaced && frameWithin(t, "") == "" &&
		t.When == "" && t.Confirm == "" && t.Check == nil && t.Undo == "" && t.Expect == ""
}

// IsGate reports whether a flat task is the one that asks its parent's "when" and "confirm".
func IsGate(t *plan.Task) bool {
	owner := t.From().Owner
	return t.Group && owner != "" && t.ID == gateOf(owner)
}

func ids(tasks []plan.Task) []string {
	list := make([]string, len(tasks))
	for i := range tasks {
		list[i] = tasks[i].ID
	}
	return list
}

// subtasksOf returns subtasks with t's dependencies and, except for groups, the fields that apply to an action.
func subtasksOf(t *plan.Task, subtasks []plan.Task, gate string) []plan.Task {
	out := make([]plan.Task, len(subtasks))
	for i := range subtasks {
		out[i] = *subtasks[i].With(func(o *plan.Origin) { o.Gate = gate })
		partFields.Inherit(&out[i], t)
		if !out[i].Group {
			actionFields.Inherit(&out[i], t)
		}
	}
	return out
}

// sizeOf is how many flat tasks t can become.
func sizeOf(t *plan.Task) float64 {
	size := 1.0
	for _, nested := range [][]plan.Task{t.Subtasks, t.Fallback} {
		for i := range nested {
			size += sizeOf(&nested[i])
		}
	}
	if t.Matrix != nil {
		return 1 + matrixSize(t.Matrix)*size
	}
	return size
}

// linksOf is how many dependencies t can expand to: each nested task gets its own copy of them.
func linksOf(t *plan.Task) float64 {
	nested := 0.0
	for _, tasks := range [][]plan.Task{t.Subtasks, t.Fallback} {
		for i := range tasks {
			nested += linksOf(&tasks[i])
		}
	}
	if t.Matrix != nil {
		nested *= matrixSize(t.Matrix)
	}
	return nested + sizeOf(t)*float64(len(t.Dependencies)+len(t.After))
}

// checkGrowth refuses an expansion to this many tasks and dependencies.
func checkGrowth(size, links float64) error {
	switch {
	case size > plan.MaxTasks:
		return fmt.Errorf("it expands to more than %d tasks", plan.MaxTasks)
	case links > plan.MaxDependencies:
		return fmt.Errorf("it expands to more than %d dependencies; put a long list of them on one group, and depend on that", plan.MaxDependencies)
	}
	return nil
}

// variant returns a deep copy of t in which it, and all that it defines, has suffix in its id.
func variant(t *plan.Task, suffix string) plan.Task {
	inside := fields.NestedIDs(t)
	inside[t.ID] = true
	rename := func(id string) string {
		if head := inside.Head(id); head != "" {
			return head + suffix + strings.TrimPrefix(id, head)
		}
		return id
	}
	renamed := fields.Rename(t, rename)
	renamed.Walk(func(part *plan.Task) {
		if origin := part.From(); origin.Same != "" || origin.Sharers != nil {
			*part = *part.With(func(o *plan.Origin) {
				o.Same, o.Members, o.Sharers = rename(o.Same), fields.RewriteList(o.Members, rename), fields.RewriteList(o.Sharers, rename)
			})
		}
	})
	return renamed
}
