package clustercli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/cli"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func approveCommand(server *connection) *cobra.Command {
	var decline, show bool
	command := &cobra.Command{
		Use:   "approve RUN [TASK]",
		Short: "Say yes to the confirm or the repair that a run waits on",
		Long: `Say yes to the confirm or the repair that a run waits on. Name the task if there are several.
At a terminal, a repair is shown as a diff and asked about first.`,
		Example: "  dagrun-cluster approve 5e1f09c2 --show\n  dagrun-cluster approve 5e1f09c2 deploy\n  dagrun-cluster approve 5e1f09c2 --no",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			return server.with(command.Context(), nil, func(c *cluster.Cluster) error {
				questions, err := c.Questions(command.Context(), args[0])
				if err != nil {
					return err
				}
				if questions, err = choose(questions, args, show); err != nil {
					return err
				}
				if show {
					return describe(command, questions)
				}
				return respond(command, c, args[0], questions[0], !decline)
			})
		},
	}
	command.Flags().BoolVar(&decline, "no", false, "decline")
	command.Flags().BoolVar(&show, "show", false, "print the questions, and answer none")
	command.MarkFlagsMutuallyExclusive("no", "show")
	return command
}

// choose returns the questions that "RUN [TASK]" means: at least one, and more only if several may be.
func choose(questions []cluster.Question, args []string, several bool) ([]cluster.Question, error) {
	run := journal.Short(args[0])
	if len(questions) == 0 {
		return nil, fmt.Errorf("run %s is not waiting for an answer", run)
	}
	var tasks []string
	for _, q := range questions {
		tasks = append(tasks, q.Task)
	}
	if len(args) > 1 {
		questions = slices.DeleteFunc(questions, func(q cluster.Question) bool {
			return q.Task != args[1] && !slices.Contains(q.Owners, args[1])
		})
	}
	if len(questions) == 0 || len(questions) > 1 && !several {
		return nil, cli.Usage("run %s waits for answers about %s; name one of them", run, strings.Join(tasks, ", "))
	}
	return questions, nil
}

func describe(command *cobra.Command, questions []cluster.Question) error {
	var asked []scheduler.Question
	for _, q := range questions {
		asked = append(asked, q.Question)
	}
	text, err := plan.Marshal(asked, true)
	if err != nil {
		return err
	}
	clean := term.CleanWriter(command.OutOrStdout())
	_, err = clean.Write(text)
	return errors.Join(err, clean.Close())
}

func respond(command *cobra.Command, c *cluster.Cluster, run string, q cluster.Question, yes bool) (err error) {
	if yes && q.Patch != nil {
		view := term.NewView(term.Config{Mode: term.Quiet, Stdin: os.Stdin, Stdout: command.OutOrStdout(), Stderr: command.ErrOrStderr()})
		if view.Attended() {
			yes, err = view.Ask(command.Context(), q.Question)
		} else {
			err = describe(command, []cluster.Question{q})
		}
		view.Close()
		if err != nil {
			return err
		}
	}
	if err := c.Answer(command.Context(), run, q.ID, yes); err != nil {
		return err
	}
	if yes {
		say(command, "Approved %s.", q.Task)
	} else {
		say(command, "Declined %s.", q.Task)
	}
	return nil
}
