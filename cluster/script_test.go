package cluster_test

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/uuid"
	"github.com/rogpeppe/go-internal/testscript"

	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/modeltest"
)

// TestCommand runs testdata/script. Each script has a cluster of its own, and a model that always decides to skip.
func TestCommand(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGHUP) { // as under nohup, which the commands would inherit
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	address := sharedServer(t).FrontendHostPort()
	model := modeltest.New(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Text(`{"decision": "skip", "reason": "it is flaky"}`)
	})
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "TEMPORAL_ADDRESS="+address, cluster.NameVariable+"="+uuid.NewString(),
				"OPENAI_BASE_URL="+model.URL, "DAGRUN_MODEL=scripted", "GORACE=atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS PROGRAM ARG...
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				got, err := 0, ts.Exec(args[1], args[2:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					got, err = exit.ExitCode(), nil
				}
				if ts.Check(err); strconv.Itoa(got) != args[0] {
					ts.Fatalf("exit status %d, want %s", got, args[0])
				}
			},
			// await FILE REGEXP sets $MATCH to the first group, or to all that matches.
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				eventually(ts, strings.Join(args, " "), func() bool {
					data, _ := os.ReadFile(ts.MkAbs(args[0]))
					match := regexp.MustCompile(args[1]).FindStringSubmatch(string(data))
					if match != nil {
						ts.Setenv("MATCH", match[len(match)-1])
					}
					return match != nil
				})
			},
		},
	})
}
