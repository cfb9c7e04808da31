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
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/dagrun/internal/dotenv"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/repair"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// Config is where, and with what, one run's jobs are done.
type Config struct {
	RunID string
	// Plan gives the tools, pools and secrets. Only a repair reads its tasks.
	Plan *plan.Plan
	// ToolsFile is the other file, if any, that some of the tools came from.
	ToolsFile string
	// Dir is absolute. Scope identifies the plan in History.
	Dir, Scope string
	// Environ is the caller's environment. Env is the plan's, filled in, with its parameters.
	Environ []string
	Env     map[string]string
	// Dotenv reads the files that tasks name. It may be nil if none does.
	Dotenv *dotenv.Loader

	Store   journal.Store
	History *history.DB
	Fresh   *fresh.Checker
	Masker  *secret.Masker
	// Table is the file that lists the running processes. Grace is the time between a signal and SIGKILL.
	Table string
	Grace time.Duration
	// Services is nil unless they are to outlive the run.
	Services *Services

	Funcs       []tool.Func
	StartServer toolbox.StartServer
	// Do, if set, does the tasks that have only a description.
	Do scheduler.Func
	// Repair, if set, is asked for repairs in place of Model.
	Repair func(context.Context, *scheduler.Incident) (*plan.Patch, error)
	// Model is nil unless one has been asked for.
	Model Model
	// Concurrency bounds tasks and the tool calls of model steps together.
	Concurrency int
	// Force ignores "up to date". Learn uses and adds to what History knows of failures.
	Force, Learn bool
	// Editable are the globs of files that a repair may change unattended. Network lets its sandbox reach the network.
	Editable []string
	Network  bool
	// Rerun names the "once" tasks that may start though their last outcome is unknown.
	Rerun []string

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
	Project   *repair.Project

	// start runs a process: for real, or in a repair's sandbox.
	start  repair.Starter
	parent nested.Parent
	// specs describes every tool.
	specs map[string]plan.Tool
	// files shares out the limit on open files, in as many shares as commands fit in it.
	files  *semaphore.Weighted
	shares int64
	// busy is nil unless a model step can call tools beside the tasks.
	busy       *semaphore.Weighted
	terminal   sync.Mutex
	locks      *locks
	executions *executions
	early      early
	lessons    lessons
}

// New starts the plan's MCP servers, and nothing else.
func New(ctx context.Context, cfg Config) (*Runner, error) {
	r := &Runner{
		Config: cfg, parent: nested.From(cfg.Environ), locks: &locks{held: map[string][]*journal.Lock{}},
		executions: &executions{saved: map[record.Hash]saved{}, fetched: map[string]func() (string, error){}},
	}
	r.Processes = proc.NewProcesses(proc.ProcessConfig{RunID: cfg.RunID, Table: cfg.Table, Grace: cfg.Grace, TerminalOutput: cfg.TerminalOutput})
	r.start, r.Project = r.Processes.Run, r.newProject()
	r.Services = cmp.Or(cfg.Services, &Services{})
	r.shares = proc.Capacity()
	r.files = semaphore.NewWeighted(r.shares)
	header := *cfg.Plan
	header.Tools = cfg.Fresh.Tools
	var err error
	r.Tools, err = toolbox.Open(ctx, toolbox.Config{
		Plan: &header, ToolsFile: cfg.ToolsFile, Funcs: cfg.Funcs, Dir: cfg.Dir, StateDir: cfg.Store.Dir, Private: cfg.Dotenv.Paths,
		Env: environ.With(cfg.Environ, cfg.Env), Processes: r.Processes, StartServer: cfg.StartServer,
	})
	if err != nil {
		return nil, errors.Join(err, r.Processes.Close())
	}
	r.specs = r.Tools.Specs()
	if cfg.Model != nil {
		cfg.Model.Offer(r.specs)
		r.busy = semaphore.NewWeighted(int64(cmp.Or(cfg.Concurrency, scheduler.DefaultConcurrency())))
	}
	return r, nil
}

