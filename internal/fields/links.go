package fields

import (
	"slices"
	"strings"

	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Needs returns the ids that t waits for, other than After: its dependencies, the tasks that it
// refers to, its members, and what its fallbacks need from outside. An id may be repeated.
func Needs(t *plan.Task) []string {
	needs := slices.Clip(t.Dependencies)
	EachRef(t, func(_ Piece, ref refs.Ref) {
		if ref.Root == "tasks" && ref.Problem == "" {
			needs = append(needs, ref.Name)
		}
	})
	if o := t.Origin; o != nil {
		needs = append(append(append(needs, o.Members...), o.Fixes...), o.Reads...)
		if o.Gate != "" {
			needs = append(needs, o.Gate)
		}
	}
	if len(t.Fallback) == 0 && len(t.Subtasks) == 0 {
		return needs
	}
	inside := NestedIDs(t)
	for _, nested := range slices.Concat(t.Subtasks, t.Fallback) {
		for _, id := range Needs(&nested) {
			if !inside.Covers(id) {
				needs = append(needs, id)
			}
		}
	}
	return needs
}

// IDSet holds the ids defined inside a task.
type IDSet map[string]bool

// NestedIDs returns the ids of the subtasks and fallbacks of t, at every depth.
func NestedIDs(t *plan.Task) IDSet {
	inside := IDSet{}
	t.Walk(func(nested *plan.Task) {
		if nested != t {
			inside[nested.ID] = true
		}
	})
	return inside
}

// Head returns the id in the set that id is, or is a part of, or "".
func (s IDSet) Head(id string) string {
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

// Covers reports whether id is in the set, or is a part of a task that is.
func (s IDSet) Covers(id string) bool { return s.Head(id) != "" }

// Rename returns a deep copy of t with rename applied to every id that it has, depends on or refers to.
func Rename(t *plan.Task, rename func(id string) string) plan.Task {
	out := Relink(t, rename)
	out.ID = rename(t.ID)
	renameAll := func(tasks []plan.Task) []plan.Task {
		tasks = slices.Clone(tasks)
		for i := range tasks {
			tasks[i] = Rename(&tasks[i], rename)
		}
		return tasks
	}
	out.Subtasks, out.Fallback = renameAll(t.Subtasks), renameAll(t.Fallback)
	return out
}

// Relink returns a copy of t with rename applied to the ids that it depends on or refers to.
func Relink(t *plan.Task, rename func(id string) string) plan.Task {
	out := *everyValue(func(text string) string {
		return refs.Replace(text, func(ref refs.Ref, written string) string {
			if ref.Root != "tasks" || ref.Problem != "" || rename(ref.Name) == ref.Name {
				return written
			}
			ref.Name = rename(ref.Name)
			return ref.String()
		})
	}).task(t)
	out.Dependencies, out.After = RewriteList(t.Dependencies, rename), RewriteList(t.After, rename)
	return out
}

// Reads reports whether reader, or a task nested in it, reads the output of the task id.
func Reads(reader *plan.Task, id string) (found bool) {
	reader.Walk(func(t *plan.Task) {
		EachRef(t, func(_ Piece, ref refs.Ref) { found = found || ref.Name == id && ref.IsOutput() })
	})
	return found
}

// DepsOf returns the nodes that a definition waits for, sorted and each once.
func DepsOf(t *plan.Task, find func(id string) (int32, bool)) (deps []int32) {
	for _, id := range slices.Concat(Needs(t), t.After) {
		if dep, ok := find(id); ok {
			deps = append(deps, dep)
		}
	}
	slices.Sort(deps)
	return slices.Compact(deps)
}

// MatrixOf returns the flat task with a matrix, fanned out or not, of which id would be a combination or a part of one; or nil.
func MatrixOf(id string, find func(id string) *plan.Task) *plan.Task {
	for end := strings.LastIndexByte(id, '['); end > 0; end = strings.LastIndexByte(id[:end], '[') {
		if t := find(id[:end]); t != nil && (t.Matrix != nil || t.From().Join == plan.JoinMatrix) {
			return t
		}
	}
	return nil
}
