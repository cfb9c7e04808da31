// Package engine is the root package's implementation: it wires the scheduler to a runner, a journal and history,
// for an exec, a resume, an undo and a goal.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"time"

	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// Options has the fields of dagrun.Options, which documents them, less the model's settings. agent.From fills it in.
type Options struct {
	Targets                      []string
	Parallel                     bool
	Params                       map[string]string
	Affected                     string
	Args                         []string
	Concurrency                  int
	Schedule                     scheduler.Schedule
	OnFailure                    scheduler.FailureMode
	Timeout, Grace               time.Duration
	DryRun, Force, UndoOnFailure bool
	CacheWrite                   bool
	ShortOutputs                 bool
	Dir                          string
	StateDir                     string
	Environ                      []string
	Tools                        []tool.Func
	Toolbox                      *plan.Plan
	Do                           scheduler.Func
	Replan, Agent, Monitor       bool
	MaxReplans                   int
	ReplanThreshold              *float64
	AllowShell                   bool
	AllowEdit                    []string
	AllowNetwork                 bool
	NoAnswer, NoCache, NoLearn   bool
	Reload                       bool
	Redo, Keep, DespiteNewer     bool
	Rerun, Skip, SkipCleanup     []string
	OnEvent                      func(scheduler.Event)
	Yes                          bool
	YesTo                        []string
	Confirm                      func(context.Context, scheduler.Question) (bool, error)
	Approve                      func(context.Context, scheduler.Question) (bool, error)
	Terminal                     func(context.Context) (giveBack func(), err error)
	TerminalOutput               *os.File
	Kill                         <-chan struct{}
	Logger                       *slog.Logger

	// Program is set for a plan that was built by Go code. Repair, if set, proposes repairs in place of a model.
	Program Program
	Repair  func(context.Context, *scheduler.Incident) (*plan.Patch, error)
	// Connect and StartServer are nil in a program that links no model client and no MCP client.
	Connect     func(ModelSetup) (Model, error)
	StartServer toolbox.StartServer
	// Services, if set, keeps services running from one run to the next.
	Services *runner.Services
	// Watch, if set, makes an Exec one run of a watch.
	Watch *Watch
}

// Options that choose work which a function may not do.
var (
	targetOptions = []string{"Targets", "Parallel", "Affected", "Args"}
	resumeOptions = []string{"Reload", "Keep", "SkipCleanup"}
	pastOptions   = []string{"Skip", "DespiteNewer"}
	runOptions    = []string{"Redo", "Rerun", "Force", "UndoOnFailure", "Replan", "Monitor"}
)

// refuse returns an error if one of the named options is set, since function would ignore it.
func (o *Options) refuse(function string, names ...[]string) error {
	for _, name := range slices.Concat(names...) {
		if field := reflect.ValueOf(o).Elem().FieldByName(name); !field.IsZero() && (field.Kind() != reflect.Slice || field.Len() > 0) {
			return usage("Options.%s does not apply to %s; leave it unset", name, function)
		}
	}
	return nil
}

// Config returns the part of the options that the scheduler decides by.
func (o *Options) Config() scheduler.Config {
	return scheduler.Config{
		Concurrency: o.Concurrency, Schedule: o.Schedule, OnFailure: o.OnFailure,
		Targets: o.Targets, Parallel: o.Parallel, Params: o.Params, Args: o.Args,
		Replan: o.Replan, Agent: o.Agent, Monitor: o.Monitor, MaxReplans: o.MaxReplans,
		Threshold: *cmp.Or(o.ReplanThreshold, new(scheduler.DefaultThreshold)),
		Repeats:   o.repeats(), AllowShell: o.AllowShell, Attended: o.Approve != nil, UndoOnFailure: o.UndoOnFailure, DryRun: o.DryRun,
	}
}

func (o *Options) repeats() scheduler.Repeats {
	switch {
	case o.Redo:
		return scheduler.Redo
	case o.Keep:
		return scheduler.Keep
	}
	return scheduler.AskFirst
}

// Result is how a run ended.
type Result struct {
	*scheduler.Result
	// RunID is for Resume and Undo.
	RunID string
	// Plan is the flat plan that the run started with.
	Plan   *plan.Plan
	Answer string
	Usage  plan.Usage
	// Forecast is what a dry run found.
	Forecast []Forecast
}
