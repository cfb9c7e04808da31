package flatten

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// Match is a task that a target names.
type Match struct {
	Node int32
	// Part is the id or the pattern of the combinations that are meant, where Node is a matrix that has yet to fan out.
	Part string
	// Gates must be in the run with it, though it does not need them itself: see route.
	Gates []int32
}

// Select returns the tasks of a flat plan that a target names: the one with that id, or else those that it matches as a pattern.
func Select(target string, tasks []plan.Task, index dag.Index) (matches []Match) {
	find := index.Finder(tasks)
	add := func(i int32, part string, name string) {
		match := Match{Node: i, Part: part}
		_, gates := route(name, "", find)
		for _, gate := range gates {
			match.Gates = append(match.Gates, index[gate])
		}
		matches = append(matches, match)
	}
	if i, ok := index[target]; ok {
		add(i, "", target)
		return matches
	}
	id, _ := route(target, "", find)
	if i, ok := index[id]; ok {
		add(i, "", target)
		return matches
	}
	if !IsPattern(id) {
		if m := fields.MatrixOf(id, find); m != nil && m.Matrix != nil && strings.HasSuffix(id, "]") {
			add(index[m.ID], id, target)
		}
		return matches
	}
	for i := range tasks {
		t, name := &tasks[i], tasks[i].ID
		if id != target {
			name = target
		}
		switch bracket := strings.LastIndexByte(id, '['); {
		case IsGate(t) || IsEntry(t) || t.From().Dropped:
		case Matches(id, t.ID):
			add(int32(i), "", name)
		case t.Matrix != nil && bracket > 0 && strings.HasSuffix(id, "]") && Matches(id[:bracket], t.ID):
			add(int32(i), id, name)
		}
	}
	return matches
}

// IsPattern reports whether a target has wildcards.
func IsPattern(target string) bool { return strings.ContainsAny(target, "*?{") }

var literalBrackets = strings.NewReplacer("[", `\[`, "]", `\]`)

// Matches reports whether a pattern matches an id. It is a glob, but brackets stand for themselves, and a "/" inside them parts nothing.
func Matches(pattern, id string) bool {
	matches, _ := doublestar.Match(literalBrackets.Replace(hideKeySlashes(pattern)), hideKeySlashes(id)) // a broken one matches nothing
	return matches
}

func hideKeySlashes(id string) string {
	depth := 0
	return strings.Map(func(r rune) rune {
		switch {
		case r == '[':
			depth++
		case r == ']' && depth > 0:
			depth--
		case r == '/' && depth > 0:
			return '\x01' // no id holds a control character
		}
		return r
	}, id)
}

// route follows an id through the includes that share their tasks, and returns the id that the task has in the flat plan.
// gates are those of the includers that it names. They bring their includers' dependencies and conditions, which shared tasks
// do not. from is the task that names the id: it needs no gate of an includer that it is a part of.
func route(id, from string, find func(id string) *plan.Task) (_ string, gates []string) {
	for at := 0; at < len(id); at++ {
		if id[at] != '/' {
			continue
		}
		includer := find(id[:at])
		if includer == nil || id[at+1:] == gateName {
			continue
		}
		origin := includer.From()
		if origin.Sharers != nil && !strings.HasPrefix(from, id[:at+1]) {
			gates = append(gates, gateOf(includer.ID))
		}
		if origin.Same != "" {
			id, at = origin.Same+id[at:], len(origin.Same)
		}
	}
	return id, gates
}
