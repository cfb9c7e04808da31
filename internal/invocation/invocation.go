// Package invocation carries, in a context, what the runner knows of a call to the Go function that it calls.
package invocation

import (
	"context"
	"errors"
	"io"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// Program is the name of the tool through which a plan calls the functions of the program that built it.
// That tool checks its own arguments. Its result is a value for other tasks, and is neither shown nor logged.
const Program = "(go)"

// ErrValueLost says that a function did its work, and that its value could not be recorded.
var ErrValueLost = errors.New("its function succeeded, but its value is lost")

// Invocation is one call of a tool.
type Invocation struct {
	// Task is the one that the call is for, filled in.
	Task    *plan.Task
	RunID   string
	Attempt int
	Request record.Request
	// TakesBack is the execution that an undo or a cleanup is for.
	TakesBack *record.Execution
	// Log takes text for the task's log, from one goroutine at a time, until the call returns.
	Log io.Writer
	// Save adds to what the task's undo gets as its output after a crash.
	Save func(text string)
	// Masker is the run's.
	Masker interface {
		Add(name, value string)
		Contains(text string) bool
	}
}

type key struct{}

// With returns a context that carries an invocation.
func With(ctx context.Context, in *Invocation) context.Context {
	return context.WithValue(ctx, key{}, in)
}

// From returns the invocation that a context carries, or nil.
func From(ctx context.Context) *Invocation {
	in, _ := ctx.Value(key{}).(*Invocation)
	return in
}
