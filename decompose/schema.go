package decompose

import (
	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/llm"
)

// OpenAI refuses a strict schema with more than 5,000 properties or 1,000 enum values. These leave room for the rest of a reply.
const (
	maxSchemaProperties = 4000
	maxSchemaEnums      = 800
)

const maxReasoningSteps = 5

type schema = jsonschema.Schema

type field struct {
	name string
	is   *schema
}

// record is an object as strict mode wants it: closed, with every field required.
func record(fields ...field) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, Required: []string{}, AdditionalProperties: &schema{Not: &schema{}}}
	for _, f := range fields {
		s.Properties[f.name] = f.is
		s.Required = append(s.Required, f.name)
	}
	s.PropertyOrder = s.Required
	return s
}

func typed(name string) *schema   { return &schema{Type: name} }
func text() *schema               { return typed("string") }
func listOf(item *schema) *schema { return &schema{Type: "array", Items: item} }
func defined(name string) *schema { return &schema{Ref: "#/$defs/" + name} }

// atMost is a bounded list, which stops a small model that repeats itself.
func atMost(count int, item *schema) *schema {
	return &schema{Type: "array", Items: item, MaxItems: &count}
}

func oneOf[T ~string](values ...T) *schema {
	s := text()
	for _, value := range values {
		s.Enum = append(s.Enum, string(value))
	}
	return s
}

func either(choices ...*schema) *schema {
	if len(choices) == 1 {
		return choices[0]
	}
	return &schema{AnyOf: choices}
}

func reasoningField() field {
	return field{"reasoning", record(field{"understanding", text()}, field{"steps", atMost(maxReasoningSteps, text())}, field{"verification", text()})}
}

// schema is that of a reply with these fields, in which defined("task") is any task on the menu.
func (m menu) schema(name string, fields ...field) *llm.Schema {
	task := func(action ...field) *schema {
		return record(append([]field{{"id", text()}, {"description", text()}, {"dependencies", listOf(text())}}, action...)...)
	}
	var kinds []*schema
	for _, name := range m.toolNames() {
		kinds = append(kinds, task(field{"tool", oneOf(name)}, field{"args", strictArgs(m.tools[name])}))
	}
	if properties, enums := measure(kinds...); properties > maxSchemaProperties || enums > maxSchemaEnums {
		names := text()
		if len(m.tools) <= maxSchemaEnums {
			names = oneOf(m.toolNames()...)
		}
		kinds = []*schema{task(field{"tool", names}, field{"args", argsAsText()})}
	}
	if m.scripts {
		inputs := field{"inputs", listOf(record(field{"name", text()}, field{"value", text()}))}
		kinds = append(kinds, task(field{"run", text()}), task(inputs, field{"run", text()}))
	}
	if m.steps {
		kinds = append(kinds, task(field{"prompt", text()}))
	}
	if m.offersOutlines() {
		kinds = append(kinds, task())
	}
	root := record(fields...)
	root.Defs = map[string]*schema{"task": either(kinds...)}
	if m.phases {
		root.Defs["action"] = root.Defs["task"]
		root.Defs["task"] = task(field{"subtasks", listOf(defined("action"))})
	}
	if len(m.tools) > 0 {
		root.Defs["reference"] = &schema{Type: "string", Pattern: referencePattern}
	}
	return &llm.Schema{Name: name, Root: root}
}

func measure(schemas ...*schema) (properties, enums int) {
	for _, s := range schemas {
		if s == nil {
			continue
		}
		inner := append([]*schema{s.Items}, s.AnyOf...)
		for _, property := range s.Properties {
			inner = append(inner, property)
		}
		p, e := measure(inner...)
		properties, enums = properties+len(s.Properties)+p, enums+len(s.Enum)+e
	}
	return properties, enums
}
