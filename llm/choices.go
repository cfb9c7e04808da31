package llm

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
)

// OpenAI refuses an anyOf whose objects share their first key. For such a server each of them gets
// a first key of its own, a marker, which is taken out of the reply again.
const markerPrefix = "_dagrun_"

// markChoices adds the markers that root needs.
func markChoices(root *jsonschema.Schema) {
	eachSchema(root, func(s *jsonschema.Schema) {
		choices, uses := slices.Clone(s.AnyOf), map[string]int{}
		for i, choice := range choices {
			if target := root.Defs[strings.TrimPrefix(choice.Ref, "#/$defs/")]; target != nil {
				choices[i] = target
			}
			uses[firstKey(choices[i])]++
		}
		markers := map[*jsonschema.Schema]string{}
		for i, choice := range choices {
			if first := firstKey(choice); first == "" || uses[first] == 1 {
				continue
			}
			marker := markerPrefix + label(choice, choices)
			uses[marker]++
			if uses[marker] > 1 {
				marker += fmt.Sprint("_", i)
			}
			markers[choice] = marker
		}
		for choice, marker := range markers {
			choice.PropertyOrder = append([]string{marker}, keysOf(choice)...)
			choice.Required = append([]string{marker}, choice.Required...)
			choice.Properties[marker] = &jsonschema.Schema{Type: "boolean"}
		}
	})
}

func keysOf(s *jsonschema.Schema) []string {
	if s.PropertyOrder != nil {
		return s.PropertyOrder
	}
	return slices.Sorted(maps.Keys(s.Properties))
}

func firstKey(s *jsonschema.Schema) string {
	if keys := keysOf(s); len(keys) > 0 {
		return keys[0]
	}
	return ""
}

// label says what sets a choice apart, since the model picks one by its marker: a fixed value, or the keys that others lack.
func label(choice *jsonschema.Schema, all []*jsonschema.Schema) string {
	var words []string
	for _, key := range keysOf(choice) {
		if property := choice.Properties[key]; property != nil && len(property.Enum) == 1 {
			words = []string{fmt.Sprint(property.Enum[0])}
			break
		}
		if slices.ContainsFunc(all, func(other *jsonschema.Schema) bool { return other.Properties != nil && other.Properties[key] == nil }) {
			words = append(words, key)
		}
	}
	if words == nil {
		return "plain"
	}
	return legalName(strings.Join(words, "_"))
}

// Inside a JSON string a quote follows a backslash, so these match only keys.
var (
	wholeMarker = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`"` + markerPrefix + `[\w-]*"\s*:\s*(true|false)\s*,`)
	})
	begunMarker = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(_[\w-]*("\s*(:\s*\w*\s*)?)?)?$`) })
)

// markerFilter drops the markers from a reply, however it is cut into pieces.
type markerFilter struct{ held string }

func (f *markerFilter) pass(delta string) string {
	text := wholeMarker().ReplaceAllString(f.held+delta, "")
	f.held = begunMarker().FindString(text)
	return strings.TrimSuffix(text, f.held)
}
