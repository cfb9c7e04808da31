package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.com/dagrun"
	"example.com/dagrun/internal/textfile"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

func runCommand() *cobra.Command {
	var flags Flags
	var batch string
	command := &cobra.Command{
		Use:   `run "GOAL"`,
		Short: "Have a model plan for a goal, run the plan, repair it, and answer",
		Long:  "Have a model plan for a goal, run the plan, repair it, and answer.\nTo run a plan file, use \"dagrun exec\".",
		Example: `  dagrun run "Build for Linux and macOS, then write checksums"
  dagrun run "Restart whichever service is unhealthy" --tools ops.yaml
  dagrun run --batch goals.txt --tools ops.yaml`,
		RunE: func(_ *cobra.Command, args []string) error {
			opts, err := flags.Options()
			switch {
			case err != nil:
				return err
			case batch != "" && len(args) == 0:
				return flags.runBatch(opts, batch)
			case batch != "":
				return Usage("give a goal or --batch, not both")
			case len(args) == 1 && isPlanFile(args[0]) && !strings.Contains(args[0], " "):
				return Usage(`"dagrun run" takes a goal in words; to run a plan file, use "dagrun exec %s"`, args[0])
			}
			_, err = flags.runGoal(opts, strings.Join(args, " "))
			return err
		},
	}
	flags.addAll(command)
	flags.addPlanning(command)
	command.Flags().BoolVar(&flags.options.NoAnswer, "no-answer", false, "skip the closing answer")
	command.Flags().BoolVar(&flags.options.NoCache, "no-cache", false, "plan afresh, though a plan for this goal has worked before")
	command.Flags().StringVar(&batch, "batch", "", "run each line of `FILE` as a goal, and print the success rate")
	for _, alwaysOn := range []string{"replan", "agent"} {
		_ = command.Flags().MarkHidden(alwaysOn)
	}
	return command
}

func (f *Flags) runGoal(opts dagrun.Options, goal string) (result *dagrun.Result, err error) {
	err = f.run(opts, &PlanFile{}, func(ctx context.Context, opts dagrun.Options) (*dagrun.Result, error) {
		result, err = dagrun.Run(ctx, goal, opts)
		return result, err
	})
	if refusal, ok := errors.AsType[*dagrun.ApprovalError](err); ok && !refusal.Declined {
		fmt.Fprintln(f.command.ErrOrStderr(), "The plan was:")
		_ = term.Tree(f.command.ErrOrStderr(), refusal.Plan)
	}
	return result, err
}

func (f *Flags) runBatch(opts dagrun.Options, path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	var goals []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			goals = append(goals, line)
		}
	}
	if goals == nil {
		return Usage("%s has no goals; write one a line", path)
	}
	out := f.command.OutOrStdout()
	if f.json {
		out = f.command.ErrOrStderr()
	}
	items, stopped := dagrun.Batch(goals, func(goal string) (*dagrun.Result, error) { return f.runGoal(opts, goal) })
	results := term.NewTable(out)
	for _, item := range items {
		if item.Err == nil {
			results.Row("completed", term.Shorten(item.Goal))
		} else {
			results.Row("failed", term.Shorten(item.Goal), term.Shorten(item.Err.Error()))
		}
	}
	if len(items) > 0 {
		results.Row(fmt.Sprintf("Success rate: %d/%d (%.0f%%)", items.Succeeded(), len(items), 100*items.SuccessRate()))
	}
	if err := cmp.Or(stopped, results.Flush()); err != nil || items.Succeeded() == len(goals) {
		return err
	}
	return shown{errors.New("some goals failed")}
}

// planWriter prints or saves a plan that a model wrote.
type planWriter struct {
	path      string
	overwrite bool
}

func (w *planWriter) register(command *cobra.Command) {
	command.Flags().StringVarP(&w.path, "out", "o", "", "write the plan to `FILE`, as YAML if its name says so")
	command.Flags().BoolVar(&w.overwrite, "force", false, "let -o replace a file that exists")
}

