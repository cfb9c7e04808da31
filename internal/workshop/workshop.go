// Package workshop is what a run lends a model to work with. It lets the code that runs tasks do without the model's client.
package workshop

import (
	"context"
	"errors"
	"time"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Workshop is a model's way into a project: for a repair, a disposable copy. Every field is optional.
type Workshop struct {
	// Log takes the place of the incident's Tail.
	Log      string
	Evidence []Evidence
	// Tools work through Call.
	Tools map[string]plan.Tool
	Call  func(ctx context.Context, tool string, args plan.Args) (string, error)
	// Try completes a proposal with what has changed in the copy, and verifies it. Its problems go back to the model.
	Try func(context.Context, *plan.Patch) (problems []string)
}

// Evidence is one thing that is known of a failure.
type Evidence struct{ Title, Text string }

// ErrStop halts the run when the error of a tool call or a step wraps it. A call's other errors go back to the model.
var ErrStop = errors.New("the step was stopped")

// Announce makes a tool call as a pair of events. task is empty for the planner's calls.
func Announce(emit func(scheduler.Event), task, tool string, args plan.Args, call func() error) error {
	emit(scheduler.Event{Type: scheduler.ToolStarted, Task: task, Tool: tool, Args: args})
	began := time.Now()
	err := call()
	finished := scheduler.Event{Type: scheduler.ToolFinished, Task: task, Tool: tool, Duration: plan.Duration(time.Since(began))}
	if err != nil {
		finished.Error = err.Error()
	}
	emit(finished)
	return err
}
