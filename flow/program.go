package flow

import (
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// program is a graph as the engine knows it.
type program struct {
	graph *Graph
	plan  *plan.Plan
}

func (p *program) Plan() *plan.Plan { return p.plan }

func (p *program) Fits(then *plan.Task, output string) error {
	id, _, _ := strings.Cut(then.ID, "[")
	n := p.graph.byID[id]
	if n == nil || then.From().Model {
		return nil
	}
	_, err := n.result.fits(output, then.Tool == "" || then.Args[invocation.TextArg] == true)
	return err
}

func (p *program) CanUndo(e *record.Execution) error {
	args := plan.CallIn(e.Task.Undo).Args
	n, err := p.graph.called(args)
	if err != nil || e.Output == nil && e.Ended { // the step itself asks for an output that was not stored
		return err
	}
	var output string
	if e.Output != nil {
		output = string(*e.Output)
	}
	_, err = n.valueToUndo(e, output, args[invocation.TextArg] == true)
	return err
}

// programHash identifies this build. A function can call any other, so no smaller part would do.
var programHash = sync.OnceValues(func() (string, error) {
	path, err := os.Executable()
	if runtime.GOOS == "linux" { // this is the file that runs, even once a rebuild has replaced it
		path, err = "/proc/self/exe", nil
	}
	if err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := xxh3.New()
	_, err = io.Copy(hash, file)
	return strconv.FormatUint(hash.Sum64(), 16), err
})
