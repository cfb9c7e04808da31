package cli

import (
	"context"
	"os"

	"example.com/dagrun"
	"example.com/dagrun/internal/console"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/scheduler"
)

// Show shows a run as the flags ask. It gives run the options with the view, the questions
// and the signals wired in. next returns the command that continues a run; it may be nil.
func (f *Flags) Show(opts dagrun.Options, next term.Continuation, run func(context.Context, dagrun.Options) error) error {
	opts.ShortOutputs = true // nothing reads the Result
	mode, _ := f.mode()
	config := term.Config{Mode: mode, Stdout: f.command.OutOrStdout(), Stderr: f.command.ErrOrStderr(), Reasoning: f.reasoning, Continue: next}
	if f.json {
		opts.TerminalOutput = os.Stderr // stdout is for events alone
	}
	told, err := console.Show(f.command.Context(), config, func(ctx context.Context, hooks console.Hooks) error {
		opts.Kill, opts.Terminal, opts.Confirm, opts.Approve = hooks.Kill, hooks.Terminal, hooks.Ask, hooks.Ask
		opts.OnEvent = func(e scheduler.Event) {
			if e.Type == scheduler.TaskStarted {
				tuneForProcesses()
			}
			hooks.OnEvent(e)
		}
		return run(ctx, opts)
	})
	if told {
		return shown{err}
	}
	return err
}
