package validate

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/dagrun/internal/argschema"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

// builtins are the names that a plan's "builtins" may list.
var builtins = []string{"read_file", "write_file", "edit_file", "list_files", "search", "http", "calculate"}

// header checks all of a plan but its tasks.
func (c *checker) header() {
	p := c.plan
	if p.Version != 0 && p.Version != plan.Version {
		c.fail("version", p.At("version"), "there is no plan format %d; write version: %d", p.Version, plan.Version)
	}
	if len(p.Tasks)+len(p.Tools)+len(p.Builtins)+len(p.MCP) == 0 && p.At().Note("").Line > 0 {
		c.fail("invalid_plan", p.At("tasks"), `the plan has no tasks; list them under "tasks"`)
	}
	c.variables(p.Env, p.Params, p.Secrets, p.At)
	c.envInputs(p.EnvInputs, p.At)
	c.cacheDefault()
	for _, name := range maputil.SortedKeys(p.Env) {
		c.sharedValue(p.Env[name], p.At("env", name), nil)
		c.unexpanded(&plan.Task{}, fields.Piece{Name: "env", Key: name}, p.Env[name], p.At)
	}
	for _, file := range p.Dotenv {
		c.inherits = true
		c.sharedValue(file, p.At("dotenv", file), nil)
		c.unexpanded(&plan.Task{}, fields.Piece{Name: "dotenv", Key: file}, file, p.At)
	}
	for _, name := range maputil.SortedKeys(p.Pools) {
		if p.Pools[name] < 1 {
			c.fail("invalid_plan", p.At("pools", name), "the pool %q must let at least 1 task run", name)
		}
	}
	for _, name := range p.Builtins {
		if !slices.Contains(builtins, name) {
			c.fail("unknown_tool", p.At("builtins", name), "there is no built-in tool %q, only %s%s", name, strings.Join(builtins, ", "), spell.Suggest(name, builtins))
		} else if _, declared := p.Tools[name]; declared {
			c.fail("invalid_plan", p.At("tools", name).Key(), "the tool %q has the name of a built-in that is turned on; rename it", name)
		}
	}
	if slices.Contains(p.Builtins, "http") && len(p.Hosts) == 0 {
		c.warn("invalid_plan", p.At("builtins", "http"), `the http tool can reach nothing until "hosts" lists a host`)
	}
	for _, name := range maputil.SortedKeys(p.Tools) {
		c.declaredTool(name, p.Tools[name])
	}
	for _, name := range maputil.SortedKeys(p.MCP) {
		c.server(name, p.MCP[name])
	}
}

func (c *checker) variables(env map[string]string, params map[string]plan.Param, secrets []string, at locator) {
	for _, name := range maputil.SortedKeys(env) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			c.fail("invalid_plan", at("env", name).Key(), "%q cannot be the name of an environment variable; write NAME: value", name)
		}
	}
	for _, name := range secrets {
		if !environ.IsName(name) {
			c.fail("invalid_plan", at("secrets", name), `"secrets" lists names of environment variables, not their values; use letters, digits and "_"`)
		}
	}
	for _, name := range maputil.SortedKeys(params) {
		param := params[name]
		if !environ.IsName(name) {
			c.fail("invalid_plan", at("params", name).Key(), `the parameter %q becomes an environment variable, so use letters, digits and "_"`, name)
		}
		if param.Default != nil {
			if err := param.Allows(name, *param.Default); err != nil {
				c.fail("invalid_plan", at("params", name, "default"), "the default of %v", err)
			}
		}
	}
}

// envInputs refuses an entry that can match no variable, since it would leave a task up to date in silence.
func (c *checker) envInputs(patterns []string, at locator) {
	for i, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.ContainsAny(pattern, "=${}, \t\n") {
			c.fail("invalid_plan", at("env_inputs", strconv.Itoa(i)),
				`each entry of "env_inputs" is the name of one variable, or a glob such as "VITE_*"; leave out "$" and any value`)
		}
	}
}

// sharedValue checks a value that belongs to no task. It may read parameters, variables and, in a tool, arguments.
func (c *checker) sharedValue(text string, at plan.Place, tool *argschema.Schema) {
	for _, ref := range refs.In(text) {
		problem := ref.Problem
		switch {
		case problem != "", ref.Root == "":
		case ref.Root == "params":
			problem = c.undeclaredParam(ref.Name)
		case ref.Root == "env":
			c.inherits = true
		case ref.Root != "args" || tool == nil:
			problem = fmt.Sprintf("%q cannot be read here; move this value to the task that needs it", ref.Root)
		case len(tool.Root.Properties) > 0 && tool.Root.Properties[ref.Name] == nil:
			problem = fmt.Sprintf(`"parameters" has no property %q%s`, ref.Name, suggest(c, ref.Name, tool.Root.Properties))
		}
		if problem != "" {
			c.fail("invalid_reference", at, "bad reference: %s", problem)
		}
	}
}

func within(p *plan.Plan, path ...string) locator {
	return func(rest ...string) plan.Place { return p.At(slices.Concat(path, rest)...) }
}

func (c *checker) command(what string, run plan.Command, at locator) {
	if run.IsZero() {
		c.fail("invalid_plan", at().Key(), `%s needs a command in "run"`, what)
	}
	if problem, code := c.scriptProblem(run.Script, ""); problem != "" {
		c.fail(code, at("run"), "run of %s %s", what, problem)
	}
	if len(run.Argv) > 0 {
		c.argv(run.Argv, at)
	}
}

func (c *checker) declaredTool(name string, tool plan.Tool) {
	at := within(c.plan, "tools", name)
	if !c.opts.AnyTool || !tool.Run.IsZero() {
		c.command(fmt.Sprintf("the tool %q", name), tool.Run, at)
	}
	c.variables(tool.Env, nil, nil, at)
	schema := c.schemaOf(name, tool)
	if schema.Err != nil {
		c.fail("invalid_plan", at("parameters"), "the parameters of the tool %q are not a JSON Schema: %v", name, schema.Err)
	}
	holder := plan.Task{Run: tool.Run, Env: tool.Env, Dir: tool.Dir}
	fields.EachText(&holder, func(field fields.Piece, text string) {
		if field.Kind == fields.Value {
			c.sharedValue(text, at(field.Name, field.Key), schema)
			c.unexpanded(&holder, field, text, at)
		}
	})
}

func (c *checker) server(name string, server plan.Server) {
	at := within(c.plan, "mcp", name)
	c.command(fmt.Sprintf("the MCP server %q", name), server.Run, at)
	holder := plan.Task{Run: server.Run, Env: server.Env}
	fields.EachRef(&holder, func(field fields.Piece, _ refs.Ref) {
		c.fail("invalid_reference", at(field.Name, field.Key), "an MCP server cannot use references; it gets the parameters as environment variables")
	})
}
