package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/dag"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// sameSignal is the time within which a second signal is an echo of the first, as "timeout" sends one to us and one to our group.
const sameSignal = 50 * time.Millisecond

// Signals returns a context that the first signal cancels, and a channel that the second closes.
func Signals(parent context.Context) (ctx context.Context, second <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals, kill, done := make(chan os.Signal, 2), make(chan struct{}), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		var first time.Time
		for {
			select {
			case <-done:
				return
			case received := <-signals:
				if first.IsZero() {
					first = time.Now()
					cancel(proc.Interrupted{Signal: received})
				} else if time.Since(first) > sameSignal {
					close(kill)
					return
				}
			}
		}
	}()
	return ctx, kill, func() { signal.Stop(signals); close(done); cancel(nil) }
}

// errBrokenPipe stops a run whose reader has gone. Its tasks get SIGTERM, and it ends as SIGPIPE would end it.
var errBrokenPipe = fmt.Errorf("stdout was closed: %w", context.Canceled)

// Watch shows a run as the flags ask. It gives run the options with the view, the questions
// and the signals wired in. next returns the command that continues a run; it may be nil.
func (f *Flags) Watch(opts dagrun.Options, next term.Continuation, run func(context.Context, dagrun.Options) error) error {
	ctx, second, stop := Signals(f.command.Context())
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that a closed stdout is an error, and cleanups still run

	var places places
	mode, _ := f.mode()
	view := term.NewView(term.Config{
		Mode: mode, Stdin: os.Stdin, Stdout: f.command.OutOrStdout(), Stderr: f.command.ErrOrStderr(), Getenv: os.Getenv,
		Reasoning: f.reasoning, Locate: places.locate, Continue: next, Broken: func(err error) {
			if errors.Is(err, syscall.EPIPE) {
				err = errBrokenPipe
			}
			cancel(err)
		},
	})
	var told string
	opts.Kill, opts.Terminal = second, view.AcquireTerminal
	defer pauseOnCtrlZ(ctx, view)()
	if f.json {
		opts.TerminalOutput = os.Stderr // stdout is for events alone
	}
	opts.OnEvent = func(e scheduler.Event) {
		if e.Plan != nil && !e.Undo {
			places.plan.Store(e.Plan)
		}
		switch e.Type {
		case scheduler.TaskStarted:
			tuneForProcesses()
		case scheduler.RunFinished:
			told = e.Error
		}
		view.Event(e)
	}
	if view.Attended() {
		opts.Confirm, opts.Approve = view.Ask, view.Ask
	}
	err := run(ctx, opts)
	view.Close()
	if told != "" && err != nil {
		err = shown{err}
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errBrokenPipe):
		return shown{proc.Interrupted{Signal: syscall.SIGPIPE}}
	case cause != nil && !errors.Is(err, cause):
		return errors.Join(err, cause)
	}
	return err
}

// places finds where the tasks of the current run were written.
type places struct {
	plan  atomic.Pointer[plan.Plan]
	once  sync.Once
	index dag.Index
	tasks []plan.Task
}

func (p *places) locate(id string) (file string, line int) {
	current := p.plan.Load()
	if current == nil {
		return "", 0
	}
	p.once.Do(func() { p.tasks, p.index = current.Tasks, dag.IndexOf(current.Tasks) })
	if i, ok := p.index[id]; ok {
		file, line, _ = p.tasks[i].Position()
	}
	return file, line
}
