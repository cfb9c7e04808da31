package fresh

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"example.com/dagrun/plan"
)

// part is the hash of one piece of a task's definition, and the name that people are told when it changes.
type part struct {
	name string
	hash xxh3.Uint128
}

// definitionOf returns the parts that affect a task's result. A part that is not set is left out.
func definitionOf(s Subject) []part {
	t, origin := s.Task, s.Task.From()
	parts := make([]part, 0, 4+len(t.Env))
	add := func(name string, values ...string) {
		if len(values) == 0 {
			return
		}
		b := make([]byte, 0, 256)
		for _, value := range values {
			b = appendText(b, value)
		}
		parts = append(parts, part{name, xxh3.Hash128(b)})
	}
	if !t.Run.IsZero() {
		add("the command", append([]string{t.Shell, t.Run.Script}, t.Run.Argv...)...)
	}
	if t.IsStep() {
		add("the prompt", t.Prompt, t.Description)
	}
	if t.Tool != "" {
		tool := cmp.Or(s.Tool, &plan.Tool{})
		add("the tool", append([]string{t.Tool, canonical(tool.Parameters), tool.Dir, canonical(tool.Env), tool.Run.Script}, tool.Run.Argv...)...)
		add("args", canonical(t.Args))
	}
	if t.Dir != "" {
		add("dir", t.Dir)
	}
	add("the arguments after --", origin.Args...)
	add("its parts", origin.Members...)
	add("the list of secrets", t.Secrets...)
	add("the list of sources", t.Sources...)
	add("the list of generates", t.Generates...)
	unordered := len(parts)
	for name, value := range origin.Matrix {
		add("matrix "+name, value)
	}
	for name, value := range t.Env {
		add("env "+name, value)
	}
	slices.SortFunc(parts[unordered:], func(a, b part) int { return cmp.Compare(a.name, b.name) })
	return parts
}

// canonical returns the same text for equal values, and different text for different ones.
func canonical(value any) string {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.ReorderRawObjects(true))
	if err != nil {
		return fmt.Sprintf("%#v", value) // JSON would lose the bytes that are not UTF-8
	}
	return string(text)
}

// definitionChange names a part that was changed, added or removed, or returns "".
func definitionChange(last, now []part) string {
	if slices.Equal(last, now) {
		return ""
	}
	for _, pair := range [][2][]part{{now, last}, {last, now}} {
		for _, p := range pair[0] {
			if !slices.Contains(pair[1], p) {
				return p.name + " changed"
			}
		}
	}
	return ""
}
