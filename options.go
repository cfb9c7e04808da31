// Package dagrun runs plans as the dagrun command does: with processes and tools, a journal
// to resume from, masking of secrets, and, only when asked, a model that plans and repairs.
//
// For a graph of Go functions alone, package scheduler is smaller.
package dagrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"example.com/dagrun/decompose"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// Options are the settings of every function here. The zero value runs a plan as a bare "dagrun exec" does, but prints nothing.
type Options struct {
	// Targets are the tasks to run, with what they need: left to right, or together if Parallel.
	Targets  []string
	Parallel bool
	Params   map[string]string
	// Args reach the targets' scripts as "$@".
	Args []string
	// Concurrency is how many tasks may run at once. Default: the CPU count, at least 4.
	Concurrency int
	Schedule    scheduler.Schedule
	OnFailure   scheduler.FailureMode
	// Timeout limits the whole run. Grace is the time that a stopped process has before it is killed.
	Timeout, Grace time.Duration
	// DryRun changes nothing, and fills Result.Forecast. Force ignores "up to date".
	DryRun, Force, UndoOnFailure bool

	// Dir is where a goal is pursued, and where Resume and Undo look for the state folder. Default: the current folder.
	Dir string
	// StateDir holds journals, logs and history. Default: $DAGRUN_STATE_DIR, or .dagrun in the plan's folder.
	StateDir string
	// Environ is the environment that tasks start from. Default: this process's.
	Environ []string

	// Tools are Go functions that tasks and the model may call. Toolbox adds those of another plan.
	Tools   []tool.Func
	Toolbox *plan.Plan
	// Do, if set, does the tasks that have only a description.
	Do scheduler.Func

	// Replan lets a model repair failures, Agent do steps, and Monitor judge results. Run turns on the first two.
	Replan, Agent, Monitor bool
	// MaxReplans defaults to 3, and a negative one allows none. ReplanThreshold defaults to 0.7.
	MaxReplans      int
	ReplanThreshold *float64
	// AllowShell runs a model's scripts without asking.
	AllowShell bool
	// Model names the server and the budgets. With neither BaseURL nor APIKey, those come from the environment.
	Model    llm.Config
	Planning decompose.Settings
	// Prompts replace the instructions of a role.
	Prompts map[llm.Role]string
	// NoAnswer skips Run's closing answer, NoCache plans afresh, and NoLearn ignores what history knows.
	NoAnswer, NoCache, NoLearn bool

	// Reload makes Resume take the edits to the plan file. Rerun names tasks to do again, though
	// they are "once" or have completed, and Skip names unfinished ones, or steps of an Undo, to go on without.
	Reload      bool
	Rerun, Skip []string

	// OnEvent is called for each event, masked, one at a time. The run waits for it.
	OnEvent func(scheduler.Event)
	// Yes answers every "confirm", and YesTo those of the named tasks. Confirm is asked the rest; nil means no.
	Yes     bool
	YesTo   []string
	Confirm func(context.Context, scheduler.Question) (bool, error)
	// Approve is asked when a model needs a person's yes. Nil means that the run is unattended.
	Approve func(context.Context, scheduler.Question) (bool, error)
	// Terminal is called before an "interactive" task starts, and giveBack when it has ended.
	Terminal func(context.Context) (giveBack func(), err error)
	// TerminalOutput is the stdout of an "interactive" task. Default: this process's.
	TerminalOutput *os.File
	// Kill, when closed, kills every process at once and lets no more start.
	Kill   <-chan struct{}
	Logger *slog.Logger
}

// Config returns the part of the options that the scheduler decides by.
func (o *Options) Config() scheduler.Config {
	return scheduler.Config{
		Concurrency: o.Concurrency, Schedule: o.Schedule, OnFailure: o.OnFailure,
		Targets: o.Targets, Parallel: o.Parallel, Params: o.Params, Args: o.Args,
		Replan: o.Replan, Agent: o.Agent, Monitor: o.Monitor, MaxReplans: o.MaxReplans,
		Threshold:  *cmp.Or(o.ReplanThreshold, new(scheduler.DefaultThreshold)),
		AllowShell: o.AllowShell, Attended: o.Approve != nil, UndoOnFailure: o.UndoOnFailure, Rehearsal: o.DryRun,
	}
}

// Result is how a run ended.
type Result struct {
	*scheduler.Result
	// RunID is for Resume and Undo.
	RunID string
	// Plan is the flat plan that the run started with.
	Plan   *plan.Plan
	Answer string
	Usage  scheduler.Usage
	// Forecast is what a dry run found.
	Forecast []Forecast
}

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
