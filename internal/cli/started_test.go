package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	scriptCommands["started"], scriptCommands["put"], scriptCommands["runid"] = startedCommand, putCommand, runIDCommand
}

// startedCommand is "started ID...": the events on stdout start exactly these tasks, in any order.
func startedCommand(ts *testscript.TestScript, _ bool, args []string) {
	events := printedEvents(ts)
	var ids []string
	for _, event := range events {
		if event["type"] == "task.started" {
			ids = append(ids, event["task"].(string))
		}
	}
	if slices.Sort(ids); len(events) == 0 || !slices.Equal(ids, slices.Sorted(slices.Values(args))) {
		ts.Fatalf("%q started in %d events, want %q", ids, len(events), args)
	}
}

// putCommand is "put FILE LINE...": write the file, which keeps its mode, or is made executable.
func putCommand(ts *testscript.TestScript, _ bool, args []string) {
	path := ts.MkAbs(args[0])
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	ts.Check(os.WriteFile(path, []byte(strings.Join(args[1:], "\n")+"\n"), 0o755))
}

// runIDCommand is "runid NAME": set the variable to the short id of the run whose events are on stdout.
func runIDCommand(ts *testscript.TestScript, _ bool, args []string) {
	events := printedEvents(ts)
	if len(events) == 0 {
		ts.Fatalf("stdout holds no event")
	}
	id := events[0]["run"].(string)
	ts.Setenv(args[0], id[len(id)-8:])
}
