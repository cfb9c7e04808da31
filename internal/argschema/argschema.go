// Package argschema checks the arguments of a tool against its JSON Schema.
package argschema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

// Schema is a tool's schema, compiled so that each argument can be checked alone.
type Schema struct {
	Root       *jsonschema.Schema
	whole, one *jsonschema.Resolved
	Err        error
}

// Compile reports a broken schema in Err.
func Compile(raw jsontext.Value) *Schema {
	s := &Schema{Root: &jsonschema.Schema{}}
	if len(raw) > 0 {
		s.Err = s.Root.UnmarshalJSON(raw)
	}
	if s.Err == nil {
		s.whole, s.Err = s.Root.Resolve(nil)
	}
	if s.Err == nil {
		r := s.Root.CloneSchemas()
		s.one, s.Err = (&jsonschema.Schema{Schema: r.Schema, ID: r.ID, Defs: r.Defs, Definitions: r.Definitions, Properties: r.Properties}).Resolve(nil)
	}
	return s
}

// Problem is a fault of the argument Key, or of all the arguments if that is empty.
type Problem struct{ Key, Message string }

// Problems checks args. It skips the pending ones, which hold a reference and are known only in the run.
func (s *Schema) Problems(args plan.Args, pending func(value any) bool) []Problem {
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
			if err := s.one.Validate(instance(plan.Args{key: args[key]})); err != nil {
				found = append(found, Problem{key, fmt.Sprintf("the argument %q does not fit: %v", key, innermost(err))})
			}
		}
	}
	if found == nil && complete {
		if err := s.whole.Validate(instance(s.withDefaults(args))); err != nil {
			found = append(found, Problem{"", innermost(err).Error()})
		}
	}
	return found
}

// instance is args as the schema library wants them, whatever Go types a caller used.
func instance(args plan.Args) map[string]any {
	object := map[string]any{}
	_ = json.Unmarshal([]byte(args.String()), &object)
	return object
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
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
	args = s.withDefaults(convert(s.Root, map[string]any(args)).(map[string]any))
	var messages []string
	for _, problem := range s.Problems(args, func(any) bool { return false }) {
		messages = append(messages, problem.Message)
	}
	if messages != nil {
		return nil, errors.New(strings.Join(messages, "; "))
	}
	return args, nil
}

// Allows reports whether s accepts values of a JSON type.
func Allows(s *jsonschema.Schema, kind string) bool {
	return s == nil || s.Type == "" && s.Types == nil || s.Type == kind || slices.Contains(s.Types, kind)
}

func convert(s *jsonschema.Schema, value any) any {
	if s == nil {
		return value
	}
	switch value := value.(type) {
	case string:
		if parsed, err := plan.ParseValue(value); err == nil && !Allows(s, "string") {
			return parsed
		}
	case []any:
		list := slices.Clone(value)
		for i := range list {
			list[i] = convert(s.Items, list[i])
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, item := range value {
			// A strict schema makes a model write null for an argument that it means to leave out.
			if item != nil || Allows(s.Properties[key], "null") {
				object[key] = convert(s.Properties[key], item)
			}
		}
		return object
	}
	return value
}
