package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/console"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func applyCommand() *cobra.Command {
	var flags Flags
	var runs records
	var diff bool
	command := &cobra.Command{
		Use:   "apply [RUN]",
		Short: "Show the repair that a run has saved, and apply it",
		Example: `  dagrun apply && dagrun resume
  dagrun apply --diff | git apply`,
		RunE: func(command *cobra.Command, args []string) error {
			opts, err := flags.Options()
			if err != nil {
				return err
			}
			which, err := runs.named(args)
			if err != nil {
				return err
			}
			if opts.Dir = runs.dir(); diff {
				text, err := engine.ProposedDiff(command.Context(), which, agent.From(opts).Options)
				return errors.Join(err, term.WriteDiff(command.OutOrStdout(), text))
			}
			return flags.apply(which, agent.From(opts).Options, &runs.PlanFile)
		},
	}
	runs.register(command)
	set := flags.on(command)
	set.BoolVar(&diff, "diff", false, "print the diff for \"git apply\", and change nothing")
	set.BoolVarP(&flags.options.DryRun, "dry-run", "n", false, "show the repair, and change nothing")
	set.BoolVarP(&flags.approve, "yes", "y", false, "apply it without asking, unless it changes a protected file")
	set.StringArrayVar(&flags.set, "set", nil, "give a secret parameter of the run again, as `NAME=VALUE`")
	return command
}

func (f *Flags) apply(which engine.Which, opts engine.Options, file *PlanFile) error {
	ctx, _, stop := console.Signals(f.command.Context())
	defer stop()
	stderr := f.command.ErrOrStderr()
	view := term.NewView(term.Config{Mode: term.Quiet, Stdin: os.Stdin, Stdout: io.Discard, Stderr: stderr, Getenv: os.Getenv})
	if opts.Yes = f.approve; view.Attended() {
		opts.Approve = view.Ask
	}
	var unshown error
	applied, runID, err := engine.Apply(ctx, which, opts, func(q scheduler.Question) { unshown = term.ShowProposal(stderr, q) })
	view.Close()
	if slices.ContainsFunc(applied, func(p *plan.Patch) bool { return !(journal.Proposal{Patch: p}).OnlyText() }) {
		fmt.Fprintln(stderr, "Applied. To continue:", term.Clean(f.continuation(file)(runID, false)))
	} else if applied != nil {
		fmt.Fprintln(stderr, "Applied.")
	}
	return errors.Join(err, unshown)
}
