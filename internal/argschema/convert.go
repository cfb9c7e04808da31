package argschema

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/plan"
)

// Allows reports whether s may accept values of a JSON type. It follows no $ref.
func Allows(s *jsonschema.Schema, kind string) bool {
	return (&Schema{Root: &jsonschema.Schema{}}).allows(s, kind, nil)
}

// allows is given the schemas that led to at, since references may form a cycle.
func (s *Schema) allows(at *jsonschema.Schema, kind string, outer []*jsonschema.Schema) bool {
	if at == nil || slices.Contains(outer, at) {
		return true
	}
	allows := func(inner *jsonschema.Schema) bool { return s.allows(inner, kind, append(outer, at)) }
	isText := func(value any) bool { _, ok := value.(string); return ok }
	switch {
	case (at.Type != "" || at.Types != nil) && at.Type != kind && !slices.Contains(at.Types, kind),
		kind == "string" && at.Enum != nil && !slices.ContainsFunc(at.Enum, isText),
		kind == "string" && at.Const != nil && !isText(*at.Const),
		at.AnyOf != nil && !slices.ContainsFunc(at.AnyOf, allows),
		at.OneOf != nil && !slices.ContainsFunc(at.OneOf, allows),
		slices.ContainsFunc(at.AllOf, func(inner *jsonschema.Schema) bool { return !allows(inner) }):
		return false
	}
	return allows(s.target(at.Ref))
}

// target returns the subschema that a $ref names, or nil.
func (s *Schema) target(ref string) *jsonschema.Schema {
	if pointer, local := strings.CutPrefix(ref, "#"); local {
		return s.parts[pointer]
	}
	return nil
}

// branches adds at, and every schema that may apply to the same value, to found.
func (s *Schema) branches(at *jsonschema.Schema, found []*jsonschema.Schema) []*jsonschema.Schema {
	if at == nil || slices.Contains(found, at) {
		return found
	}
	found = append(found, at)
	for _, inner := range slices.Concat(at.AllOf, at.AnyOf, at.OneOf, []*jsonschema.Schema{s.target(at.Ref)}) {
		found = s.branches(inner, found)
	}
	return found
}

// inside returns the schema of a part of a value: any of those that pick finds in the branches of at. It is nil if there is none.
func (s *Schema) inside(at *jsonschema.Schema, pick func(*jsonschema.Schema) *jsonschema.Schema) *jsonschema.Schema {
	var choices []*jsonschema.Schema
	for _, branch := range s.branches(at, nil) {
		if choice := pick(branch); choice != nil && choice.Not == nil { // the schema false is read as a "not"
			choices = append(choices, choice)
		}
	}
	if choices == nil {
		return nil
	}
	return &jsonschema.Schema{AnyOf: choices}
}

// convert returns a copy of value with the types that at asks for. Text is read as JSON only if parseText is set.
func (s *Schema) convert(at *jsonschema.Schema, value any, parseText bool) any {
	if at == nil {
		return value
	}
	switch value := value.(type) {
	case string:
		if parseText && !s.allows(at, "string", nil) {
			if parsed, err := plan.ParseValue(value); err == nil {
				return parsed
			}
		}
	case plan.Number: // YAML reads a hash such as 12e45678 as a number
		if !s.allows(at, "number", nil) && !s.allows(at, "integer", nil) {
			return string(value)
		}
	case []any:
		list := slices.Clone(value)
		for i := range list {
			item := s.inside(at, func(b *jsonschema.Schema) *jsonschema.Schema {
				if tuple := slices.Concat(b.PrefixItems, b.ItemsArray); i < len(tuple) {
					return tuple[i]
				}
				return b.Items
			})
			list[i] = s.convert(item, list[i], parseText)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, item := range value {
			field := s.inside(at, func(b *jsonschema.Schema) *jsonschema.Schema {
				return cmp.Or(b.Properties[key], b.AdditionalProperties)
			})
			// A strict schema makes a model write null for an argument that it means to leave out.
			if item != nil || s.allows(field, "null", nil) {
				object[key] = s.convert(field, item, parseText)
			}
		}
		return object
	}
	return value
}
