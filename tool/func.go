package tool

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/plan"
)

// Func is a tool written in Go. It may be called from several goroutines at once, and should return when its context ends.
type Func struct {
	name string
	spec plan.Tool
	call func(context.Context, plan.Args) (string, error)
	err  error // reported by Open
}

// New makes a tool whose arguments are the fields of the struct T, named as encoding/json names them.
// A field is required unless it is tagged omitempty or omitzero, and its "jsonschema" tag describes it.
func New[T any](name, description string, fn func(context.Context, T) (string, error)) Func {
	f := NewRaw(name, plan.Tool{Description: description}, func(ctx context.Context, args plan.Args) (string, error) {
		var typed T
		text, err := json.Marshal(args)
		if err == nil {
			err = jsonv1.Unmarshal(text, &typed) // the rules that the schema was derived by
		}
		if err != nil {
			return "", fmt.Errorf("the arguments do not fit: %w", err)
		}
		return fn(ctx, typed)
	})
	schema, err := jsonschema.For[T](nil)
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

// NewRaw makes a tool from the Description, Parameters, Returns, Timeout and ReadOnly of spec.
func NewRaw(name string, spec plan.Tool, fn func(context.Context, plan.Args) (string, error)) Func {
	return Func{name: name, spec: spec, call: fn}
}

// ReadOnly returns f marked as having no side effects, so that it may start while a plan is still being written.
func (f Func) ReadOnly() Func {
	f.spec.ReadOnly = true
	return f
}

func (f Func) run(ctx context.Context, call Call) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			_, _ = call.Stderr.Write(debug.Stack())
			err = fmt.Errorf("tool %s panicked: %v", f.name, panicked)
		}
	}()
	result, err := f.call(ctx, call.Args)
	return deliver(call.Stdout, result, err)
}

// deliver writes a result even beside an error, which it may explain.
func deliver(to io.Writer, result string, err error) error {
	if result != "" {
		if _, writeErr := io.WriteString(to, result); err == nil {
			return writeErr
		}
	}
	return err
}
