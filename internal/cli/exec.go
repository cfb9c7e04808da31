package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun"
	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/console"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

func execCommand() *cobra.Command {
	var flags Flags
	var file PlanFile
	refused := func() {
		runs := records{PlanFile: file}
		(&engine.Options{Dir: runs.dir(), DryRun: flags.options.DryRun}).NoteRefused(file.path)
	}
	command := &cobra.Command{
		Use:   "exec [FILE] [TASK...] [-- ARG...]",
		Short: "Run a plan, or only the named tasks and what they need",
		Example: `  dagrun exec --concurrency 4
  dagrun exec release.yaml test deploy --set STAGE=prod
  dagrun exec test -- -run TestLogin
  dagrun exec --replan --model gpt-4.1`,
		SuggestFor:        []string{"execute", "build", "start"},
		ValidArgsFunction: file.CompleteTasks,
		RunE: func(_ *cobra.Command, args []string) error {
			p, opts, err := flags.ForExec(&file, args)
			if err != nil {
				refused()
				return err
			}
			return flags.run(opts, &file, func(ctx context.Context, opts dagrun.Options) (*dagrun.Result, error) {
				return dagrun.Exec(ctx, p, opts)
			})
		},
	}
	file.Register(command)
	flags.addAll(command)
	flags.AddTargets(command)
	command.Flags().StringArrayVar(&flags.options.Rerun, "rerun", nil, "start the \"once\" task `ID`, though its last outcome is unknown")
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		refused()
		return flagError(command, err)
	})
	return command
}

// ForExec reads "[FILE] [TASK...] [-- ARG...]", and loads the plan.
func (f *Flags) ForExec(file *PlanFile, args []string) (*plan.Plan, dagrun.Options, error) {
	opts, err := f.Options()
	if err != nil {
		return nil, opts, err
	}
	if dash := f.command.ArgsLenAtDash(); dash >= 0 && dash < len(args) {
		args, opts.Args = args[:dash], args[dash:]
	}
	opts.Targets = file.take(args)
	p, err := file.Load(f.command)
	return p, opts, err
}

func (f *Flags) addAll(command *cobra.Command) {
	f.AddRun(command)
	f.addLocal(command)
	f.AddRepair(command)
	flags, o := f.on(command), &f.options
	flags.StringArrayVar(&o.AllowEdit, "allow-edit", nil, "let a repair change the files that match `GLOB` without asking, protected ones excepted")
	flags.BoolVar(&o.AllowNetwork, "allow-network", false, "let the sandbox of a repair reach the network, where it can have real effects")
	flags.BoolVar(&o.Redo, "redo", false, "repeat the completed tasks whose inputs have changed")
	f.AddModel(command)
}

func resumeCommand() *cobra.Command {
	var flags Flags
	command := recordedCommand(&flags, engine.Resume, &cobra.Command{
		Use:   "resume [RUN]",
		Short: "Continue a failed, stopped or crashed run (default: the last)",
		Example: `  dagrun resume
  dagrun resume --reload          take the edits to the plan file
  dagrun resume --rerun migrate   start a "once" task again`,
		SuggestFor: []string{"continue", "retry"},
	})
	command.Flags().BoolVar(&flags.options.Reload, "reload", false, "take the edits to the plan file")
	command.Flags().BoolVar(&flags.options.Keep, "keep", false, "go on without repeating the completed tasks whose inputs have changed")
	command.Flags().StringArrayVar(&flags.options.Rerun, "rerun", nil, "do the task `ID` again, though it is \"once\" or has completed")
	command.Flags().StringArrayVar(&flags.options.Skip, "skip", nil, "go on without the task `ID`")
	command.Flags().StringArrayVar(&flags.options.SkipCleanup, "skip-cleanup", nil, "take the cleanups that the task `ID` has left due as done")
	command.Flags().BoolVar(&flags.options.NoAnswer, "no-answer", false, "skip the closing answer of a goal")
	flags.addAll(command)
	return command
}

