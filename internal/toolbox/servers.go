package toolbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
)

// serverStartLimit leaves time for a launcher such as npx to install the server.
var serverStartLimit = time.Minute

// StartServer starts an MCP server, and asks for its tools.
type StartServer func(context.Context, *proc.Processes, proc.Command) (Server, error)

// Server is a running MCP server.
type Server interface {
	Tools() []ServerTool
	Close()
}

// ServerTool is one tool of a Server.
type ServerTool struct {
	Name string
	Spec plan.Tool
	Call func(context.Context, Call) (string, error)
}

func (b *Box) startServers(ctx context.Context) error {
	names := maputil.SortedKeys(b.config.Plan.MCP)
	if len(names) == 0 {
		return nil
	}
	if b.config.StartServer == nil {
		return fmt.Errorf("the plan has the MCP server %q, and this program has no MCP client; run it with the dagrun command", names[0])
	}
	ctx, cancel := context.WithTimeoutCause(ctx, serverStartLimit, fmt.Errorf("no answer in %s", plan.Duration(serverStartLimit)))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	b.servers = make([]Server, len(names))
	for i, name := range names {
		spec := b.config.Plan.MCP[name]
		command := proc.Command{Run: spec.Run, Dir: b.config.Dir, Env: environ.With(b.config.serverEnv(), spec.Env)}
		group.Go(func() (err error) {
			if b.servers[i], err = b.config.StartServer(ctx, b.config.Processes, command); err != nil {
				return fmt.Errorf("MCP server %q did not start: %w", name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, server := range b.servers {
		for _, t := range server.Tools() {
			run := func(ctx context.Context, call Call) error {
				text, err := t.Call(ctx, call)
				return deliver(call.Stdout, text, err)
			}
			if err := b.add(names[i]+"."+t.Name, entry{kindMCP, t.Spec, run}); err != nil {
				return err
			}
		}
	}
	return nil
}

// serverEnv is Env without the model's key, unless the plan itself sets that variable.
func (c *Config) serverEnv() []string {
	_, inEnv := c.Plan.Env[policy.ModelKey]
	if _, isParam := c.Plan.Params[policy.ModelKey]; inEnv || isParam {
		return c.Env
	}
	return slices.DeleteFunc(slices.Clone(c.Env), func(entry string) bool { return strings.HasPrefix(entry, policy.ModelKey+"=") })
}
