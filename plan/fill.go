package plan

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// filler replaces references in values, and keeps the first error in *failure.
func filler(values Values, failure *error) *rewriter {
	return &rewriter{edit: func(field Field, text string) string {
		if field.Kind != Value {
			return text
		}
		filled, err := Fill(text, values)
		if *failure == nil {
			*failure = err
		}
		return filled
	}}
}

// Fill returns a copy of a flat task with its references replaced, and its Dir relative to the plan's folder.
func (t *Task) Fill(values Values) (*Task, error) {
	var err error
	filled := *t
	filled.Matrix = nil
	filler(values, &err).task(&filled)
	origin := filled.From()
	if origin.Home != "" && !filepath.IsAbs(filled.Dir) {
		filled.Dir = filepath.Join(origin.Home, filled.Dir)
	}
	for _, given := range origin.Given {
		if err == nil {
			err = Param{Enum: given.Enum}.Allows(given.Name, given.Value)
		}
	}
	return &filled, err
}

// Fill returns a copy of the tool with its "args" references replaced.
func (t Tool) Fill(args Args) (Tool, error) {
	var err error
	t = filler(func(ref Ref) (string, error) {
		if ref.Root != "args" {
			return "", fmt.Errorf("a tool cannot read %s here", ref.Root)
		}
		if _, given := args[ref.Name]; !given {
			return "", fmt.Errorf("the argument %q was not given, and its schema has no default", ref.Name)
		}
		if text, ok := args[ref.Name].(string); ok {
			return text, nil
		}
		return jsonField(Args{ref.Name: args[ref.Name]}.String(), ref.Name)
	}, &err).tool(t)
	return t, err
}

// WithParams returns a copy of the tool in which parameters are put in as quoted strings, so that Fill does not scan them.
func (t Tool) WithParams(params map[string]string) Tool {
	r := rewriter{edit: func(field Field, text string) string {
		return substituteParams(field, text, func(name string) (string, bool) {
			value, ok := params[name]
			return Ref{Name: value}.String(), ok
		})
	}}
	return r.tool(t)
}

func substituteParams(field Field, text string, lookup func(name string) (string, bool)) string {
	if field.Kind != Value {
		return text
	}
	return replaceRefs(text, func(ref Ref, written string) string {
		if value, ok := lookup(ref.Name); ok && ref.Root == "params" && len(ref.Path) == 0 {
			return value
		}
		return written
	})
}

// Param returns the value of a parameter for a task: the one given, else the default of its nearest declaration.
func (p *Plan) Param(t *Task, name string, given map[string]string) (value string, known bool) {
	if value, ok := given[name]; ok {
		return value, true
	}
	param, own := t.Params[name]
	if !own {
		param = p.Params[name]
	}
	return *cmp.Or(param.Default, new("")), param.Default != nil
}

// Allows reports whether value is one that the parameter may have.
func (p Param) Allows(name, value string) error {
	if len(p.Enum) == 0 || slices.Contains(p.Enum, value) {
		return nil
	}
	return fmt.Errorf("parameter %s is %q, but must be one of %s", name, value, strings.Join(p.Enum, ", "))
}

// IsEnvName reports whether a shell can read a variable of this name.
func IsEnvName(name string) bool {
	for i, c := range []byte(name) {
		if letter := c|0x20 >= 'a' && c|0x20 <= 'z'; !letter && c != '_' && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}
