package validate

import (
	"maps"
	"slices"
	"strings"

	"example.com/dagrun/internal/argschema"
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
	if s.Err != nil {
		return
	}
	args := maps.Clone(t.Args)
	maps.DeleteFunc(args, func(key string, value any) bool {
		return value == nil && !argschema.Allows(s.Root.Properties[key], "null")
	})
	for _, problem := range s.Problems(args, func(value any) bool { return strings.Contains(plan.Args{"": value}.String(), "${{") }) {
		at := t.At("args", problem.Key)
		if t.Args == nil {
			at = t.At("tool")
		}
		c.fail("invalid_args", at, "task %q calls %s, but %s", t.ID, t.Tool, problem.Message)
	}
}

func (c *checker) unlistedTool(t *plan.Task) {
	names := slices.Concat(maputil.SortedKeys(c.plan.Tools), maputil.SortedKeys(c.opts.Tools), c.plan.Builtins)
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
