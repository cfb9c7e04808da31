package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
)

const defaultGrace = 10 * time.Second

var errKilled = fmt.Errorf("the run's processes were killed: %w", context.Canceled)

// ProcessConfig sets up the processes of one run.
type ProcessConfig struct {
	// RunID reaches every command as DAGRUN_RUN_ID.
	RunID string
	// Table is the file that lists the running commands, for Survivors. Empty means a file with no name.
	Table string
	// Grace is the time between a signal and SIGKILL. Default: 10s.
	Grace time.Duration
	// TerminalOutput is the stdout of a command that has the terminal. Default: this process's.
	TerminalOutput *os.File
}

// Processes runs commands, and ensures that none outlives this process. It is safe for concurrent use.
type Processes struct {
	config  ProcessConfig
	system  system
	limiter *limiter
	killed  chan struct{}
	calls   sync.WaitGroup

	mu      sync.Mutex
	cancels map[string]context.CancelCauseFunc // by mark; nil once killed
}

// NewProcesses starts nothing until the first Run.
func NewProcesses(config ProcessConfig) *Processes {
	config.Grace, config.TerminalOutput = cmp.Or(config.Grace, defaultGrace), cmp.Or(config.TerminalOutput, os.Stdout)
	return &Processes{
		config:  config,
		limiter: newLimiter(maxCommands()),
		killed:  make(chan struct{}),
		cancels: map[string]context.CancelCauseFunc{},
	}
}

// Capacity is how many commands the limit on open files lets run at once. Others wait.
func Capacity() int64 { return maxCommands() }

// Run runs c to its end. A command that fails gives an *ExitError. If ctx ends first, the command's
// whole tree gets one signal, then SIGKILL after the grace period, and the error wraps context.Cause(ctx).
func (p *Processes) Run(ctx context.Context, c Command) error {
	if err := c.check(); err != nil {
		return err
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return fmt.Errorf("cannot find the current folder: %w", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	mark := strconv.FormatUint(rand.Uint64()|1<<63, 16)
	if !p.enter(mark, cancel) {
		return errKilled
	}
	defer p.leave(mark)
	c.Dir = dir
	c.Env = lastWins(slices.Concat(c.Env, []string{"PWD=" + dir, runIDVar + "=" + p.config.RunID, markVar + "=" + mark}))

	l := &launch{Command: c, mark: mark, cancel: cancel}
	defer l.removeScript()
	return p.limiter.run(ctx, c.isServer(),
		func() error { return p.start(l) },
		func() error {
			if c.Started != nil {
				c.Started()
			}
			return p.wait(ctx, l)
		})
}

// launch is the state of one call of Run.
type launch struct {
	Command
	mark       string
	cancel     context.CancelCauseFunc
	scriptFile string
	child
}

func (l *launch) removeScript() {
	if l.scriptFile != "" {
		os.Remove(l.scriptFile)
	}
}

func (p *Processes) start(l *launch) (err error) {
	if len(l.Run.Argv) > 0 {
		argv := slices.Concat(l.Run.Argv, l.Args)
		return p.startProgram(l, argv, lookPath(argv[0], l.Dir, l.Env))
	}
	// If a direct start fails, fall back to bash, which gives the usual error, such as status 127.
	if argv := l.directArgv(); argv != nil {
		if path := lookPath(argv[0], l.Dir, l.Env); path != "" && p.spawn(l, argv, path) == nil {
			return nil
		}
	}
	l.removeScript()
	var argv []string
	if argv, l.scriptFile, err = l.scriptArgv(); err != nil {
		return err
	}
	path := lookPath(argv[0], l.Dir, l.Env)
	if path == "" {
		// A task that narrows its PATH still needs its interpreter.
		path = lookPath(argv[0], l.Dir, os.Environ())
	}
	return p.startProgram(l, argv, path)
}

func (p *Processes) startProgram(l *launch, argv []string, path string) error {
	err := os.ErrNotExist
	if path != "" {
		err = p.spawn(l, argv, path)
	}
	if _, ours := errors.AsType[*setupError](err); err == nil || ours {
		return err
	}
	return l.explain(argv, path, err)
}

// setupError is a failure of dagrun's own set-up, not of the command.
type setupError struct{ error }

func (e *setupError) Unwrap() error { return e.error }

func (p *Processes) enter(mark string, cancel context.CancelCauseFunc) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cancels == nil {
		return false
	}
	p.cancels[mark] = cancel
	p.calls.Add(1)
	return true
}

func (p *Processes) leave(mark string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.cancels, mark)
	p.calls.Done()
}

// Kill has every running command killed with no grace period, and refuses new ones. It does not wait.
func (p *Processes) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cancels == nil {
		return
	}
	close(p.killed)
	for _, cancel := range p.cancels {
		cancel(errKilled)
	}
	p.cancels = nil
}

// Close kills what still runs, waits for it, and releases everything.
func (p *Processes) Close() error {
	p.Kill()
	p.calls.Wait()
	return p.system.close()
}
