package dagrun

import "example.com/dagrun/internal/engine"

// UsageError says that nothing ran, because of how a function was called. Its Err is the cause.
// A bad plan gives a plan.Diagnostics instead.
type UsageError = engine.UsageError

// ApprovalError says that a model's plan did not run, because it needs a person's yes and got none.
// It has the Plan, the Reasons why it needs one, and whether a person Declined.
type ApprovalError = engine.ApprovalError

// ErrNothingToDo is returned, with no Result, by a [Resume] of a run that has completed, and by an [Undo] with nothing left to take back.
var ErrNothingToDo = engine.ErrNothingToDo
