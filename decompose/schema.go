package decompose

import (
	"fmt"
	"maps"
	"slices"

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
	root := record(fields...)
	var actions [][]field
	actions, root.Defs = m.toolActions()
	if len(m.tools) > 0 {
		root.Defs["reference"] = &schema{Type: "string", Pattern: referencePattern}
	}
	if m.scripts {
		root.Defs["inputs"] = listOf(record(field{"name", text()}, field{"value", text()}))
		actions = append(actions, []field{{"run", text()}}, []field{{"inputs", defined("inputs")}, {"run", text()}})
	}
	if m.steps {
		actions = append(actions, []field{{"prompt", text()}})
	}
	var kinds []*schema
	for _, action := range actions {
		kinds = append(kinds, taskSchema(m.described, action...))
		if m.options {
			kinds = append(kinds, taskSchema(m.described, append(action, field{optionsKey, defined("options")})...))
		}
	}
	if m.options {
		root.Defs["options"] = optionSchema(m.optionalFields())
	}
	if m.offersOutlines() {
		kinds = append(kinds, taskSchema(true))
	}
	root.Defs["task"] = either(kinds...)
	if m.phases {
		root.Defs["action"] = root.Defs["task"]
		root.Defs["task"] = taskSchema(m.described, field{"subtasks", listOf(defined("action"))})
	}
	return &llm.Schema{Name: name, Root: root}
}

func taskSchema(described bool, action ...field) *schema {
	fields := []field{{"id", text()}}
	if described {
		fields = append(fields, field{"description", text()})
	}
	fields = append(fields, field{"dependencies", listOf(text())})
	for _, f := range action {
		fields = append(fields, field{f.name, f.is.CloneSchemas()}) // a schema must be a tree
	}
	return record(fields...)
}

// toolActions returns the fields of a call of each tool, and the definitions of their arguments.
// If those would pass the limits of a schema, one action stands for all the tools.
func (m menu) toolActions() (actions [][]field, defs map[string]*schema) {
	defs = map[string]*schema{}
	for i, name := range m.toolNames() {
		args := fmt.Sprint("args", i)
		defs[args] = strictArgs(m.tools[name])
		actions = append(actions, []field{{"tool", oneOf(name)}, {"args", defined(args)}})
	}
	properties, enums := measure(slices.Collect(maps.Values(defs))...)
	// Each tool is two kinds of task, with options and without.
	const kinds, keys = 2, 6
	if properties+kinds*keys*len(actions) <= maxSchemaProperties && enums+kinds*len(actions) <= maxSchemaEnums {
		return actions, defs
	}
	defs = map[string]*schema{"tool": text()}
	if len(m.tools) <= maxSchemaEnums {
		defs["tool"] = oneOf(m.toolNames()...)
	}
	return [][]field{{{"tool", defined("tool")}, {"args", argsAsText()}}}, defs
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
