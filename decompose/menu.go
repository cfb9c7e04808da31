package decompose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

const descriptionRunes = 1000

// menu is the kinds of task that a model may write. The prompt and the schema both come from it, so they agree.
type menu struct {
	tools   map[string]plan.Tool
	scripts bool
	steps   bool
	// outlines have only a description, and are split by a later request.
	outlines bool
	// phases wrap all the other kinds.
	phases bool
	// described tasks have a description, and options lets them have the plan language's other fields.
	described, options bool
}

func (m menu) optionalFields() []*fields.Field { return optionalFields(m.scripts, m.described) }

func (m menu) toolNames() []string { return slices.Sorted(maps.Keys(m.tools)) }

// offersOutlines is also true when nothing else is on offer.
func (m menu) offersOutlines() bool {
	return m.outlines || (len(m.tools) == 0 && !m.scripts && !m.steps)
}

// example is a plan that uses what is on offer.
func (m menu) example() string {
	switch {
	case len(m.tools) > 0:
		return prompt("example-tool")
	case m.scripts:
		return prompt("example-script")
	}
	return ""
}

// text describes the kinds of task, then shows an example, then lists the tools.
func (m menu) text(example string) string {
	var kinds []string
	offer := func(offered bool, name string) {
		if offered {
			kinds = append(kinds, prompt("task-"+name))
		}
	}
	offer(len(m.tools) > 0, "tool")
	offer(m.scripts, "script")
	offer(m.steps, "step")
	offer(m.offersOutlines(), "outline")
	offer(m.phases, "phase")
	var tools []string
	for _, name := range m.toolNames() {
		tools = append(tools, describeTool(name, m.tools[name]))
	}
	var description, options string
	if m.described {
		description = `"description", `
	}
	if m.options {
		options = describeOptions(m.optionalFields())
	}
	return paragraphs([]string{fmt.Sprintf(prompt("task"), description) + "\n" + bullets(kinds), options, example, section("Tools", bullets(tools))})
}

// describeTool is much shorter than the tool's schemas, and keeps every constraint.
func describeTool(name string, tool plan.Tool) string {
	text := fmt.Sprintf("%s: %.*s", name, descriptionRunes, tool.Description)
	if args := parseSchema(tool.Parameters); isRecord(args) && len(args.Defs)+len(args.Definitions) == 0 {
		for _, arg := range propertyNames(args) {
			text += "\n  " + describeArg(arg, args.Properties[arg], slices.Contains(args.Required, arg))
		}
	} else if len(tool.Parameters) > 0 {
		text += "\n  args, as JSON Schema: " + asJSON(tool.Parameters)
	}
	if output := parseSchema(tool.Returns); isRecord(output) {
		text += "\n  output fields: " + strings.Join(propertyNames(output), ", ")
	} else if len(tool.Returns) > 0 {
		text += "\n  output, as JSON Schema: " + asJSON(tool.Returns)
	}
	return text
}

func describeArg(name string, schema *jsonschema.Schema, required bool) string {
	var facts []string
	if schema == nil {
		schema = &jsonschema.Schema{}
	}
	if schema.Type != "" {
		facts = append(facts, schema.Type)
	}
	if !required {
		facts = append(facts, "optional")
	}
	rest := *schema
	rest.Type, rest.Description, rest.Title = "", "", ""
	if constraints := asJSON(&rest); strings.HasPrefix(constraints, `{"`) {
		facts = append(facts, constraints[1:len(constraints)-1])
	}
	return strings.TrimSpace(fmt.Sprintf("%s (%s) %.*s", name, strings.Join(facts, ", "), descriptionRunes, schema.Description))
}
