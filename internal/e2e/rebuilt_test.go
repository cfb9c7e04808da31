package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// asGoToolVar makes this test binary a program that runs ./plan.yaml with a Go tool, and prints why each task starts.
const asGoToolVar = "DAGRUN_TEST_AS_GO_TOOL"

func init() {
	if os.Getenv(asGoToolVar) == "" {
		return
	}
	work := tool.New("work", "", func(context.Context, struct{}) (string, error) { return "", nil })
	p, err := plan.Load("plan.yaml")
	if err == nil {
		_, err = dagrun.Exec(context.Background(), p, dagrun.Options{Tools: []tool.Func{work}, OnEvent: func(e scheduler.Event) {
			if e.Type == scheduler.TaskStarted {
				fmt.Print(e.Reason)
			}
		}})
	}
	if err != nil {
		fmt.Print(err)
	}
	os.Exit(0)
}

func TestAGoToolIsNotUpToDateOnceItsProgramIsRebuilt(t *testing.T) {
	slow(t)
	p := newProject(t, "tasks: [{id: a, tool: work, sources: [plan.yaml]}]")
	self, err := os.Executable()
	must.Pass(t, err)
	built, err := os.ReadFile(self)
	must.Pass(t, err)
	for _, step := range []struct{ added, want string }{{"", "never ran here"}, {"", ""}, {"fix", "program changed"}} {
		must.Pass(t, os.WriteFile(p.path("program"), append(built, step.added...), 0o700))
		command := exec.CommandContext(t.Context(), p.path("program"))
		command.Dir, command.Env = p.path("."), append(os.Environ(), asGoToolVar+"=1")
		if out, err := command.CombinedOutput(); err != nil || string(out) != step.want {
			t.Fatalf("got %q, %v; want %q", out, err, step.want)
		}
	}
}
