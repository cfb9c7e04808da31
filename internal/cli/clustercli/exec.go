package clustercli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/cli"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

func execCommand(server *connection) *cobra.Command {
	var flags cli.Flags
	var file cli.PlanFile
	var opts cluster.Options
	var detach bool
	var rerun []string
	command := &cobra.Command{
		Use:   "exec [FILE] [TASK...] [-- ARG...]",
		Short: "Submit a plan, and show its run",
		Long: `Submit a plan, and show its run. Ctrl-C cancels the run; a second one leaves without waiting.
If this process is killed or its terminal closes, the run goes on.`,
		Example:           "  dagrun-cluster exec plan.json\n  dagrun-cluster exec release.yaml deploy --set STAGE=prod --detach",
		ValidArgsFunction: file.CompleteTasks,
		RunE: func(command *cobra.Command, args []string) (err error) {
			var p *plan.Plan
			if p, opts.Options, err = flags.ForExec(&file, args); err != nil {
				return err
			}
			opts.Rerun = rerun
			connected := false
			err = server.with(command.Context(), nil, func(c *cluster.Cluster) error {
				connected = true
				if detach {
					return submit(command, c, p, opts)
				}
				return flags.Show(opts.Options, nil, func(ctx context.Context, watched dagrun.Options) error {
					opts.Options = watched
					return execute(ctx, c, p, opts)
				})
			})
			if !connected { // a bad plan is the first thing to tell
				err = cmp.Or(cluster.Check(p, opts, os.Getenv(cluster.KeyVariable)), err)
			}
			return err
		},
	}
	file.Register(command)
	command.Flags().BoolVarP(&detach, "detach", "d", false, "print the run's id, and leave it running")
	flags.AddRun(command)
	flags.AddTargets(command)
	command.Flags().StringArrayVar(&rerun, "rerun", nil, "start the \"once\" task `ID`, though its last outcome is unknown")
	command.Flags().BoolVar(&opts.Unattended, "unattended", false,
		"decline the questions that --yes does not answer, and do not wait for approve")
	command.Flags().DurationVar(&opts.LostAfter, "lost-after", cluster.DefaultLostAfter,
		"how long a worker may be silent before its tasks run elsewhere")
	flags.AddRepair(command)
	flags.AddModel(command)
	command.Flags().Lookup("concurrency").Usage = "run at most `N` tasks at once (default: the slots of the workers)"
	for _, local := range []string{"base-url", "no-learn"} {
		command.Flags().Lookup(local).Hidden = true
	}
	return command
}

func submit(command *cobra.Command, c *cluster.Cluster, p *plan.Plan, opts cluster.Options) error {
	run, err := c.Submit(command.Context(), p, opts)
	if err != nil {
		return err
	}
	for _, warning := range run.Warnings {
		say(command, "warning: %s", warning)
	}
	say(command, "Follow it with: dagrun-cluster attach %s", journal.Short(run.RunID))
	line := []byte(run.RunID)
	if asJSON, _ := command.Flags().GetBool("json"); asJSON {
		line, _ = json.Marshal(map[string]any{"type": "run.submitted", "time": time.Now(), "run": run.RunID}, json.Deterministic(true))
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "%s\n", line)
	return err
}

// execute cancels the run when ctx ends, unless that is because the terminal has gone.
func execute(ctx context.Context, c *cluster.Cluster, p *plan.Plan, opts cluster.Options) error {
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	second, leave, ended := opts.Kill, make(chan struct{}), make(chan struct{})
	defer close(ended)
	opts.Kill = leave
	defer context.AfterFunc(ctx, func() {
		defer close(leave)
		if !errors.Is(context.Cause(ctx), proc.Interrupted{Signal: syscall.SIGHUP}) {
			cancel()
			select {
			case <-second:
			case <-ended:
			}
		}
	})()
	_, err := c.Exec(running, p, opts)
	return err
}

func attachCommand(server *connection) *cobra.Command {
	var flags cli.Flags
	command := &cobra.Command{
		Use:   "attach RUN",
		Short: "Show a run from its start, and end as it does; Ctrl-C leaves it running",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			opts, err := flags.Options()
			if err != nil {
				return err
			}
			return server.with(command.Context(), nil, func(c *cluster.Cluster) error {
				return flags.Show(opts, nil, func(ctx context.Context, opts dagrun.Options) error {
					_, err := c.Follow(ctx, args[0], opts)
					return err
				})
			})
		},
	}
	flags.AddView(command)
	return command
}

func cancelCommand(server *connection) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel RUN",
		Short: "Stop a run's tasks, and run its cleanups",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return server.with(command.Context(), nil, func(c *cluster.Cluster) error {
				err := c.Cancel(command.Context(), args[0])
				if errors.Is(err, cluster.ErrEnded) {
					say(command, "Run %s has already ended.", journal.Short(args[0]))
					return nil
				} else if err == nil {
					say(command, "Run %s is being cancelled. Watch it end with: dagrun-cluster attach %[1]s", journal.Short(args[0]))
				}
				return err
			})
		},
	}
}

func say(command *cobra.Command, format string, args ...any) {
	fmt.Fprintln(command.ErrOrStderr(), term.Clean(fmt.Sprintf(format, args...)))
}
