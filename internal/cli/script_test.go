package cli_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/rogpeppe/go-internal/testscript"

	"example.com/dagrun/internal/cli"
)

// TestMain puts dagrun on the PATH of every test, as this binary under that name.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"dagrun": func() { os.Exit(cli.Execute(cli.Root(), os.Args[1:])) },
	})
}

// scriptCommands are what a script has beside testscript's own. Other test files add to it in init.
var scriptCommands = map[string]func(ts *testscript.TestScript, negated bool, args []string){
	"exits":    exitsCommand,
	"statuses": statusesCommand,
	"event":    eventCommand,
	"await":    awaitCommand,
	"lines":    linesCommand,
	"gone":     goneCommand,
}

// slowScripts take half a second or more, and are skipped under -short.
var slowScripts = []string{
	"exec-limits", "fault-deleted-state-folder", "fault-few-descriptors", "field-retry-check-fallback", "first-five-minutes", "resume",
	"resume-rechecks", "runs-locks", "undo-values", "valid-dependencies",
}

// TestScripts runs testdata/script. A script sees none of the caller's environment but PATH.
// A task in it can wait for a file with "await FILE".
func TestScripts(t *testing.T) {
	tools := t.TempDir()
	const await = "#!/bin/sh\nuntil test -e \"$1\"; do test -d \"$WORK\" || exit 1; sleep 0.01; done\n"
	if err := os.WriteFile(filepath.Join(tools, "await"), []byte(await), 0o700); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "../../testdata/script",
		Cmds:                scriptCommands,
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Condition: func(name string) (bool, error) {
			switch name {
			case "root":
				return os.Geteuid() == 0, nil
			case "mounts":
				return exec.Command("unshare", "-rm", "mount", "-t", "tmpfs", "none", tools).Run() == nil, nil
			}
			return false, fmt.Errorf("there is no condition %q", name)
		},
		Setup: func(env *testscript.Env) error {
			if testing.Short() && slices.Contains(slowScripts, strings.TrimPrefix(filepath.Base(env.WorkDir), "script-")) {
				env.T().Skip("slow")
			}
			env.Setenv("PATH", env.Getenv("PATH")+string(os.PathListSeparator)+tools)
			env.Setenv("HOME", filepath.Join(env.WorkDir, ".home"))
			env.Setenv("DAGRUN_CACHE_DIR", filepath.Join(env.WorkDir, ".home", "cache"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return os.Mkdir(env.Getenv("HOME"), 0o700)
		},
	})
}

// exitsCommand is "exits STATUS PROGRAM ARG...": exec, with the exact exit status, which is -1 for a kill.
func exitsCommand(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM ARG...")
	}
	got, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// printedEvents reads stdout, which must hold nothing but JSON objects, one a line.
func printedEvents(ts *testscript.TestScript) []map[string]any {
	var events []map[string]any
	for line := range strings.Lines(ts.ReadFile("stdout")) {
		var event map[string]any
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			ts.Fatalf("stdout holds a line that is not an event: %q: %v", line, err)
		}
		events = append(events, event)
	}
	return events
}

// statusesCommand is "statuses ID=STATUS...": the last event on stdout is run.finished, and gives
// those statuses. "ID=" says that the task was not in the run.
func statusesCommand(ts *testscript.TestScript, negated bool, args []string) {
	events := printedEvents(ts)
	if negated || len(events) == 0 || events[len(events)-1]["type"] != "run.finished" {
		ts.Fatalf("statuses needs a stdout that ends with run.finished, and cannot be negated")
	}
	tasks, _ := events[len(events)-1]["tasks"].(map[string]any)
	for _, arg := range args {
		id, want, _ := strings.Cut(arg, "=")
		if got, _ := tasks[id].(string); got != want {
			ts.Fatalf("%s is %q, want %q; all: %v", id, got, want, tasks)
		}
	}
}

// eventCommand is "[!] event [-count=N] TYPE FIELD=TEXT FIELD~REGEXP...": stdout holds such an event.
// A field may be a path, as in usage.calls.
func eventCommand(ts *testscript.TestScript, negated bool, args []string) {
	count, counted := strings.CutPrefix(args[0], "-count=")
	if counted {
		args = args[1:]
	}
	found := 0
	for _, event := range printedEvents(ts) {
		if event["type"] == args[0] && !slices.ContainsFunc(args[1:], func(test string) bool { return !fieldMatches(event, test) }) {
			found++
		}
	}
	if counted && strconv.Itoa(found) != count || !counted && (found > 0) == negated {
		ts.Fatalf("%d events match %q", found, args)
	}
}

func fieldMatches(value any, test string) bool {
	at := strings.IndexAny(test, "=~")
	for name := range strings.SplitSeq(test[:at], ".") {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	text := ""
	if value != nil {
		text = fmt.Sprint(value)
	}
	if test[at] == '=' {
		return text == test[at+1:]
	}
	return regexp.MustCompile(test[at+1:]).MatchString(text)
}

// awaitCommand is "await FILE [REGEXP]": wait until the file is there, and matches.
func awaitCommand(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + cmp.Or(args[1:]...))
	eventually(ts, strings.Join(args, " "), func() bool {
		data, err := os.ReadFile(ts.MkAbs(args[0]))
		return err == nil && pattern.Match(data)
	})
}

// goneCommand is "gone FILE": wait until no process whose id is in the file is alive.
func goneCommand(ts *testscript.TestScript, _ bool, args []string) {
	ids := strings.Join(strings.Fields(ts.ReadFile(args[0])), ",")
	if ids == "" {
		ts.Fatalf("%s names no process", args[0])
	}
	eventually(ts, "the end of processes "+ids, func() bool {
		states, err := exec.Command("ps", "-o", "state=", "-p", ids).Output()
		if _, noneFound := errors.AsType[*exec.ExitError](err); !noneFound {
			ts.Check(err)
		}
		return strings.Trim(string(states), "Z \n") == ""
	})
}

func eventually(ts *testscript.TestScript, what string, holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %s", what)
		}
	}
}

// linesCommand is "lines [-sorted] FILE LINE...": the file holds exactly those lines.
func linesCommand(ts *testscript.TestScript, _ bool, args []string) {
	sorted := args[0] == "-sorted"
	if sorted {
		args = args[1:]
	}
	got := strings.Split(strings.TrimSuffix(ts.ReadFile(args[0]), "\n"), "\n")
	if sorted {
		slices.Sort(got)
	}
	if !slices.Equal(got, args[1:]) {
		ts.Fatalf("%s holds %q, want %q", args[0], got, args[1:])
	}
}
