package validate

import (
	"maps"
	"slices"
	"strings"

	"example.com/dagrun/internal/argschema"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

func (c *checker) schemaOf(name string, tool plan.Tool) *argschema.Schema {
	if c.schemas[name] == nil {
		c.schemas[name] = argschema.Compile(tool.Parameters)
	}
	return c.schemas[name]
}

// call checks a task's use of a tool. at finds the "tool" and "args" of that.
func (c *checker) call(t *plan.Task, name string, given plan.Args, at locator) {
	tool, known := c.plan.Tools[name]
	if !known {
		tool, known = c.opts.Tools[name]
	}
	if !known {
		c.unlistedTool(t, name, at("tool"))
		return
	}
	if name == invocation.Program {
		if t.From().Model {
			c.invalid(t, "tool", "calls a function of the program, which only the program's own tasks may do")
		}
		return
	}
	s := c.schemaOf(name, tool)
	if s.Err != nil {
		return
	}
	args := maps.Clone(given)
	maps.DeleteFunc(args, func(key string, value any) bool {
		return value == nil && !argschema.Allows(s.Root.Properties[key], "null")
	})
	for _, problem := range s.Problems(args, func(value any) bool { return strings.Contains(plan.Args{"": value}.String(), "${{") }) {
		place := at("args", problem.Key)
		if given == nil {
			place = at("tool")
		}
		c.fail("invalid_args", place, "task %q calls %s, but %s", t.ID, name, problem.Message)
	}
}

func (c *checker) unlistedTool(t *plan.Task, name string, at plan.Place) {
	names := slices.Concat(maputil.SortedKeys(c.plan.Tools), maputil.SortedKeys(c.opts.Tools), c.plan.Builtins)
	server, _, _ := strings.Cut(name, ".")
	_, declared := c.plan.MCP[server]
	started := slices.ContainsFunc(names, func(known string) bool { return strings.HasPrefix(known, server+".") })
	if c.opts.AnyTool || slices.Contains(names, name) || declared && !started && server != name {
		return
	}
	slices.Sort(names)
	hint := "; the tools are " + strings.Join(slices.Compact(names), ", ") + spell.Suggest(name, names)
	if slices.Contains(builtins, name) && !t.From().Model {
		hint = `; turn it on in "builtins"`
	} else if len(names) == 0 {
		hint = "; no tools are declared"
	}
	c.fail("unknown_tool", at, "task %q calls the unknown tool %q%s", t.ID, name, hint)
}
