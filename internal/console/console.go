// Package console puts a run in front of a person: the view, the questions, and the signals of the terminal.
package console

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/scheduler"
)

// errBrokenPipe stops a run whose reader has gone. Its tasks get SIGTERM, and it ends as SIGPIPE would end it.
var errBrokenPipe = fmt.Errorf("stdout was closed: %w", context.Canceled)

// Hooks are the options that tie a run to the console. Ask is nil if nobody is there to answer.
type Hooks struct {
	OnEvent  func(scheduler.Event)
	Ask      func(context.Context, scheduler.Question) (bool, error)
	Terminal func(context.Context) (giveBack func(), err error)
	Kill     <-chan struct{}
}

// Show calls run with a view that has the Mode, outputs, Reasoning and Continue of config. It returns run's error, with
// the signal that stopped it, and whether the view has already told that error.
func Show(ctx context.Context, config term.Config, run func(context.Context, Hooks) error) (told bool, err error) {
	ctx, second, stop := Signals(ctx)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	signal.Notify(brokenPipes, syscall.SIGPIPE)

	var places places
	config.Stdin, config.Getenv, config.Locate = os.Stdin, os.Getenv, places.locate
	config.Broken = func(err error) {
		if errors.Is(err, syscall.EPIPE) {
			err = errBrokenPipe
		}
		cancel(err)
	}
	view := term.NewView(config)
	defer pauseOnCtrlZ(ctx, view)()
	hooks := Hooks{Kill: second, Terminal: view.AcquireTerminal, OnEvent: func(e scheduler.Event) {
		if e.Plan != nil && !e.Undo {
			places.plan.Store(e.Plan)
		}
		if e.Type == scheduler.RunFinished {
			told = e.Error != ""
		}
		view.Event(e)
	}}
	if view.Attended() {
		hooks.Ask = view.Ask
	}
	err = run(ctx, hooks)
	view.Close()
	told = told && err != nil
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errBrokenPipe):
		return true, proc.Interrupted{Signal: syscall.SIGPIPE}
	case cause != nil && !errors.Is(err, cause):
		return told, errors.Join(err, cause)
	}
	return told, err
}

// brokenPipes takes SIGPIPE, so that a closed stdout is an error, and cleanups still run. Nothing reads it.
var brokenPipes = make(chan os.Signal, 1)
