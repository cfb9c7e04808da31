package clustercli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/cli"
	"example.com/dagrun/internal/console"
)

func workerCommand(server *connection) *cobra.Command {
	var opts cluster.WorkerOptions
	command := &cobra.Command{
		Use:   "worker",
		Short: "Run tasks in this folder, with this environment",
		Long: `Run tasks in this folder, with this environment. Whoever can submit to the cluster can run commands here.

At the first signal the worker leaves its queues, and ends when its running tasks have.
The second stops those too, and they run again elsewhere.`,
		Example: "  dagrun-cluster worker --slots 8\n  dagrun-cluster worker --queue gpu --queue default",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if opts.Slots < 1 && (command.Flags().Changed("slots") || command.Flags().Changed("concurrency")) {
				return cli.Usage("--slots is %d; it must be at least 1", opts.Slots)
			}
			ctx, second, stop := console.Signals(command.Context())
			defer stop()
			stderr := command.ErrOrStderr()
			opts.Abandon, opts.Logger = second, slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{ReplaceAttr: omitEmpty}))
			warnings := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
			return server.with(ctx, warnings, func(c *cluster.Cluster) error { return c.Work(ctx, opts) })
		},
	}
	flags := command.Flags()
	flags.IntVar(&opts.Slots, "slots", 0, "run at most `N` tasks at once (default: the CPU count, at least 4)")
	flags.IntVarP(&opts.Slots, "concurrency", "j", 0, "the same as --slots `N`")
	flags.StringSliceVar(&opts.Queues, "queue", nil,
		"serve the tasks of the queue `NAME`; tasks that name none are on default (default: default)")
	flags.DurationVar(&opts.Grace, "grace", 0, "time that a stopped task has before it is killed (default: 10s)")
	flags.BoolVar(&opts.CacheWrite, "cache-write", false, "upload results to the shared cache, from which other workers take generated files")
	return command
}

func omitEmpty(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.String() == "" {
		return slog.Attr{}
	}
	return attr
}
