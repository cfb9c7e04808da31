package flow

import (
	"errors"
	"fmt"
	"reflect"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/value"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Handle is a [Value] of any type.
type Handle interface{ source() *source }

// Value stands for a T that is known during a run: the result of a [Step] or a [Map], or an [Input].
type Value[T any] interface {
	Handle
	// Get returns the value from the result of a Run or a Resume, or says why it has none.
	Get(*Result) (T, error)
}

// source is a Value, less its type.
type source struct {
	graph *Graph
	// ref is how a plan reads it.
	ref  refs.Ref
	typ  reflect.Type
	form *value.Form
	// One of these is set: the task that gives it, the task whose item it is, or the variable of an input.
	node, itemOf *node
	variable     reflect.Value
}

func newSource[T any](g *Graph, ref refs.Ref, n *node) (s *source, err error) {
	s = &source{graph: g, ref: ref, typ: reflect.TypeFor[T](), node: n}
	s.form, err = value.FormOf(s.typ)
	return s, err
}

// encode returns a value as it is stored. A string stays as it is, so that a script can read it.
func (s *source) encode(v reflect.Value) (string, error) {
	if s.form.IsText() {
		return v.String(), nil
	}
	return s.form.Encode(v)
}

func (s *source) decode(text string) (reflect.Value, error) {
	v := reflect.New(s.typ).Elem()
	if s.form.IsText() {
		v.SetString(text)
		return v, nil
	}
	return v, s.form.Decode(text, v)
}

// fits is decode for a value that an earlier build stored, as text or else as JSON.
func (s *source) fits(text string, wasText bool) (reflect.Value, error) {
	if wasText != s.form.IsText() {
		return reflect.Value{}, fmt.Errorf("the stored value does not fit the type %s: only one of them is a string", s.typ)
	}
	return s.decode(text)
}

// handle is a Value that is no Step.
type handle[T any] struct{ of *source }

func (h handle[T]) source() *source { return h.of }

func (h handle[T]) Get(result *Result) (value T, err error) {
	v, err := h.of.get(result)
	if err != nil {
		return value, err
	}
	return v.Interface().(T), nil
}

func (s *source) get(result *Result) (none reflect.Value, err error) {
	switch {
	case result == nil || s == nil:
		return none, errors.New("there is no value, since nothing ran")
	case s.variable.IsValid():
		return s.variable, nil
	case s.node == nil, s.node.items != nil && s == s.node.result:
		return none, errors.New("each item has its own value; get them all from what Map returned")
	case result.Plan == nil || result.Plan.Extra[engine.ProgramMark] == nil:
		return none, errors.New("there is no value, since this is not the result of a Run or a Resume")
	}
	switch task := result.Task(s.node.id); {
	case task.Status == "":
		return none, fmt.Errorf("task %q has no value, since it was not in the run", task.ID)
	case task.Status != plan.Completed && task.Status != plan.Replaced:
		return none, fmt.Errorf("task %q has no value: its status is %s", task.ID, task.Status)
	case task.Withheld != "":
		return none, fmt.Errorf("task %q has no value: %s", task.ID, whyWithheld[task.Withheld])
	default:
		return s.decode(task.Output)
	}
}

var whyWithheld = map[scheduler.Withheld]string{
	scheduler.WithheldSecret: "it held a secret, and was not stored for the resume",
	scheduler.WithheldSize:   fmt.Sprintf("it was larger than %d MiB", plan.MaxOutputBytes>>20),
	scheduler.WithheldNone:   "it, or a part of it, did not run",
}
