package validate

import (
	"strings"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

// hook checks a call that stands in the place of the script of a task's field.
func (c *checker) hook(t *plan.Task, key string, call *plan.Call) {
	_, declared := c.plan.Tools[call.Tool]
	server, _, _ := strings.Cut(call.Tool, ".")
	_, served := c.plan.MCP[server]
	_, repeated := call.Args[call.OutputAs]
	switch {
	case call.Tool == "":
		c.invalid(t, key, `needs a script or a "tool" in its %s`, key)
	case t.From().Model: // the rules for a model's calls look at actions alone
		c.invalid(t, key, "names a tool in its %s, which only a person's task may do; write a script", key)
	case declared || served: // those take the caller's environment, and an undo must have the one that the task had
		c.invalid(t, key, "names %s in its %s, which can call only a Go or built-in tool; write a script", call.Tool, key)
	case call.OutputAs != "" && key == "when":
		c.invalid(t, key, `has "output_as" in its when, which is asked before there is an output; remove it`)
	case call.OutputAs != "" && repeated:
		c.invalid(t, key, `has the argument %q in both "args" and "output_as" of its %s; keep one`, call.OutputAs, key)
	default:
		args := call.Args
		if call.OutputAs != "" {
			args = maputil.Overlay(args, plan.Args{call.OutputAs: "${{ }}"}) // like a reference, it is known only in the run
		}
		c.call(t, call.Tool, args, func(path ...string) plan.Place { return t.At(append([]string{key}, path...)...) })
	}
}
