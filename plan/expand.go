package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The second pass of flattening turns a tree with absolute ids into a list. It needs no
// scope, so a run can use it too: for fallbacks, rounds and matrices that were not known before.

// gateName is the task that asks a container's "when" and "confirm" once for all of its subtasks.
const gateName = "(start)"

func expandAll(tasks []Task, owner string) []Task {
	size := 0.0
	for i := range tasks {
		size += tasks[i].size()
	}
	flat := make([]Task, 0, int(size))
	for i := range tasks {
		flat = expand(flat, &tasks[i], owner)
	}
	return flat
}

func expand(flat []Task, t *Task, owner string) []Task {
	if owner != "" {
		t = t.With(func(o *Origin) { o.Owner = owner })
	}
	var members []Task
	switch {
	case t.Matrix != nil && !t.Matrix.dynamic():
		members = t.combinations(t.Matrix)
		t = t.matrixParent(ids(members))
	case t.Matrix == nil && len(t.Subtasks) > 0:
		t, members = t.openContainer()
	}
	for i := range members {
		flat = expand(flat, &members[i], t.ID)
	}
	return append(flat, *t)
}

func (t *Task) openContainer() (join *Task, members []Task) {
	gateID := t.From().Gate
	if t.When != "" || t.Confirm != "" {
		gateID = t.ID + "/" + gateName
		gate := Task{
			ID: gateID, Group: true, Always: t.Always, When: t.When, Confirm: t.Confirm, Dependencies: t.Dependencies, After: t.After,
			Env: t.Env, Dir: t.Dir, Shell: t.Shell, Params: t.Params, Secrets: t.Secrets, Queue: t.Queue, Origin: t.Origin, at: t.at,
		}
		members = append(members, *gate.With(func(o *Origin) { o.Key = "" }))
	}
	members = append(members, t.subtasksOf(t.Subtasks, gateID)...)
	targets := slices.DeleteFunc(slices.Clone(t.Subtasks), func(sub Task) bool { return sub.From().Idle })
	join = t.With(func(o *Origin) { o.Join, o.Members, o.Gate = JoinSubtasks, ids(targets), gateID })
	join.When, join.Confirm = "", ""
	if t.Rounds == 0 {
		join.Subtasks = nil
	}
	return join, members
}

func ids(tasks []Task) []string {
	list := make([]string, len(tasks))
	for i := range tasks {
		list[i] = tasks[i].ID
	}
	return list
}

// subtasksOf makes subtasks wait for what t waits for, and hands down what only an action can honour.
func (t *Task) subtasksOf(subtasks []Task, gate string) []Task {
	out := make([]Task, len(subtasks))
	for i := range subtasks {
		out[i] = *subtasks[i].With(func(o *Origin) { o.Gate = gate })
		out[i].Dependencies = union(out[i].Dependencies, t.Dependencies)
		out[i].After = union(out[i].After, t.After)
		if sub := &out[i]; !sub.Group {
			sub.Timeout, sub.Retry = cmp.Or(sub.Timeout, t.Timeout), cmp.Or(sub.Retry, t.Retry)
			sub.Once, sub.Secret = sub.Once || t.Once, sub.Secret || t.Secret
		}
		out[i].Always = out[i].Always || t.Always
	}
	return out
}

// size is how many flat tasks t can become.
func (t *Task) size() float64 {
	if t.Matrix == nil {
		return t.sizeOfOne()
	}
	return 1 + t.Matrix.size()*t.sizeOfOne()
}

func (t *Task) sizeOfOne() float64 {
	size := 1.0
	for _, nested := range [][]Task{t.Subtasks, t.Fallback} {
		for i := range nested {
			size += nested[i].size()
		}
	}
	return size
}

// links is how many dependencies t can come to, since every part of it has its own copy of them.
func (t *Task) links() float64 {
	nested := 0.0
	for _, tasks := range [][]Task{t.Subtasks, t.Fallback} {
		for i := range tasks {
			nested += tasks[i].links()
		}
	}
	if t.Matrix != nil {
		nested *= t.Matrix.size()
	}
	return nested + t.size()*float64(len(t.Dependencies)+len(t.After))
}

// checkGrowth refuses an expansion to this many tasks and dependencies.
func checkGrowth(size, links float64) error {
	switch {
	case size > MaxTasks:
		return fmt.Errorf("it expands to more than %d tasks", MaxTasks)
	case links > MaxDependencies:
		return fmt.Errorf("it expands to more than %d dependencies; put a long list of them on one group, and depend on that", MaxDependencies)
	}
	return nil
}

// idSet holds the ids defined inside a task.
type idSet map[string]bool

func (t *Task) nestedIDs() idSet {
	inside := idSet{}
	t.Walk(func(nested *Task) {
		if nested != t {
			inside[nested.ID] = true
		}
	})
	return inside
}

// head returns the id in the set that id is, or is a part of, or "".
func (s idSet) head(id string) string {
	for i := range len(id) {
		if (id[i] == '/' || id[i] == '[') && s[id[:i]] {
			return id[:i]
		}
	}
	if s[id] {
		return id
	}
	return ""
}

func (s idSet) covers(id string) bool { return s.head(id) != "" }

// variant returns a deep copy of t in which it, and all that it defines, has suffix in its id.
func (t *Task) variant(suffix string) Task {
	inside := t.nestedIDs()
	inside[t.ID] = true
	return t.Rename(func(id string) string {
		if head := inside.head(id); head != "" {
			return head + suffix + strings.TrimPrefix(id, head)
		}
		return id
	})
}

// Rename returns a deep copy of t with rename applied to every id that it has, depends on or refers to.
func (t *Task) Rename(rename func(id string) string) Task {
	out := t.relink(rename)
	out.ID = rename(t.ID)
	renameAll := func(tasks []Task) []Task {
		tasks = slices.Clone(tasks)
		for i := range tasks {
			tasks[i] = tasks[i].Rename(rename)
		}
		return tasks
	}
	out.Subtasks, out.Fallback = renameAll(t.Subtasks), renameAll(t.Fallback)
	return out
}

// relink returns a copy of t with rename applied to the ids that it depends on or refers to.
func (t *Task) relink(rename func(id string) string) Task {
	out := *t
	names := everyText(rename)
	out.Dependencies, out.After = names.list(Prose, "", t.Dependencies), names.list(Prose, "", t.After)
	refs := rewriter{edit: func(field Field, text string) string {
		if field.Kind != Value {
			return text
		}
		return replaceRefs(text, func(ref Ref, written string) string {
			if ref.Root != "tasks" || ref.Problem != "" || rename(ref.Name) == ref.Name {
				return written
			}
			ref.Name = rename(ref.Name)
			return ref.String()
		})
	}}
	refs.task(&out)
	return out
}

func union(first, second []string) []string {
	if len(first) == 0 {
		return second
	}
	out := slices.Clip(first)
	for _, id := range second {
		if !slices.Contains(first, id) {
			out = append(out, id)
		}
	}
	return out
}

// Overlay returns under with over on top. It may return either one itself.
func Overlay[V any](under, over map[string]V) map[string]V {
	if len(under) == 0 {
		return over
	}
	if len(over) == 0 {
		return under
	}
	out := maps.Clone(under)
	maps.Copy(out, over)
	return out
}
