// Package runner does the scheduler's jobs on this machine: processes, tools, files and model calls.
// A local run and a cluster worker share it.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// Config is where, and with what, one run's jobs are done.
type Config struct {
	RunID string
	// Plan gives the tools, pools and secrets. Its tasks are not read.
	Plan *plan.Plan
	// ToolsFile is the other file, if any, that some of the tools came from.
	ToolsFile string
	// Dir is absolute. Scope identifies the plan in History.
	Dir, Scope string
	// Environ is the caller's environment. Params are the values of the plan's own parameters, and Env its filled env.
	Environ     []string
	Params, Env map[string]string

	Store   journal.Store
	History *history.DB
	Masker  *secret.Masker
	// Table is the file that lists the running processes. Grace is the time between a signal and SIGKILL.
	Table string
	Grace time.Duration

	Funcs []tool.Func
	// Do, if set, does the tasks that have only a description.
	Do scheduler.Func
	// Planner is nil unless a model has been asked for. New gives it the tools.
	Planner *decompose.Planner
	// Concurrency bounds tasks and the tool calls of model steps together.
	Concurrency int
	// Force ignores "up to date". Learn uses and adds to what History knows of failures.
	Force, Learn bool

	// Emit receives events from many goroutines. Text is masked, and other fields are not.
	Emit func(scheduler.Event)
	// Ready is called before each action, with durable set before a "once" task. Its error halts the run.
	Ready func(durable bool) error
	// Approve asks a person about a tool call, and AcquireTerminal gives a task the terminal. Either may be nil.
	Approve         func(context.Context, scheduler.Question) (bool, error)
	AcquireTerminal func(context.Context) (giveBack func(), err error)
	// TerminalOutput is as in proc.ProcessConfig.
	TerminalOutput *os.File
}

// Runner is safe for concurrent use.
type Runner struct {
	Config
	Processes *proc.Processes
	Tools     *toolbox.Box
	Fresh     *fresh.Checker

	// specs describes every tool, and declared the plan's own.
	specs, declared map[string]plan.Tool
	// files shares out the limit on open files, in as many shares as commands fit in it.
	files  *semaphore.Weighted
	shares int64
	// busy is nil unless a model step can call tools beside the tasks.
	busy     *semaphore.Weighted
	terminal sync.Mutex
	early    early
	lessons  lessons
}

// New starts the plan's MCP servers, and nothing else.
func New(ctx context.Context, cfg Config) (*Runner, error) {
	r := &Runner{Config: cfg, Fresh: fresh.New(cfg.History, cfg.Scope, cfg.Dir, cfg.Store.Dir)}
	r.Processes = proc.NewProcesses(proc.ProcessConfig{RunID: cfg.RunID, Table: cfg.Table, Grace: cfg.Grace, TerminalOutput: cfg.TerminalOutput})
	r.shares = proc.Capacity()
	r.files = semaphore.NewWeighted(r.shares)
	header := *cfg.Plan
	header.Tools = fields.ToolsWithParams(cfg.Plan.Tools, cfg.Params)
	var err error
	r.Tools, err = toolbox.Open(ctx, toolbox.Config{
		Plan: &header, ToolsFile: cfg.ToolsFile, Funcs: cfg.Funcs, Dir: cfg.Dir, StateDir: cfg.Store.Dir, Env: environ.With(cfg.Environ, cfg.Env), Processes: r.Processes,
	})
	if err != nil {
		return nil, errors.Join(err, r.Processes.Close())
	}
	r.specs, r.declared = r.Tools.Specs(), header.Tools
	if cfg.Planner != nil {
		cfg.Planner.Tools = r.specs
		r.busy = semaphore.NewWeighted(int64(cmp.Or(cfg.Concurrency, scheduler.DefaultConcurrency())))
	}
	return r, nil
}

// Fork returns a runner for one job, which shares r's processes and tools. It reads afresh what is up to
// date, since other machines may have changed that. Close its Fresh, and nothing else. planner may be nil.
func (r *Runner) Fork(emit func(scheduler.Event), planner *decompose.Planner) *Runner {
	fork := &Runner{
		Config: r.Config, Processes: r.Processes, Tools: r.Tools, specs: r.specs, declared: r.declared,
		Fresh: fresh.New(r.History, r.Scope, r.Dir, r.Store.Dir),
	}
	if fork.Emit, fork.Planner = emit, planner; planner != nil {
		planner.Tools = r.specs
	}
	return fork
}

// CallsServer reports whether a task calls a tool of one of the plan's MCP servers.
func CallsServer(t *plan.Task, p *plan.Plan) bool {
	server, _, _ := strings.Cut(t.Tool, ".")
	_, declared := p.MCP[server]
	return declared
}

// Close ends what the runner started, and saves the fingerprints.
func (r *Runner) Close() error {
	r.EndEarly()
	r.Fresh.Close()
	return errors.Join(r.Tools.Close(), r.Processes.Close())
}

// Work does a probe, an attempt, a cleanup, a repair or a verdict. Questions are the caller's.
func (r *Runner) Work(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	shares := min(sharesOf(job), r.shares)
	if shares > 0 {
		if r.files.Acquire(ctx, shares) != nil {
			out.Err = context.Cause(ctx)
			return
		}
		defer r.files.Release(shares)
	}
	for _, value := range job.Secrets {
		r.Masker.Add("", value)
	}
	began := time.Now()
	switch job.Kind {
	case scheduler.JobProbe:
		r.probe(ctx, job, out)
	case scheduler.JobAttempt:
		r.attempt(ctx, job, out)
	case scheduler.JobCleanup:
		r.cleanup(ctx, job.Task, out)
	case scheduler.JobRepair:
		out.Patch, out.Err = r.repair(ctx, job.Incident)
	case scheduler.JobJudge:
		out.Verdict, out.Err = r.Planner.Judge(ctx, job.Incident)
	default:
		out.Err = fmt.Errorf("a runner does no %s job", job.Kind)
	}
	out.Took = cmp.Or(out.Took, plan.Duration(time.Since(began)))
	out.Err = redact.Error(r.Masker, out.Err)
}

// sharesOf counts what a job keeps files open for: its command or its hashing, and its locks.
func sharesOf(job *scheduler.Job) (shares int64) {
	if job.Kind != scheduler.JobProbe && job.Kind != scheduler.JobAttempt {
		return 0
	}
	if t := job.Task; !t.IsStep() || Tracked(t) {
		shares++
	}
	if job.Task.Once || job.Task.Pool != "" {
		shares++
	}
	return shares
}

// occupy takes one of the places that tasks share with the tool calls of model steps.
func (r *Runner) occupy(ctx context.Context) (leave func(), err error) {
	if r.busy == nil {
		return func() {}, nil
	}
	if r.busy.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { r.busy.Release(1) }, nil
}