// check comes before the model is paid.
func (w *planWriter) check() error {
	if info, err := os.Stat(w.path); err == nil && info.Mode().IsRegular() && info.Size() > 0 && !w.overwrite {
		return Usage("%s exists; choose another name, or replace it with --force", w.path)
	}
	if _, err := os.Stat(filepath.Dir(w.path)); err != nil {
		return Usage("cannot write %s: its folder does not exist", w.path)
	}
	return nil
}

// write shows the plan as a tree on stderr, and gives the file itself to stdout or -o.
func (w *planWriter) write(command *cobra.Command, p *plan.Plan, asYAML bool) error {
	data, err := plan.Marshal(p, textfile.IsYAML(w.path) || asYAML && !textfile.IsJSON(w.path))
	if err != nil {
		return err
	}
	_ = term.Tree(command.ErrOrStderr(), p)
	hasSteps := false
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *plan.Task) { hasSteps = hasSteps || t.IsStep() })
	}
	if hasSteps {
		fmt.Fprintln(command.ErrOrStderr(), `Some tasks are steps for a model: give each a "run" or a "tool", or run the plan with --agent.`)
	}
	return writeOutput(command, w.path, func(out io.Writer) error { _, err := out.Write(data); return err })
}

// modelCommand makes command print the plan that write gets from a model.
func modelCommand(command *cobra.Command, write func(context.Context, dagrun.Options, []string) (p *plan.Plan, asYAML bool, err error)) *cobra.Command {
	var flags Flags
	var writer planWriter
	command.RunE = func(command *cobra.Command, args []string) error {
		opts, err := flags.Options()
		if err = cmp.Or(err, writer.check()); err != nil {
			return err
		}
		var p *plan.Plan
		asYAML, stdout := false, command.OutOrStdout()
		command.SetOut(command.ErrOrStderr()) // progress must not mix with the plan
		err = flags.Show(opts, nil, func(ctx context.Context, opts dagrun.Options) (err error) {
			p, asYAML, err = write(ctx, opts, args)
			return err
		})
		if command.SetOut(stdout); err != nil {
			return err
		}
		if reasoning := p.Extra["x-reasoning"]; flags.reasoning && reasoning != nil {
			fmt.Fprintln(command.ErrOrStderr(), "Reasoning:", term.Clean(string(reasoning)))
		}
		return writer.write(command, p, asYAML)
	}
	writer.register(command)
	flags.AddModel(command)
	flags.addPlanning(command)
	command.Flags().BoolVar(&flags.options.AllowShell, "allow-shell", false, "let the model write scripts, though it has tools")
	command.Flags().BoolVar(&flags.options.Agent, "agent", false, "let the model write steps for a model to do")
	command.Flags().BoolVar(&flags.options.NoCache, "no-cache", false, "plan afresh, though a plan for this goal has worked before")
	command.Flags().BoolVar(&flags.reasoning, "reasoning", false, "ask for the model's reasoning, and show it")
	return command
}

func planCommand() *cobra.Command {
	return modelCommand(&cobra.Command{
		Use:     `plan "GOAL"`,
		Short:   "Have a model write a plan; runs nothing",
		Example: `  dagrun plan "Test, then build a release for three platforms" -o release.yaml`,
	}, func(ctx context.Context, opts dagrun.Options, args []string) (*plan.Plan, bool, error) {
		p, err := dagrun.Plan(ctx, strings.Join(args, " "), opts)
		return p, false, err
	})
}

func decomposeCommand() *cobra.Command {
	var file PlanFile
	command := &cobra.Command{
		Use:               "decompose [FILE] TASK",
		Short:             "Have a model split one task into subtasks, and print the new plan",
		Example:           "  dagrun decompose plan.yaml migrate --strategy sequential --depth 2",
		ValidArgsFunction: file.CompleteTasks,
	}
	file.Register(command)
	return modelCommand(command, func(ctx context.Context, opts dagrun.Options, args []string) (*plan.Plan, bool, error) {
		if args = file.take(args); len(args) != 1 {
			return nil, false, Usage("name the one task to split")
		}
		p, err := file.Load(command)
		if err == nil {
			p, err = dagrun.Decompose(ctx, p, args[0], opts)
		}
		return p, textfile.IsYAML(file.path), err
	})
}
