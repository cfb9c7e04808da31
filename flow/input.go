package flow

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Input makes a variable, such as a flag's, part of each run. Run records what it holds.
//
// Resume and Undo put the recorded value back in it before any function is called, so a function may read it through the
// handle or directly. They refuse if it holds any other value than that, or zero. Scripts get it as the variable of this name.
func Input[T any](g *Graph, name string, variable *T) Value[T] {
	in, err := newSource[T](g, refs.Ref{Root: "params", Name: name}, nil)
	fail := func(format string, args ...any) {
		g.problems.Add(plan.Error, "invalid_param", plan.Place{}, "the input %q %s", name, fmt.Sprintf(format, args...))
	}
	switch {
	case err != nil:
		fail("could not be read by a resume: %v", err)
	case variable == nil:
		fail("is a nil pointer; give the address of a variable")
	case !environ.IsName(name):
		fail("needs a name that a variable could have: letters, digits and _")
	case slices.ContainsFunc(g.inputs, func(other *source) bool { return other.ref.Name == name }):
		fail("is added twice; keep one")
	default:
		in.variable, g.inputs = reflect.ValueOf(variable).Elem(), append(g.inputs, in)
	}
	return handle[T]{in}
}

// params returns what the inputs hold now. Those that hold zero are left out, unless all is set.
func (g *Graph) params(all bool) (map[string]string, error) {
	params := map[string]string{}
	for _, in := range g.inputs {
		text, err := in.encode(in.variable)
		if err == nil && !utf8.ValidString(text) {
			err = errors.New("it is not valid UTF-8; put it in a struct, or use []byte")
		}
		if err != nil {
			return nil, fmt.Errorf("the input %q cannot be recorded: %w", in.ref.Name, err)
		}
		if all || !in.variable.IsZero() {
			params[in.ref.Name] = text
		}
	}
	return params, nil
}

// Recall puts a run's inputs back in their variables. One that the run lacks, since it is new in this build, keeps what it holds.
func (p *program) Recall(recorded map[string]string) (map[string]string, error) {
	params, err := p.graph.params(true)
	if err != nil {
		return nil, err
	}
	values := map[*source]reflect.Value{}
	for _, in := range p.graph.inputs {
		name := in.ref.Name
		text, known := recorded[name]
		if !known {
			continue
		}
		if values[in], err = in.decode(text); err != nil {
			return nil, fmt.Errorf("the input %q: %w; put the type back, or start a new run", name, err)
		}
		if then, _ := in.encode(values[in]); then != params[name] && !in.variable.IsZero() {
			return nil, fmt.Errorf("the run was started with %s as its input %q, and it is now %s; give the same or none, or start a new run",
				then, name, params[name])
		}
		params[name] = text
	}
	for in, v := range values {
		in.variable.Set(v)
	}
	return params, nil
}
