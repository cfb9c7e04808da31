package cli

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"example.com/dagrun"
	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/console"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/internal/watch"
	"example.com/dagrun/scheduler"
)

func watchCommand() *cobra.Command {
	var flags Flags
	var file PlanFile
	command := &cobra.Command{
		Use:   "watch [FILE] [TASK...] [-- ARG...]",
		Short: "Run a plan, and run again what each change makes out of date",
		Example: `  dagrun watch test
  dagrun watch '*/build' server --set STAGE=dev`,
		SuggestFor:        []string{"dev"},
		ValidArgsFunction: file.CompleteTasks,
		RunE: func(_ *cobra.Command, args []string) error {
			_, opts, err := flags.ForExec(&file, args)
			if file.path == "-" {
				return Usage("a plan from stdin cannot be watched; name its file")
			}
			if _, missing := os.Stat(file.path); err != nil && (missing != nil || errors.As(err, new(*dagrun.UsageError))) {
				return err // one that is there may yet be mended
			}
			return flags.watch(file.path, opts)
		},
	}
	file.Register(command)
	flags.addShape(command)
	flags.AddView(command)
	set, o := command.Flags(), &flags.options
	set.BoolVar(&o.Parallel, "parallel", false, "run the named tasks together, not left to right")
	set.BoolVar(&flags.failFast, "fail-fast", false, "after a failure, stop the run (default: run all that does not depend on it)")
	set.BoolVar(&o.Force, "force", false, "in the first run, run tasks that are up to date too")
	set.Var(duration{&o.Timeout}, "timeout", "limit on each run")
	set.Var(duration{&o.Grace}, "grace", "time that a stopped task has before it is killed (default: 10s)")
	set.Lookup("output").Usage = "`VIEW` of the runs: prefixed, grouped or quiet"
	set.Lookup("yes").Hidden = true // it asks nothing
	return command
}

func (f *Flags) watch(file string, opts dagrun.Options) error {
	if !f.failFast {
		opts.OnFailure = scheduler.KeepGoing
	}
	if mode, _ := f.mode(); mode == term.Auto || mode == term.Live { // services write between runs, and under a footer
		f.output = "prefixed"
	}
	ctx, second, stop := console.Signals(f.command.Context())
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	f.command.SetContext(ctx)

	mode, _ := f.mode()
	view := term.Config{Mode: mode, Stdout: f.command.OutOrStdout(), Stderr: f.command.ErrOrStderr(), Broken: cancel}
	var telling sync.Mutex
	tell := func(e scheduler.Event) {
		telling.Lock()
		defer telling.Unlock()
		term.Aside(view, e)
	}
	complain := func(err error) {
		if _, told := errors.AsType[shown](err); !told && f.json {
			tell(scheduler.Event{Type: scheduler.WatchFailed, Error: err.Error()})
		}
		printError(f.command.ErrOrStderr(), f.command.Root().Name(), err)
	}
	err := watch.Run(ctx, watch.Config{
		File: file, Options: agent.From(opts).Options, Tell: tell, Complain: complain, Kill: second,
		Show: func(run engine.Options, do func(context.Context, engine.Options) error) {
			err := f.Show(opts, nil, func(ctx context.Context, hooks dagrun.Options) error {
				run.Kill, run.Terminal, run.TerminalOutput, run.OnEvent = hooks.Kill, hooks.Terminal, hooks.TerminalOutput, hooks.OnEvent
				return do(ctx, run)
			})
			if exitStatus(err) > exitSignal {
				cancel(err)
			} else if err != nil {
				complain(err)
			}
		},
	})
	if ctx.Err() != nil && exitStatus(err) > exitSignal {
		return shown{err}
	}
	return err
}