func undoCommand() *cobra.Command {
	var flags Flags
	command := recordedCommand(&flags, engine.Undo, &cobra.Command{
		Use:        "undo [RUN]",
		Short:      "Run the undo of every task whose action started, dependents first",
		Example:    "  dagrun undo --dry-run\n  dagrun undo --yes",
		SuggestFor: []string{"rollback", "revert"},
	})
	flags.addShape(command)
	flags.AddView(command)
	flags.addLocal(command)
	command.Flags().Var(duration{&flags.options.Timeout}, "timeout", "limit on the whole undo")
	command.Flags().StringArrayVar(&flags.options.Skip, "skip", nil, "go on without the undo of task `ID`")
	return command
}

// recordedCommand makes command do something with a recorded run.
func recordedCommand(flags *Flags, do func(context.Context, engine.Which, engine.Options) (*dagrun.Result, error), command *cobra.Command) *cobra.Command {
	var runs records
	runs.register(command)
	command.Flags().BoolVar(&flags.options.DespiteNewer, "despite-newer", false, "go on though a newer run has since done the same tasks")
	command.RunE = func(command *cobra.Command, args []string) error {
		opts, err := flags.Options()
		if err != nil {
			return err
		}
		which, err := runs.named(args)
		if err != nil {
			return err
		}
		opts.Dir = runs.dir()
		err = flags.run(opts, &runs.PlanFile, func(ctx context.Context, opts dagrun.Options) (*dagrun.Result, error) {
			return do(ctx, which, agent.From(opts).Options)
		})
		if errors.Is(err, dagrun.ErrNothingToDo) {
			fmt.Fprintln(command.ErrOrStderr(), err)
			return nil
		}
		return err
	}
	return command
}

// run shows a local run, or the forecast of a dry one.
func (f *Flags) run(opts dagrun.Options, file *PlanFile, do func(context.Context, dagrun.Options) (*dagrun.Result, error)) error {
	var result *dagrun.Result
	err := f.Show(opts, f.continuation(file), func(ctx context.Context, opts dagrun.Options) (err error) {
		result, err = do(ctx, opts)
		return err
	})
	if opts.DryRun && result != nil {
		return errors.Join(err, f.printForecast(result.Forecast))
	}
	return err
}

func (f *Flags) continuation(file *PlanFile) term.Continuation {
	return func(runID string, undo bool) string {
		words := []string{"dagrun", "resume", journal.Short(runID)}
		if here, _ := filepath.Abs("."); file.dir() != "." && file.dir() != here {
			words = append(words, "-f", file.path)
		}
		if undo {
			words[1] = "undo"
		} else {
			words = append(words, f.repeated()...)
		}
		for i, word := range words {
			if quoted, err := syntax.Quote(word, syntax.LangBash); err == nil {
				words[i] = quoted
			}
		}
		return strings.Join(words, " ")
	}
}

// repeated returns the flags that a resume does not inherit, but for those that grant something.
func (f *Flags) repeated() (words []string) {
	if f.command.Name() == "run" {
		words = append(words, "--agent", "--replan")
	}
	for _, name := range []string{"replan", "agent", "monitor", "keep-going", "fail-fast", "undo-on-failure", "no-answer"} {
		if on, _ := f.command.Flags().GetBool(name); on {
			words = append(words, "--"+name)
		}
	}
	for _, model := range f.models {
		words = append(words, "--model", model)
	}
	if url := f.options.Model.BaseURL; url != "" && !strings.ContainsAny(url, "@?") { // those may hold a password
		words = append(words, "--base-url", url)
	}
	return words
}

func (f *Flags) printForecast(forecast []dagrun.Forecast) error {
	defer console.PrintTally(f.command.ErrOrStderr(), forecast)
	if !f.json {
		return console.PrintForecast(f.command.OutOrStdout(), forecast)
	}
	for _, task := range forecast {
		if err := printJSON(f.command.OutOrStdout(), map[string]any{
			"type": "task.forecast", "time": time.Now(), "run": "", "task": task.Task, "runs": task.Runs, "action": task.Action, "reason": task.Reason,
			"restores": task.Restores, "scripts": task.Scripts, "values": task.Values,
		}); err != nil {
			return err
		}
	}
	return nil
}
