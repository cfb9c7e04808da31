package engine

import (
	"errors"
	"fmt"

	"example.com/dagrun/plan"
)

// UsageError says that nothing ran, because of how a function was called. A bad plan gives a plan.Diagnostics.
type UsageError struct{ Err error }

func (e *UsageError) Error() string { return e.Err.Error() }

func (e *UsageError) Unwrap() error { return e.Err }

func usage(format string, args ...any) error { return &UsageError{fmt.Errorf(format, args...)} }

// ApprovalError says that a model's plan did not run, because it needs a person's yes and got none.
type ApprovalError struct {
	Plan    *plan.Plan
	Reasons []string
	// Declined says that a person was asked.
	Declined bool
}

func (e *ApprovalError) Error() string {
	if e.Declined {
		return "the plan was declined, so nothing ran"
	}
	return "the model's plan needs a yes, and there is no terminal to ask at, so nothing ran: " + e.Reasons[0]
}

// ErrNothingToDo is returned, with no Result, by a Resume of a run that has completed, and by an Undo with nothing left to take back.
var ErrNothingToDo = errors.New("nothing to do")
