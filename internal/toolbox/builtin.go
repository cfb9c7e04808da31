package toolbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

// maxContentBytes bounds a file or a reply that a built-in tool returns.
const maxContentBytes = 4 << 20

var errTooLarge = errors.New("the most that a built-in tool reads at once; use a command for it")

// taskDir is the context key of Call.Dir.
type taskDir struct{}

// Builtin is a built-in tool that another package has made for one Box. Close may be nil.
type Builtin struct {
	Func    tool.Func
	Timeout time.Duration
	Close   func()
}

var registered = map[string]func(*plan.Plan) Builtin{}

// Register adds a built-in tool. Call it from an init function.
func Register(name string, open func(*plan.Plan) Builtin) { registered[name] = open }

func (b *Box) addBuiltin(name string) error {
	files := folder{
		dir: b.config.Dir, stateDir: b.config.StateDir, code: b.config.codeFiles(),
		private: b.config.Private, hide: b.config.Hide, disposable: b.config.Disposable,
	}
	var f tool.Func
	var timeout time.Duration
	switch name {
	case "read_file":
		f = tool.New(name, "Read a text file: all of it, or numbered lines from start_line. Read a long file by lines.", files.read).ReadOnly()
	case "write_file":
		f = tool.New(name, "Create or replace a text file, and any folders above it.", files.write)
	case "edit_file":
		f = tool.New(name, "Replace one exact piece of a text file.", files.edit)
	case "list_files":
		f = tool.New(name, "List the files in a folder and below it, one path a line.", files.list).ReadOnly()
	case "search":
		f = tool.New(name, "Find the lines of text files that match a regular expression, as PATH:LINE:TEXT.", files.search).ReadOnly()
	default:
		if registered[name] == nil {
			return fmt.Errorf("there is no built-in tool %q; validate the plan to see their names", name)
		}
		builtin := registered[name](b.config.Plan)
		f, timeout = builtin.Func, builtin.Timeout
		if builtin.Close != nil {
			b.closers = append(b.closers, builtin.Close)
		}
	}
	_, spec, err := f.Describe()
	if err != nil {
		return err
	}
	spec.Timeout = plan.Duration(timeout)
	return b.add(name, entry{kindBuiltin, spec, func(ctx context.Context, call Call) error {
		return runFunc(context.WithValue(ctx, taskDir{}, call.Dir), f, call)
	}})
}

// ReadContent refuses what is too large, because part of a file would pass for the whole.
func ReadContent(r io.Reader, what string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxContentBytes+1))
	if len(content) > maxContentBytes {
		return nil, fmt.Errorf("%s is larger than %s, %w", what, humanize.IBytes(maxContentBytes), errTooLarge)
	}
	return content, err
}

// codeFiles returns the plan's files, and the scripts that its tools and servers hand to an interpreter.
func (c *Config) codeFiles() []string {
	files := append(c.Plan.Files(), c.Plan.File, c.ToolsFile)
	add := func(run plan.Command, dir string) {
		interpreted := false
		for _, word := range append(strings.Fields(run.Script), run.Argv...) {
			if strings.HasPrefix(word, "-") {
				continue
			}
			if interpreted {
				files = append(files, resolve(resolve(c.Dir, dir), strings.Trim(word, `"';`)))
			}
			interpreted = proc.RunsScripts(word)
		}
	}
	for _, declared := range c.Plan.Tools {
		add(declared.Run, declared.Dir)
	}
	for _, server := range c.Plan.MCP {
		add(server.Run, "")
	}
	return files
}
