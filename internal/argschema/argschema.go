// Package argschema checks the arguments of a tool against its JSON Schema.
package argschema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

// Schema is a tool's schema, compiled so that each argument can be checked alone.
type Schema struct {
	Root *jsonschema.Schema
	Err  error

	written any                           // Root as JSON, with exact numbers
	parts   map[string]*jsonschema.Schema // by JSON pointer
	blank   *validator
}

// Compile reports a broken schema in Err.
func Compile(raw jsontext.Value) *Schema {
	s := &Schema{Root: &jsonschema.Schema{}, written: decodeExactly(string(raw)), parts: map[string]*jsonschema.Schema{}}
	if len(raw) > 0 {
		s.Err = s.Root.UnmarshalJSON(raw)
	}
	if s.Err != nil {
		return s
	}
	walk(s.Root, "", s.written, func(at *jsonschema.Schema, pointer string, written map[string]any) {
		s.parts[pointer] = at
		// The library has read these numbers as float64.
		at.Enum, _ = written["enum"].([]any)
		if at.Const != nil {
			at.Const = new(written["const"])
		}
	})
	s.blank, s.Err = s.newValidator(nil)
	return s
}

// Problem is a fault of the argument Key, or of all the arguments if that is empty.
type Problem struct{ Key, Message string }

// Problems checks args. It skips the pending ones, which hold a reference and are known only in the run.
func (s *Schema) Problems(args plan.Args, pending func(value any) bool) []Problem {
	filled := s.instance(s.withDefaults(args))
	v := s.blank
	if !v.general {
		var err error
		if v, err = s.newValidator(filled); err != nil {
			return []Problem{{"", err.Error()}}
		}
	}
	var found []Problem
	for _, key := range s.Root.Required {
		if _, given := args[key]; !given && (s.Root.Properties[key] == nil || s.Root.Properties[key].Default == nil) {
			found = append(found, Problem{"", fmt.Sprintf("the argument %q is required", key)})
		}
	}
	closed := s.Root.AdditionalProperties != nil && s.Root.AdditionalProperties.Not != nil && s.Root.PatternProperties == nil
	complete := true
	for _, key := range maputil.SortedKeys(args) {
		switch {
		case s.Root.Properties[key] == nil && closed:
			found = append(found, Problem{key, fmt.Sprintf("there is no argument %q, only %s", key, cmp.Or(strings.Join(maputil.SortedKeys(s.Root.Properties), ", "), "none"))})
		case pending(args[key]):
			complete = false
		default:
			if err := v.one.Validate(s.instance(plan.Args{key: args[key]})); err != nil {
				found = append(found, Problem{key, fmt.Sprintf("the argument %q does not fit: %s", key, v.explain(err))})
			}
		}
	}
	if found == nil && complete {
		if err := v.whole.Validate(filled); err != nil {
			found = append(found, Problem{"", v.explain(err)})
		}
	}
	return found
}

// instance is args as the schema library wants them, whatever Go types a caller used.
func (s *Schema) instance(args plan.Args) any {
	return decodeExactly(plan.Args(s.convert(s.Root, map[string]any(args), false).(map[string]any)).String())
}

func (s *Schema) withDefaults(args plan.Args) plan.Args {
	out := plan.Args{}
	for key, property := range s.Root.Properties {
		if value, err := plan.ParseValue(string(property.Default)); err == nil && value != nil {
			out[key] = value
		}
	}
	maps.Copy(out, args)
	return out
}

// Prepare readies a tool's arguments for a call. It adds the schema's defaults, reads text as JSON
// where the schema wants another type (a reference always gives text), and checks the result.
func Prepare(schema jsontext.Value, args plan.Args) (plan.Args, error) {
	s := Compile(schema)
	if s.Err != nil {
		return nil, fmt.Errorf("the tool's parameters are not a JSON Schema: %w", s.Err)
	}
	args = s.withDefaults(s.convert(s.Root, map[string]any(args), true).(map[string]any))
	var messages []string
	for _, problem := range s.Problems(args, func(any) bool { return false }) {
		messages = append(messages, problem.Message)
	}
	if messages != nil {
		return nil, errors.New(strings.Join(messages, "; "))
	}
	return args, nil
}
