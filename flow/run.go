package flow

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"example.com/dagrun/internal/console"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/report"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// Options are the settings of a run, a resume or an undo. The zero value prints nothing, and answers no to every question.
// One that chooses work which a method does not do, such as Keep for Run, is an error.
type Options struct {
	// Live shows the run as the dagrun command does, asks its questions at the terminal, and stops it on Ctrl-C.
	// It prints a dry run too. The error for a failure that it has shown wraps the cause, and does not repeat its text.
	Live bool
	// OnEvent is called for each event, masked, one at a time. The run waits for it.
	OnEvent func(scheduler.Event)
	// Yes answers each task's Confirm, and the question before an undo. Confirm is asked the rest.
	Yes     bool
	Confirm func(context.Context, scheduler.Question) (bool, error)

	// Dir is where scripts run and globs start. Default: the current folder.
	// StateDir holds journals, logs and history. Default: $DAGRUN_STATE_DIR, or .dagrun in Dir.
	Dir, StateDir string
	// Targets are the ids of the tasks that Run does, with what they need. Default: every task.
	Targets []string
	// Concurrency is how many tasks may run at once. Default: the CPU count, at least 4.
	Concurrency int
	OnFailure   scheduler.FailureMode
	// Timeout limits the whole run.
	Timeout time.Duration
	// DryRun calls no function, and fills Result.Forecast. Force ignores "up to date". UndoOnFailure takes a failed run back at once.
	DryRun, Force, UndoOnFailure bool

	// Redo has Resume repeat the completed tasks that may no longer hold, as after a rebuild. Keep has it go on without.
	// With neither, it asks Confirm.
	Redo, Keep bool
	// Rerun names tasks to do again, though they have completed or are Once. Skip names unfinished tasks, or steps
	// of an Undo, to go on without. SkipCleanup names tasks whose overdue cleanups Resume is to take as done.
	Rerun, Skip, SkipCleanup []string
	// DespiteNewer lets Resume or Undo go on though a newer run of the graph has since done the same tasks.
	DespiteNewer bool

	// Repair, if set, is asked what to do about a task that has failed for good. It may mend the cause itself, and return a patch
	// with plan.DecideRetry; or nil, to give up. Its patches are held to the rules for a model's.
	Repair func(context.Context, *scheduler.Incident) (*plan.Patch, error)
	// Model, from package flow/model, has a model propose repairs instead.
	Model engine.Extension
}

// Result is how a run ended. It has the RunID, and the Status, Failures, Task and Tasks of a [scheduler.Result];
// after a dry run, the Forecast.
type Result = engine.Result

// ErrNothingToDo is returned, with no Result, by a Resume of a run that has completed, and by an Undo with nothing left to take back.
var ErrNothingToDo = engine.ErrNothingToDo

// Run checks the whole graph, and runs it. The error is nil only if the run succeeded.
//
// If nothing ran, the Result is nil, and for a bad graph the error is a [plan.Diagnostics]. Otherwise it holds
// a [*scheduler.TaskError] for each failure, which wraps what the task's function returned.
func (g *Graph) Run(ctx context.Context, opts Options) (*Result, error) {
	return g.do(ctx, opts, true, engine.Exec)
}

// Resume continues a run that failed, was stopped or crashed, with the graph as it is now.
// runID may be the start or the end of an id, or "" for the graph's latest run. Errors are as for Run.
func (g *Graph) Resume(ctx context.Context, runID string, opts Options) (*Result, error) {
	return g.do(ctx, opts, false, func(ctx context.Context, p *plan.Plan, opts engine.Options) (*Result, error) {
		return engine.Resume(ctx, engine.Which{ID: runID, File: p.File}, opts)
	})
}

// Undo calls the Undo of each task that a run started, dependents first, once Yes, Confirm or a person agrees.
// After a failure it can be called again, and repeats no step that succeeded. runID is as for Resume.
func (g *Graph) Undo(ctx context.Context, runID string, opts Options) (*Result, error) {
	return g.do(ctx, opts, false, func(ctx context.Context, p *plan.Plan, opts engine.Options) (*Result, error) {
		return engine.Undo(ctx, engine.Which{ID: runID, File: p.File}, opts)
	})
}

// Report writes a run as one HTML page, JUnit XML or a Perfetto trace: format is "html", "junit" or "trace". runID is as for Resume.
func (g *Graph) Report(ctx context.Context, w io.Writer, runID, format string, opts Options) error {
	where, which := engine.Options{Dir: opts.Dir, StateDir: opts.StateDir}, engine.Which{ID: runID, File: g.file(opts.Dir)}
	id, err := where.Find(which)
	if err != nil {
		return err
	}
	store, _ := where.Store(which)
	run, err := digest.Read(ctx, store, id)
	if err != nil {
		return err
	}
	return report.Write(w, run, format, report.LogsOf(store, id))
}

// operation is a function of the engine.
type operation func(context.Context, *plan.Plan, engine.Options) (*Result, error)

func (g *Graph) do(ctx context.Context, opts Options, isNew bool, op operation) (result *Result, err error) {
	p, o := g.build(opts.Dir), opts.forEngine()
	if o.Params, err = g.params(isNew); err != nil {
		p.Problems.Add(plan.Error, "invalid_param", plan.Place{}, "%v", err)
	}
	o.Program = &program{g, p}
	o.Tools = append(o.Tools, tool.NewRaw(invocation.Program, plan.Tool{}, g.call))
	if !opts.Live {
		return op(ctx, p, o)
	}
	told, err := console.Show(ctx, term.Config{Stdout: os.Stdout, Stderr: os.Stderr}, func(ctx context.Context, hooks console.Hooks) (err error) {
		o.Kill, o.Terminal, o.Approve = hooks.Kill, hooks.Terminal, hooks.Ask
		if o.Confirm == nil {
			o.Confirm = hooks.Ask
		}
		o.OnEvent = func(e scheduler.Event) {
			hooks.OnEvent(e)
			if opts.OnEvent != nil {
				opts.OnEvent(e)
			}
		}
		result, err = op(ctx, p, o)
		return err
	})
	switch {
	case result == nil:
	case opts.DryRun:
		err = errors.Join(err, console.PrintForecast(os.Stdout, result.Forecast))
		console.PrintTally(os.Stderr, result.Forecast)
	case told:
		err = &shownError{result.RunID, err}
	}
	return result, err
}

// shownError is a failure that the view has described. Its text leaves that out, since the program is likely to print it.
type shownError struct {
	runID string
	cause error
}

func (e *shownError) Error() string {
	return "run " + journal.Short(e.runID) + " stopped on the error above"
}

func (e *shownError) Unwrap() error { return e.cause }

func (opts *Options) forEngine() engine.Options {
	o := engine.Options{
		OnEvent: opts.OnEvent, Yes: opts.Yes, Confirm: opts.Confirm, Dir: opts.Dir, StateDir: opts.StateDir,
		Targets: opts.Targets, Parallel: len(opts.Targets) > 1, Concurrency: opts.Concurrency, OnFailure: opts.OnFailure, Timeout: opts.Timeout,
		DryRun: opts.DryRun, Force: opts.Force, UndoOnFailure: opts.UndoOnFailure, Redo: opts.Redo, Keep: opts.Keep,
		Rerun: opts.Rerun, Skip: opts.Skip, SkipCleanup: opts.SkipCleanup, DespiteNewer: opts.DespiteNewer,
		Repair: opts.Repair, Replan: opts.Repair != nil || opts.Model != nil,
	}
	if opts.Model != nil {
		opts.Model(&o)
	}
	return o
}
