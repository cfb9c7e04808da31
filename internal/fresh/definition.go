package fresh

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

// part is the hash of one piece of a task's definition, and the name that people are told when it changes.
type part struct {
	name string
	hash xxh3.Uint128
}

var fingerprinted = fields.Where(func(f *fields.Field) bool { return f.Fingerprint != "" })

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
	for f := range fingerprinted.In(t) {
		switch value := f.Of(t).Addr().Interface().(type) {
		case *plan.Command:
			add(f.Fingerprint, append([]string{t.Shell, value.Script}, value.Argv...)...)
		case *plan.Args:
			add(f.Fingerprint, canonical(value))
		case *[]string:
			add(f.Fingerprint, *value...)
		case *string:
			add(f.Fingerprint, *value)
		case *map[string]string:
			for _, name := range maputil.SortedKeys(*value) {
				add(f.Fingerprint+" "+name, (*value)[name])
			}
		}
	}
	if t.IsStep() {
		add("the description", t.Description)
	}
	if tool := s.Tool; tool != nil {
		add("the tool's definition", append([]string{canonical(tool.Parameters), tool.Dir, canonical(tool.Env), tool.Run.Script}, tool.Run.Argv...)...)
	}
	add("the arguments after --", origin.Args...)
	for _, name := range maputil.SortedKeys(origin.Matrix) {
		add("matrix "+name, origin.Matrix[name])
	}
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
