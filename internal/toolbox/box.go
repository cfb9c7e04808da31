// Package toolbox holds and calls the tools of a run: declared, built-in, MCP and Go tools.
package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/dagrun/internal/argschema"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

const (
	kindDeclared = "declared"
	kindBuiltin  = "builtin"
	kindMCP      = "mcp"
	kindGo       = "go"
)

// Config says which tools a Box holds, and where they work.
type Config struct {
	Plan  *plan.Plan
	Funcs []tool.Func
	// Dir is the plan's folder. Default: Plan.Dir.
	Dir string
	// StateDir is hidden from the built-in file tools.
	StateDir string
	// Private, if set, returns the absolute paths of more files to hide from them.
	Private func() []string
	// Hide, if set, picks more by their path from Dir, with slashes. info is nil for one that does not exist.
	Hide func(path string, info fs.FileInfo) bool
	// ToolsFile is another plan file that Plan's tools came from. Like Plan.File, it cannot be written.
	ToolsFile string
	// Disposable says that Dir is a copy, in which the file tools may change programs too.
	Disposable bool
	// Env is the whole environment of calls that bring none. MCP servers get it without the model's key.
	Env []string
	// Processes runs declared tools and MCP servers. Close it after the Box.
	Processes *proc.Processes
	// StartServer is nil in a program that links no MCP client.
	StartServer StartServer
}

// Call is one use of a tool.
type Call struct {
	Name string
	Args plan.Args
	// Dir is the task's folder. A declared tool runs there unless it has a Dir, and the file tools' paths start there.
	Dir string
	// Env is the whole environment of a declared tool, to which its own is added. Nil means Config.Env.
	Env []string
	// Stdout gets the result. Nil discards.
	Stdout, Stderr io.Writer
}

// Box holds the tools of a run. It is safe for concurrent use.
type Box struct {
	config  Config
	tools   map[string]entry
	servers []Server
	closers []func()
}

type entry struct {
	kind string
	spec plan.Tool
	run  func(context.Context, Call) error
}

// Describe returns the declared, built-in and Go tools, and starts nothing. MCP tools are known only to an open Box.
func Describe(p *plan.Plan, funcs []tool.Func) map[string]plan.Tool {
	box, _ := newBox(Config{Plan: p, Funcs: funcs}) // Open reports what is wrong
	return box.Specs()
}

// Open gathers the tools, and starts the plan's MCP servers. Only the start is bound to ctx; the servers run until Close.
func Open(ctx context.Context, config Config) (*Box, error) {
	box, err := newBox(config)
	if err == nil {
		err = box.startServers(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, box.Close())
	}
	return box, nil
}

// newBox returns the valid tools even with an error.
func newBox(config Config) (*Box, error) {
	if config.Plan == nil {
		config.Plan = &plan.Plan{}
	}
	dir, err := filepath.Abs(cmp.Or(config.Dir, config.Plan.Dir))
	config.Dir = dir
	b := &Box{config: config, tools: map[string]entry{}}
	problems := []error{err}
	for name, spec := range config.Plan.Tools {
		b.tools[name] = entry{kindDeclared, spec, b.runDeclared}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(config.Plan.Builtins))) {
		problems = append(problems, b.addBuiltin(name))
	}
	for _, f := range config.Funcs {
		name, spec, err := f.Describe()
		if err == nil {
			err = b.add(name, entry{kindGo, spec, func(ctx context.Context, call Call) error { return runFunc(ctx, f, call) }})
		}
		problems = append(problems, err)
	}
	return b, errors.Join(problems...)
}

func (b *Box) add(name string, e entry) error {
	if other, taken := b.tools[name]; taken {
		return fmt.Errorf("two tools are named %q (%s and %s); rename one", name, other.kind, e.kind)
	}
	b.tools[name] = e
	return nil
}

// Specs describes every tool, by name.
func (b *Box) Specs() map[string]plan.Tool {
	specs := make(map[string]plan.Tool, len(b.tools))
	for name, e := range b.tools {
		specs[name] = e.spec
	}
	return specs
}

// Kind returns "declared", "builtin", "mcp" or "go", and "" for an unknown name.
func (b *Box) Kind(name string) string { return b.tools[name].kind }

// Call checks the arguments against the tool's schema, and calls it.
func (b *Box) Call(ctx context.Context, call Call) (err error) {
	e, known := b.tools[call.Name]
	if !known {
		return b.unknown(call.Name)
	}
	if call.Name != invocation.Program {
		call.Args, err = argschema.Prepare(e.spec.Parameters, call.Args)
	}
	if err != nil {
		return fmt.Errorf("wrong arguments for tool %s: %w", call.Name, err)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	call.Stdout, call.Stderr = cmp.Or(call.Stdout, io.Discard), cmp.Or(call.Stderr, io.Discard)
	call.Dir = resolve(b.config.Dir, call.Dir)
	if limit := e.spec.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(limit), fmt.Errorf("tool %s timed out after %s", call.Name, limit))
		defer cancel()
	}
	if err = e.run(ctx, call); ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return context.Cause(ctx)
	}
	return err
}

func (b *Box) unknown(name string) error {
	names := slices.Sorted(maps.Keys(b.tools))
	if len(names) == 0 {
		return fmt.Errorf("there is no tool %q, nor any other; declare it under tools", name)
	}
	return fmt.Errorf("there is no tool %q; the tools are: %s%s", name, strings.Join(names, ", "), spell.Suggest(name, names))
}

func (b *Box) runDeclared(ctx context.Context, call Call) error {
	spec, err := fields.FillTool(b.tools[call.Name].spec, call.Args)
	if err != nil {
		return fmt.Errorf("tool %s: %w", call.Name, err)
	}
	if spec.Dir != "" {
		call.Dir = resolve(b.config.Dir, spec.Dir)
	}
	if call.Env == nil {
		call.Env = b.config.Env
	}
	return b.config.Processes.Run(ctx, proc.Command{
		Run: spec.Run, Dir: call.Dir, Env: environ.With(call.Env, spec.Env), Stdout: call.Stdout, Stderr: call.Stderr,
	})
}

// Close stops the MCP servers, and waits until they are gone.
func (b *Box) Close() error {
	var stopping sync.WaitGroup
	for _, s := range b.servers {
		if s != nil {
			stopping.Go(s.Close)
		}
	}
	stopping.Wait()
	for _, release := range b.closers {
		release()
	}
	return nil
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
