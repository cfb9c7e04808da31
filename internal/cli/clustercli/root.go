// Package clustercli is the command line of dagrun-cluster.
package clustercli

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/log"

	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/cli"
)

// Root returns the dagrun-cluster command.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "dagrun-cluster",
		Short: "Run a plan across machines, on Temporal",
		Long: `Run a plan across machines, on Temporal.

The connection comes from Temporal's own settings: TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE,
TEMPORAL_API_KEY, TEMPORAL_TLS and the like, or the profile that TEMPORAL_PROFILE names.
` + cluster.KeyVariable + `, set to one value everywhere, encrypts runs.`,
		Example: `  temporal server start-dev       a server on this machine
  dagrun-cluster worker           in the project's folder, on each machine
  dagrun-cluster exec plan.json   submit a plan, and watch it`,
		Version: cli.Root().Version,
	}
	var server connection
	flags := root.PersistentFlags()
	flags.StringVar(&server.address, "address", "", "Temporal's `HOST:PORT` (default: $TEMPORAL_ADDRESS, or localhost:7233)")
	flags.StringVar(&server.namespace, "namespace", "", "Temporal's namespace `NAME` (default: $TEMPORAL_NAMESPACE, or default)")
	flags.StringVar(&server.name, "cluster", "",
		"the `NAME` that a project's workers and runs share (default: $"+cluster.NameVariable+", or dagrun)")
	root.AddCommand(workerCommand(&server), execCommand(&server), attachCommand(&server),
		cancelCommand(&server), approveCommand(&server), cli.VersionCommand())
	return root
}

// connection holds the flags that override the environment.
type connection struct{ address, namespace, name string }

// with calls do with a connection. logger receives the SDK's messages, and may be nil.
func (c *connection) with(ctx context.Context, logger *slog.Logger, do func(*cluster.Cluster) error) error {
	cfg, err := cluster.FromEnv()
	if err != nil {
		return err
	}
	cfg.Temporal.HostPort, cfg.Temporal.Namespace = cmp.Or(c.address, cfg.Temporal.HostPort), cmp.Or(c.namespace, cfg.Temporal.Namespace)
	cfg.Name = cmp.Or(c.name, cfg.Name)
	if logger != nil {
		cfg.Temporal.Logger = log.NewStructuredLogger(logger)
	}
	connected, err := cluster.Dial(ctx, cfg)
	if err != nil {
		return err
	}
	defer connected.Close()
	return do(connected)
}
