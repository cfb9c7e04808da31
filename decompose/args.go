package decompose

import (
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/argschema"
	"example.com/dagrun/plan"
)

const (
	// referencePattern allows a reference to another task's output, or to a matrix value, in an argument that is not free text.
	referencePattern = `^[$][{][{] (tasks[.][A-Za-z0-9_/-]+[.]output[A-Za-z0-9_.-]*|matrix[.][A-Za-z0-9_]+) [}][}]$`
	// maxArgsDepth keeps a reply's schema within OpenAI's ten levels.
	maxArgsDepth = 4
)

// parseSchema returns nil for a schema that is missing or broken. Validation reports the latter.
func parseSchema(data jsontext.Value) *schema {
	if compiled := argschema.Compile(data); len(data) > 0 && compiled.Err == nil {
		return compiled.Root
	}
	return nil
}

func isComposed(s *schema) bool {
	return s.Ref != "" || len(s.AllOf)+len(s.AnyOf)+len(s.OneOf)+len(s.PrefixItems)+len(s.PatternProperties) > 0
}

// isRecord reports whether s is an object whose fields are all named.
func isRecord(s *schema) bool {
	if s == nil || isComposed(s) {
		return false
	}
	if extra := s.AdditionalProperties; extra != nil {
		return extra.Not != nil
	}
	return s.Properties != nil
}

// propertyNames puts the required ones first.
func propertyNames(s *schema) []string {
	var names []string
	for _, name := range slices.Concat(s.Required, slices.Sorted(maps.Keys(s.Properties))) {
		if _, declared := s.Properties[name]; declared && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// strictArgs is the schema of a tool's arguments, as far as strict mode can say it. Validation checks the rest.
func strictArgs(tool plan.Tool) *schema {
	if len(tool.Parameters) == 0 {
		return record()
	}
	if s := parseSchema(tool.Parameters); isRecord(s) {
		if strict := strictRecord(s, maxArgsDepth); strict != nil {
			return withoutOptional(strict, s.Required)
		}
	}
	return argsAsText()
}

// withoutOptional also admits a record of only the required fields, which spares a null for each of the others.
func withoutOptional(whole *schema, required []string) *schema {
	var fields []field
	for _, name := range whole.Required {
		if slices.Contains(required, name) {
			fields = append(fields, field{name, whole.Properties[name].CloneSchemas()})
		}
	}
	if len(fields) == len(whole.Required) {
		return whole
	}
	return either(record(fields...), whole)
}

func argsAsText() *schema {
	return &schema{Type: "string", Description: "The arguments: a JSON object, written as a string."}
}

func strictRecord(s *schema, depth int) *schema {
	var fields []field
	for _, name := range propertyNames(s) {
		choices := strictChoices(s.Properties[name], depth-1)
		if choices == nil {
			return nil
		}
		if !slices.Contains(s.Required, name) && !allowsNull(s.Properties[name]) {
			choices = append(choices, typed("null"))
		}
		fields = append(fields, field{name, either(choices...)})
	}
	return record(fields...)
}

func allowsNull(s *schema) bool { return s != nil && slices.Contains(s.Types, "null") }

// strictChoices returns the forms that a value may take, or nil if strict mode cannot say.
func strictChoices(s *schema, depth int) []*schema {
	if s == nil || depth < 0 || isComposed(s) {
		return nil
	}
	kinds := s.Types
	if s.Type != "" {
		kinds = []string{s.Type}
	}
	var choices []*schema
	takesText := false
	for _, kind := range kinds {
		choice := typed(kind)
		switch kind {
		case "object":
			if !isRecord(s) {
				return nil
			}
			choice = strictRecord(s, depth)
		case "array":
			choice = nil
			if items := strictChoices(s.Items, depth-1); items != nil {
				choice = listOf(either(items...))
			}
		case "string", "integer", "number":
			choice.Enum = slices.DeleteFunc(slices.Clone(s.Enum), func(value any) bool {
				_, isText := value.(string)
				return value == nil || isText != (kind == "string")
			})
			takesText = takesText || (kind == "string" && s.Enum == nil)
		}
		if choice == nil {
			return nil
		}
		choices = append(choices, choice)
	}
	if choices != nil && !takesText {
		choices = append(choices, defined("reference"))
	}
	return choices
}

// readArgs takes arguments as an object, or as the JSON text of one.
func readArgs(value jsontext.Value, tool plan.Tool) (plan.Args, error) {
	if value.Kind() == '"' {
		value = jsontext.Value(asText(value))
	}
	var args plan.Args
	if len(value) > 0 && json.Unmarshal(value, &args) != nil {
		return nil, errors.New("the arguments must be a JSON object")
	}
	dropUnset(map[string]any(args), parseSchema(tool.Parameters))
	return args, nil
}

// dropUnset removes null optional fields: in strict mode, null is the only way to omit one.
func dropUnset(value any, s *schema) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropUnset(item, s.Items)
		}
	case map[string]any:
		for name, property := range s.Properties {
			if value[name] == nil && !slices.Contains(s.Required, name) {
				delete(value, name)
			}
			dropUnset(value[name], property)
		}
	}
}
