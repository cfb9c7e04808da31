package flatten

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
)

// An id may hold a matrix value, as "build[${{ matrix.OS }}]" does, so that each combination needs only its counterpart.

// keyPart is a matrix value as it stands in an id, which is shown and stored as it is.
func keyPart(value string) string {
	return strings.Map(printable, cmp.Or(secret.WithoutPasswords(value), value))
}

func printable(r rune) rune {
	if r < ' ' || r == 0x7f {
		return ' '
	}
	return r
}

func fillID(id string, chosen map[string]string) string {
	return refs.Replace(id, func(ref refs.Ref, written string) string {
		if value, known := chosen[ref.Name]; known && ref.Root == "matrix" && len(ref.Path) == 0 {
			return keyPart(value)
		}
		return written
	})
}

func hasOpenIDs(t *plan.Task) (found bool) {
	t.Walk(func(t *plan.Task) { found = found || slices.ContainsFunc(namedBy(t), refs.Has) })
	return found
}

// namedBy returns the ids that a task's own definition names.
func namedBy(t *plan.Task) []string {
	names := slices.Concat(t.Dependencies, t.After)
	fields.EachRef(t, func(_ fields.Piece, ref refs.Ref) {
		if ref.Root == "tasks" && ref.Problem == "" {
			names = append(names, ref.Name)
		}
	})
	return names
}

// fillIDs puts a combination's values in the ids that t and its nested tasks name. A nested matrix hides the axes that it repeats.
func fillIDs(t *plan.Task, chosen map[string]string) {
	if t.Matrix != nil {
		chosen = maps.Clone(chosen)
		for _, axis := range t.Matrix.Axes {
			delete(chosen, axis.Name)
		}
	}
	*t = fields.Relink(t, func(id string) string { return fillID(id, chosen) })
	for _, nested := range [][]plan.Task{t.Subtasks, t.Fallback} {
		for i := range nested {
			fillIDs(&nested[i], chosen)
		}
	}
}

func withoutOpenIDs(ids []string) []string {
	if !slices.ContainsFunc(ids, refs.Has) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), refs.Has)
}

// CombinationNeeds is fields.Needs for one combination of a matrix that has yet to fan out.
// Where the id does not give the combination's values, the ids that hold them stay open.
func CombinationNeeds(t *plan.Task, id string) []string {
	key, closed := strings.CutSuffix(strings.TrimPrefix(id, t.ID+"["), "]")
	values := strings.SplitN(key, ",", len(t.Matrix.Axes))
	if !closed || IsPattern(key) || len(values) != len(t.Matrix.Axes) || len(values) > 1 && strings.Count(key, ",") >= len(values) {
		return fields.Needs(t)
	}
	chosen := map[string]string{}
	for i, axis := range t.Matrix.Axes {
		chosen[axis.Name] = values[i]
	}
	one := fields.Rename(t, func(id string) string { return id })
	one.Matrix = nil
	fillIDs(&one, chosen)
	return append(fields.Needs(&one), fields.Needs(&plan.Task{Matrix: t.Matrix})...)
}