// Fork returns a runner for one job, which shares r's processes, tools and locks, and is not closed. model may be nil.
func (r *Runner) Fork(emit func(scheduler.Event), model Model) *Runner {
	fork := &Runner{Config: r.Config, Processes: r.Processes, Tools: r.Tools, parent: r.parent, specs: r.specs, locks: r.locks, executions: r.executions}
	fork.Emit, fork.Model, fork.Project, fork.start = emit, model, r.Project, r.start
	if model != nil {
		model.Offer(r.specs)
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
	r.closeServices()
	r.Fresh.Close()
	_ = r.restoreValues() // the journal reports a folder that cannot be written
	return errors.Join(r.Tools.Close(), r.Processes.Close())
}

// Work does any job but a wait or a question.
func (r *Runner) Work(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	if r.files != nil && opensFiles(job) {
		if r.files.Acquire(ctx, 1) != nil {
			out.Err = context.Cause(ctx)
			return
		}
		defer r.files.Release(1)
	}
	for _, value := range job.Secrets {
		r.Masker.Add("", value)
	}
	began := time.Now()
	if filled := r.withDotenv(job, out); filled != nil && job.Services != nil {
		r.whileServed(ctx, filled, out)
	} else if filled != nil {
		r.do(ctx, filled, out)
	}
	out.Took = cmp.Or(out.Took, plan.Duration(time.Since(began)))
	if out.Err != nil && job.Slot > 0 && ctx.Err() == nil {
		r.blameDisk(job.Task, out)
	}
	out.Err = redact.Error(r.Masker, out.Err)
}

func (r *Runner) do(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	switch job.Kind {
	case scheduler.JobProbe:
		r.probe(ctx, job, out)
	case scheduler.JobAttempt:
		r.attempt(ctx, job, out)
	case scheduler.JobCleanup:
		endWatch := r.watch(job.Task)
		r.takeBack(ctx, job, journal.Cleanup, out)
		endWatch(out)
	case scheduler.JobRevive:
		r.revive(ctx, job, out)
	case scheduler.JobSupervise, scheduler.JobStop, scheduler.JobHandOver:
		r.tend(job, out)
	case scheduler.JobRecheck:
		out.Reason = r.Fresh.Recheck(job)
	case scheduler.JobLock:
		out.Err = r.lock(ctx, job.Task)
		out.Halt = out.Err != nil && ctx.Err() == nil
	case scheduler.JobUnlock:
		r.unlock(job.Task)
	case scheduler.JobRecord:
		if job.Record != nil {
			r.Fresh.Save(job.Task, job.Record, job.Output)
		} else if out.Err = r.Fresh.Forget(job.Forget...); out.Err != nil {
			out.Halt = true
		}
	case scheduler.JobRepair:
		out.Patch, out.Err = r.repair(ctx, job.Incident)
	case scheduler.JobChange:
		out.Err = r.change(job)
	case scheduler.JobJudge:
		out.Verdict, out.Err = r.Model.Judge(ctx, job.Incident)
	default:
		out.Err = fmt.Errorf("a runner does no %s job", job.Kind)
	}
}

// blameDisk halts the run on a failure that may be due to a full disk. Neither a fallback nor "optional" may follow from that.
func (r *Runner) blameDisk(t *plan.Task, out *scheduler.Outcome) {
	for _, folder := range []string{r.Store.Dir, r.dirOf(t)} {
		if isFull(folder) {
			out.Err, out.Halt = fmt.Errorf("the disk that holds %s is full, and task %q failed (%w); free some space, then resume", folder, t.ID, out.Err), true
			return
		}
	}
	_, unrecorded := errors.AsType[*fresh.StoreError](out.Err)
	out.Halt = out.Halt || unrecorded || errors.Is(out.Err, syscall.ENOSPC) || errors.Is(out.Err, syscall.EDQUOT) || r.Ready(false) != nil
}

// opensFiles reports whether a job needs a share of the open files, for its command or its hashing. One that has locks got it with them.
func opensFiles(job *scheduler.Job) bool {
	works := job.Kind == scheduler.JobProbe || job.Kind == scheduler.JobAttempt
	return works && !job.Locked && (!job.Task.IsStep() || Tracked(job.Task))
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
