package argschema

import (
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1").Replace

// walk visits the subschemas of s and then s, each with its JSON pointer and the object that it was read from.
func walk(s *jsonschema.Schema, pointer string, written any, visit func(s *jsonschema.Schema, pointer string, written map[string]any)) {
	if s == nil {
		return
	}
	object, _ := written.(map[string]any)
	for keyword, inner := range map[string]*jsonschema.Schema{
		"items": s.Items, "additionalItems": s.AdditionalItems, "unevaluatedItems": s.UnevaluatedItems, "contains": s.Contains,
		"additionalProperties": s.AdditionalProperties, "unevaluatedProperties": s.UnevaluatedProperties,
		"propertyNames": s.PropertyNames, "not": s.Not, "if": s.If, "then": s.Then, "else": s.Else, "contentSchema": s.ContentSchema,
	} {
		walk(inner, pointer+"/"+keyword, object[keyword], visit)
	}
	for keyword, list := range map[string][]*jsonschema.Schema{
		"allOf": s.AllOf, "anyOf": s.AnyOf, "oneOf": s.OneOf, "prefixItems": s.PrefixItems, "items": s.ItemsArray,
	} {
		items, _ := object[keyword].([]any)
		for i := range min(len(list), len(items)) {
			walk(list[i], pointer+"/"+keyword+"/"+strconv.Itoa(i), items[i], visit)
		}
	}
	for keyword, named := range map[string]map[string]*jsonschema.Schema{
		"properties": s.Properties, "patternProperties": s.PatternProperties, "$defs": s.Defs, "definitions": s.Definitions,
		"dependentSchemas": s.DependentSchemas, "dependencies": s.DependencySchemas,
	} {
		members, _ := object[keyword].(map[string]any)
		for name, inner := range named {
			walk(inner, pointer+"/"+keyword+"/"+escapePointer(name), members[name], visit)
		}
	}
	visit(s, pointer, object)
}
