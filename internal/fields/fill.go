package fields

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"

	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// filler replaces references in values, and keeps the first error in *failure.
func filler(values refs.Values, failure *error) *rewriter {
	return everyValue(func(text string) string {
		filled, err := refs.Fill(text, values)
		*failure = cmp.Or(*failure, err)
		return filled
	})
}

// Fill returns a copy of a flat task with its references replaced, and its Dir relative to the plan's folder.
func Fill(t *plan.Task, values refs.Values) (*plan.Task, error) {
	var err error
	bare := *t
	bare.Matrix = nil
	filled := filler(values, &err).task(&bare)
	for _, given := range filled.From().Given {
		err = cmp.Or(err, plan.Param{Enum: given.Enum}.Allows(given.Name, given.Value))
	}
	return Placed(filled), err
}

// Placed returns t with its Dir relative to the root plan's folder, and no longer to that of the plan that it was included from.
func Placed(t *plan.Task) *plan.Task {
	home := t.From().Home
	if home == "" || filepath.IsAbs(t.Dir) {
		return t
	}
	placed := t.With(func(o *plan.Origin) { o.Home = "" })
	placed.Dir = filepath.Join(home, t.Dir)
	return placed
}

// FillMatrix returns a copy of m with its references replaced.
func FillMatrix(m *plan.Matrix, values refs.Values) (_ *plan.Matrix, err error) {
	m = filler(values, &err).matrix(m)
	return m, err
}

// FillTool returns a copy of a tool with its "args" references replaced.
func FillTool(t plan.Tool, args plan.Args) (_ plan.Tool, err error) {
	t = filler(func(ref refs.Ref) (string, error) {
		if ref.Root == "env" {
			return "", fmt.Errorf("the variable %s is not set", ref.Name)
		}
		if ref.Root != "args" {
			return "", fmt.Errorf("a tool cannot read %s here", ref.Root)
		}
		if _, given := args[ref.Name]; !given {
			return "", fmt.Errorf("the argument %q was not given, and its schema has no default", ref.Name)
		}
		if text, ok := args[ref.Name].(string); ok {
			return text, nil
		}
		return refs.JSONField(plan.Args{ref.Name: args[ref.Name]}.String(), ref.Name)
	}, &err).tool(t)
	return t, err
}

// ToolsWithParams returns tools with the parameters put in as quoted strings, so that FillTool does not scan them.
func ToolsWithParams(tools map[string]plan.Tool, params map[string]string) map[string]plan.Tool {
	quoted, tools := Params{}, maps.Clone(tools)
	for name, value := range params {
		quoted[name] = refs.Ref{Name: value}.String()
	}
	for name, spec := range tools {
		tools[name] = quoted.InTool(spec)
	}
	return tools
}

// ToolWithVariables returns a tool with the inherited variables that are set put in, as ToolsWithParams puts parameters.
func ToolWithVariables(t plan.Tool, lookup func(name string) (string, bool)) plan.Tool {
	return everyValue(func(text string) string {
		return refs.Replace(text, func(ref refs.Ref, written string) string {
			if value, set := lookup(ref.Name); set && ref.Root == "env" {
				return refs.Ref{Name: value}.String()
			}
			return written
		})
	}).tool(t)
}

// Params are texts to put in place of references to parameters. They may hold references themselves.
type Params map[string]string

func (p Params) rewriter() *rewriter {
	return everyValue(func(text string) string {
		return refs.Replace(text, func(ref refs.Ref, written string) string {
			if value, ok := p[ref.Name]; ok && ref.Root == "params" && len(ref.Path) == 0 {
				return value
			}
			return written
		})
	})
}

// InTask returns t with the parameters put in.
func (p Params) InTask(t *plan.Task) *plan.Task { return p.rewriter().task(t) }

// InTool returns t with the parameters put in.
func (p Params) InTool(t plan.Tool) plan.Tool { return p.rewriter().tool(t) }

// FillExcept is Fill for a task that is to be filled in again later. A reference stays if skip accepts it or it has no value.
func FillExcept(t *plan.Task, values refs.Values, skip func(refs.Ref) bool) *plan.Task {
	bare := *t
	bare.Matrix = nil
	return Placed(everyValue(func(text string) string { return refs.FillExcept(text, values, skip) }).task(&bare))
}
