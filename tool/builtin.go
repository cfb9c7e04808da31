package tool

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/dagrun/plan"
)

// maxContentBytes bounds a file or a reply that a built-in tool returns.
const maxContentBytes = 4 << 20

// taskDir is the context key of Call.Dir.
type taskDir struct{}

func (b *Box) addBuiltin(name string) error {
	files := folder{dir: b.config.Dir, stateDir: b.config.StateDir, code: b.config.codeFiles()}
	var f Func
	switch name {
	case "read_file":
		f = New(name, "Read a text file and return its content.", files.read).ReadOnly()
	case "write_file":
		f = New(name, "Create or replace a text file, and any folders above it.", files.write)
	case "list_files":
		f = New(name, "List the files in a folder and below it, one path a line.", files.list).ReadOnly()
	case "search":
		f = New(name, "Find the lines of text files that match a regular expression, as PATH:LINE:TEXT.", files.search).ReadOnly()
	case "http":
		b.web = newWeb(b.config.Plan.Hosts)
		f = New(name, "Make an HTTP request and return the reply's body. Hosts allowed: "+b.web.hostList()+".", b.web.request)
		f.spec.Timeout = plan.Duration(time.Minute)
	case "calculate":
		f = New(name, "Work out an arithmetic expression and return the number.", calculate).ReadOnly()
	default:
		return fmt.Errorf("there is no built-in tool %q; validate the plan to see their names", name)
	}
	return b.add(name, entry{kindBuiltin, f.spec, func(ctx context.Context, call Call) error {
		return f.run(context.WithValue(ctx, taskDir{}, call.Dir), call)
	}})
}

// readContent refuses what is too large, because part of a file would pass for the whole.
func readContent(r io.Reader, what string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxContentBytes+1))
	if len(content) > maxContentBytes {
		return nil, fmt.Errorf("%s is larger than %s, the most that a built-in tool reads; use a command for it", what, humanize.IBytes(maxContentBytes))
	}
	return content, err
}
