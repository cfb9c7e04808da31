package validate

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

	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

// argSchema is a tool's schema, compiled so that each argument can be judged alone.
type argSchema struct {
	root       *jsonschema.Schema
	whole, one *jsonschema.Resolved
	err        error
}

func compile(raw jsontext.Value) *argSchema {
	s := &argSchema{root: &jsonschema.Schema{}}
	if len(raw) > 0 {
		s.err = s.root.UnmarshalJSON(raw)
	}
	if s.err == nil {
		s.whole, s.err = s.root.Resolve(nil)
	}
	if s.err == nil {
		r := s.root.CloneSchemas()
		s.one, s.err = (&jsonschema.Schema{Schema: r.Schema, ID: r.ID, Defs: r.Defs, Definitions: r.Definitions, Properties: r.Properties}).Resolve(nil)
	}
	return s
}

func (s *argSchema) properties() map[string]*jsonschema.Schema { return s.root.Properties }

func (c *checker) schemaOf(name string, tool plan.Tool) *argSchema {
	if c.schemas[name] == nil {
		c.schemas[name] = compile(tool.Parameters)
	}
	return c.schemas[name]
}

type argProblem struct{ key, message string }

// problems judges args. Those that hold a reference are known only in the run, and are judged then.
func (s *argSchema) problems(args plan.Args, pending func(value any) bool) []argProblem {
	var found []argProblem
	for _, key := range s.root.Required {
		if _, given := args[key]; !given && (s.properties()[key] == nil || s.properties()[key].Default == nil) {
			found = append(found, argProblem{"", fmt.Sprintf("the argument %q is required", key)})
		}
	}
	closed := s.root.AdditionalProperties != nil && s.root.AdditionalProperties.Not != nil && s.root.PatternProperties == nil
	complete := true
	for _, key := range keys(args) {
		switch {
		case s.properties()[key] == nil && closed:
			found = append(found, argProblem{key, fmt.Sprintf("there is no argument %q, only %s", key, cmp.Or(strings.Join(keys(s.properties()), ", "), "none"))})
		case pending(args[key]):
			complete = false
		default:
			if err := s.one.Validate(instance(plan.Args{key: args[key]})); err != nil {
				found = append(found, argProblem{key, fmt.Sprintf("the argument %q does not fit: %v", key, innermost(err))})
			}
		}
	}
	if found == nil && complete {
		if err := s.whole.Validate(instance(s.withDefaults(args))); err != nil {
			found = append(found, argProblem{"", innermost(err).Error()})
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

func (s *argSchema) withDefaults(args plan.Args) plan.Args {
	out := plan.Args{}
	for key, property := range s.properties() {
		if value, err := plan.ParseValue(string(property.Default)); err == nil && value != nil {
			out[key] = value
		}
	}
	maps.Copy(out, args)
	return out
}

// Args readies a tool's arguments for a call. It adds the schema's defaults, reads text as JSON
// where the schema wants another type (a reference always gives text), and checks the result.
func Args(schema jsontext.Value, args plan.Args) (plan.Args, error) {
	s := compile(schema)
	if s.err != nil {
		return nil, fmt.Errorf("the tool's parameters are not a JSON Schema: %w", s.err)
	}
	args = s.withDefaults(convert(s.root, map[string]any(args)).(map[string]any))
	var messages []string
	for _, problem := range s.problems(args, func(any) bool { return false }) {
		messages = append(messages, problem.message)
	}
	if messages != nil {
		return nil, errors.New(strings.Join(messages, "; "))
	}
	return args, nil
}

func allows(s *jsonschema.Schema, kind string) bool {
	return s == nil || s.Type == "" && s.Types == nil || s.Type == kind || slices.Contains(s.Types, kind)
}

func convert(s *jsonschema.Schema, value any) any {
	if s == nil {
		return value
	}
	switch value := value.(type) {
	case string:
		if parsed, err := plan.ParseValue(value); err == nil && !allows(s, "string") {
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
			if item != nil || allows(s.Properties[key], "null") {
				object[key] = convert(s.Properties[key], item)
			}
		}
		return object
	}
	return value
}

func (c *checker) call(t *plan.Task) {
	tool, known := c.plan.Tools[t.Tool]
	if !known {
		tool, known = c.opts.Tools[t.Tool]
	}
	if !known {
		c.unlistedTool(t)
		return
	}
	s := c.schemaOf(t.Tool, tool)
	if s.err != nil {
		return
	}
	args := maps.Clone(t.Args)
	maps.DeleteFunc(args, func(key string, value any) bool { return value == nil && !allows(s.properties()[key], "null") })
	for _, problem := range s.problems(args, func(value any) bool { return strings.Contains(plan.Args{"": value}.String(), "${{") }) {
		at := t.At("args", problem.key)
		if t.Args == nil {
			at = t.At("tool")
		}
		c.fail("invalid_args", at, "task %q calls %s, but %s", t.ID, t.Tool, problem.message)
	}
}

func (c *checker) unlistedTool(t *plan.Task) {
	names := slices.Concat(keys(c.plan.Tools), keys(c.opts.Tools), c.plan.Builtins)
	server, _, _ := strings.Cut(t.Tool, ".")
	_, declared := c.plan.MCP[server]
	started := slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, server+".") })
	if c.opts.AnyTool || slices.Contains(names, t.Tool) || declared && !started && server != t.Tool {
		return
	}
	slices.Sort(names)
	hint := "; the tools are " + strings.Join(slices.Compact(names), ", ") + spell.Suggest(t.Tool, names)
	if slices.Contains(builtins, t.Tool) && !t.From().Model {
		hint = `; turn it on in "builtins"`
	} else if len(names) == 0 {
		hint = "; no tools are declared"
	}
	c.fail("unknown_tool", t.At("tool"), "task %q calls the unknown tool %q%s", t.ID, t.Tool, hint)
}
