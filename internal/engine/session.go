package engine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"example.com/dagrun/internal/dotenv"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/runid"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// session is one process's part in a run: its start, a resume or an undo.
type session struct {
	Options
	id    string
	began time.Time
	// dir is where tasks run, and file the plan's, if it has one. Both are absolute.
	dir, file string
	// toolsFile is the Toolbox's, in this part of the run or an earlier one.
	toolsFile string
	// parent is the run whose task started this one.
	parent  string
	store   journal.Store
	history *history.DB
	masker  secret.Masker
	fresh   *fresh.Checker
	// caller is Environ before the plan's dotenv files are added. dotenv is nil for a new run that inherits nothing by name.
	caller []string
	dotenv *dotenv.Loader
	// skipped are the tasks that a person has asked to go on without.
	skipped []string
	// earlierRepairs are the diffs that earlier parts of the run have left in the project.
	earlierRepairs []*plan.Patch
	model          Model

	// These are set once work may begin.
	journal *journal.Writer
	runner  *runner.Runner
	abort   context.CancelCauseFunc

	emit func(scheduler.Event)
	// mu puts events in one order, and guards the fields below it.
	mu        sync.Mutex
	stamp     func(scheduler.Event)
	durations map[string]time.Duration
	notices   []scheduler.Event
}

// StateFolder returns the state folder for a plan in dir.
func (o *Options) StateFolder(dir string) string {
	return absolute(cmp.Or(o.StateDir, environ.Get(environ.OrInherited(o.Environ), "DAGRUN_STATE_DIR"), filepath.Join(dir, journal.DefaultFolder)))
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// newSession touches nothing on disk. The session must be closed.
func newSession(opts Options, dir, file string) *session {
	s := &session{Options: opts, began: time.Now(), durations: map[string]time.Duration{}}
	s.Environ = environ.OrInherited(opts.Environ)
	s.parent = nested.From(s.Environ).RunID
	if s.parent != "" { // the output of the task that started this run must not pass for that of one of its own
		s.Environ = environ.Without(s.Environ, record.OutputVariable)
	}
	s.caller = s.Environ
	s.locate(dir, file)
	if opts.Toolbox != nil && opts.Toolbox.File != "" {
		s.toolsFile = absolute(opts.Toolbox.File)
	}
	s.store = journal.Store{Dir: s.StateFolder(s.dir)}
	s.history = history.Open(s.store.Dir, history.Options{ReadOnly: opts.DryRun, Warn: s.notice})
	s.identify(runid.New())
	s.emit = func(e scheduler.Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stamp(e)
	}
	return s
}

func (s *session) identify(runID string) {
	s.id, s.stamp = runID, scheduler.Stamp(runID, time.Now, s.record)
}

func (s *session) locate(dir, file string) {
	if s.dir, s.file = absolute(dir), ""; file != "" {
		s.file = absolute(file)
	}
}

// scope identifies the plan in history.
func (s *session) scope() string { return s.store.Scope(s.dir, s.file) }

// begin readies the machine for a plan's jobs, and returns the context of the run. params and env are the plan's own.
func (s *session) begin(ctx context.Context, p *plan.Plan, params, env map[string]string) (context.Context, error) {
	s.openChecker(p, params)
	ctx, s.abort = context.WithCancelCause(ctx)
	if s.Timeout > 0 {
		timing.AfterFunc(ctx, s.Timeout-time.Since(s.began), func() { s.abort(runTimeout{scheduler.TimeoutError{Limit: plan.Duration(s.Timeout)}}) })
	}
	cfg := runner.Config{
		RunID: s.id, Plan: p, ToolsFile: s.toolsFile, Dir: s.dir, Scope: s.scope(), Environ: s.Environ, Env: env, Dotenv: s.dotenv, Fresh: s.fresh, Rerun: s.Rerun,
		Store: s.store, History: s.history, Masker: &s.masker, Grace: s.Grace, Services: s.Services,
		Funcs: s.Tools, Do: s.Do, Repair: s.Repair, StartServer: s.StartServer, Model: s.model, Concurrency: s.Concurrency, Force: s.Force, Learn: !s.NoLearn,
		Editable: slices.Concat(p.Editable, s.AllowEdit), Network: s.AllowNetwork,
		Emit: s.emit, Ready: s.ready, AcquireTerminal: s.Terminal, TerminalOutput: s.TerminalOutput,
	}
	if s.Approve != nil {
		cfg.Approve = s.ask
	}
	if s.journal != nil {
		cfg.Table = s.processTable()
	}
	var err error
	if s.runner, err = runner.New(ctx, cfg); err != nil {
		return nil, redact.Error(&s.masker, err)
	}
	return ctx, nil
}

// openChecker makes the session's checker, unless it has one. params are the plan's own.
func (s *session) openChecker(p *plan.Plan, params map[string]string) {
	if s.fresh == nil {
		s.fresh = fresh.New(fresh.Config{
			DB: s.history, Store: s.store, Scope: s.scope(), Dir: s.dir, Environ: s.Environ, Masker: &s.masker,
			EnvInputs: s.envInputs(p), Secrets: p.Secrets, Tools: s.toolsOf(p, params), Tasks: p.Tasks, ReadOnly: s.DryRun,
			Untouched: cmp.Or(s.Watch, &Watch{}).Untouched,
		})
		if s.Program == nil && (s.Tools != nil || s.Do != nil) { // a Program puts the version of its code in each task
			s.fresh.GoProgram = fresh.OwnProgram(s.Tools, s.Do != nil)
		}
	}
}

// config is the part of the options that the scheduler decides by, and what this machine does for it.
func (s *session) config() scheduler.Config {
	cfg := s.Config()
	cfg.Variable, cfg.KeepServices = s.variable, s.Services != nil
	cfg.KeepOutputs = !s.ShortOutputs
	cfg.Records, cfg.Seed, cfg.Locks = true, record.Of(runid.New()), true
	return cfg
}

type runTimeout struct{ scheduler.TimeoutError }

func (e runTimeout) Error() string { return "the run " + e.TimeoutError.Error() }

func (e runTimeout) Unwrap() error { return e.TimeoutError }

func (s *session) processTable() string { return filepath.Join(s.store.RunDir(s.id), "processes") }

func (s *session) ready(durable bool) error {
	if durable {
		return s.journal.Sync()
	}
	return s.journal.Err()
}

// create opens the journal of a new run.
func (s *session) create() (err error) {
	if s.journal, err = s.store.Create(s.id); err != nil {
		return &UsageError{err}
	}
	return nil
}

// discard removes the folder of a run that never started.
func (s *session) discard() {
	_ = s.journal.Close()
	s.journal = nil
	_ = os.RemoveAll(s.store.RunDir(s.id))
}

// close releases everything, and adds to *err what went wrong with that.
func (s *session) close(err *error) {
	var errs []error
	if s.runner != nil {
		errs = append(errs, s.runner.Close())
	}
	if s.fresh != nil {
		s.fresh.Close()
	}
	s.history.Close()
	if s.journal != nil {
		errs = append(errs, s.journal.Close())
	}
	if s.abort != nil {
		s.abort(nil)
	}
	for _, failure := range errs {
		if failure != nil && !errors.Is(*err, failure) {
			*err = errors.Join(*err, failure)
		}
	}
	*err = redact.Error(&s.masker, *err)
}
