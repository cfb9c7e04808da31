// Package tool turns Go functions into tools that tasks and models can call.
package tool

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
)

// Func is a tool written in Go. It may be called from several goroutines at once, and should return when its context ends.
type Func struct {
	name string
	spec plan.Tool
	call func(context.Context, plan.Args) (string, error)
	err  error // reported by Describe
}

// New makes a tool whose arguments are the fields of the struct T, named as encoding/json names them.
// A field is required unless it is tagged omitempty or omitzero, and its "jsonschema" tag describes it.
// In a field of type any, a number is a float64, unless that would change it: then it is an int64 or a plan.Number.
func New[T any](name, description string, fn func(context.Context, T) (string, error)) Func {
	f := NewRaw(name, plan.Tool{Description: description}, func(ctx context.Context, args plan.Args) (string, error) {
		var typed T
		text, err := json.Marshal(args)
		if err == nil {
			err = json.Unmarshal(text, &typed, jsonv1.DefaultOptionsV1(), exactNumbers) // v1 has the rules that the schema was derived by
		}
		if err != nil {
			return "", fmt.Errorf("the arguments do not fit: %w", err)
		}
		return fn(ctx, typed)
	})
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{
		TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[plan.Number](): {Type: "number"}},
	})
	switch {
	case err != nil:
		f.err = err
	case schema.Type != "object":
		f.err = fmt.Errorf("its arguments are a %T; use a struct", *new(T))
	default:
		f.spec.Parameters, f.err = json.Marshal(schema)
	}
	return f
}

// maxExactFloat is where float64 begins to skip whole numbers.
const maxExactFloat = 1 << 53

var exactNumbers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, target *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	*target, err = plan.ParseValue(string(text))
	if whole, ok := (*target).(int64); ok && -maxExactFloat <= whole && whole <= maxExactFloat {
		*target = float64(whole)
	}
	return err
}))

// NewRaw makes a tool from the Description, Parameters, Returns, Timeout and ReadOnly of spec.
func NewRaw(name string, spec plan.Tool, fn func(context.Context, plan.Args) (string, error)) Func {
	return Func{name: name, spec: spec, call: fn}
}

// ReadOnly returns f marked as having no side effects, so that it may start while a plan is still being written.
func (f Func) ReadOnly() Func {
	f.spec.ReadOnly = true
	return f
}

// Describe returns the tool's name and description. The error says why it cannot be used.
func (f Func) Describe() (name string, spec plan.Tool, err error) {
	switch {
	case f.name == "" || f.call == nil:
		err = errors.New("a Go tool has no name or no function; make it with tool.New")
	case f.err != nil:
		err = fmt.Errorf("cannot derive a schema for Go tool %q: %w", f.name, f.err)
	}
	return f.name, f.spec, err
}

// Call calls the function. It does not check args against the schema.
func (f Func) Call(ctx context.Context, args plan.Args) (string, error) { return f.call(ctx, args) }

// ExitError says how a command failed. Its Code is the exit status, or 128 plus the number of its Signal.
type ExitError = proc.ExitError
