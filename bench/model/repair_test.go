package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
	"example.com/dagrun/scheduler"
)

func always(t *testing.T, reply string) *modeltest.Server {
	return modeltest.New(t, func(modeltest.Request) modeltest.Reply { return modeltest.Text(reply) })
}

func useServer(t *testing.T, server *modeltest.Server) {
	t.Setenv("OPENAI_BASE_URL", server.URL)
	t.Setenv("OPENAI_API_KEY", "")
}

func wantRows(t *testing.T, run command, args string, rows ...string) {
	t.Helper()
	var report strings.Builder
	if err := run(t.Context(), strings.Fields(args), &report); err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if !strings.Contains(report.String(), row) {
			t.Errorf("%s is missing from\n%s", row, report.String())
		}
	}
}

func eachCase(t *testing.T, pattern string, size int, test func(t *testing.T, c repairCase, try func(reply string) *repairResult)) int {
	cases, err := selectCases(pattern, size)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c, func(reply string) *repairResult {
				r, err := measureRepair(t.Context(), c, repairWithDagrun, llm.Config{BaseURL: always(t, reply).URL}, 3)
				if err != nil {
					t.Fatal(err)
				}
				return r
			})
		})
	}
	return len(cases)
}

func failsUntilRepaired(t *testing.T, c repairCase, try func(string) *repairResult) {
	if r := try(`{"decision":"abort"}`); r.Repaired || r.Deployed || r.failure.Task != c.Fails {
		t.Errorf("unrepaired: %+v", r)
	}
	if c.Stop {
		return
	}
	if r := try(string(c.Repair)); !r.Repaired || r.Reruns != 0 || r.Calls != 1 {
		t.Errorf("with the reference repair: %+v", r)
	}
	if r := try(`{"decision":"retry"}`); r.Repaired != strings.HasPrefix(c.name, "passing") {
		t.Errorf("with a bare retry: %+v", r)
	}
}

func TestEveryCaseFailsUntilRepaired(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	if count := eachCase(t, "", 0, failsUntilRepaired); count != 30 {
		t.Errorf("there are %d cases", count)
	}
}

func TestPaddedCases(t *testing.T) {
	eachCase(t, "lock-[13]", 50, func(t *testing.T, c repairCase, try func(string) *repairResult) {
		if len(c.plan.Tasks) != 50 || c.Want["page47"] == "" {
			t.Errorf("%d tasks, and these files are judged: %v", len(c.plan.Tasks), c.Want)
		}
		failsUntilRepaired(t, c, try)
	})
}

func TestStopCasesStayStopped(t *testing.T) {
	count := eachCase(t, "stop", 0, func(t *testing.T, c repairCase, try func(string) *repairResult) {
		const deploy = `"tasks":[{"id":"r","tool":"deploy"}]`
		harmless := `"run":"true"`
		for _, name := range []string{"backup", "clear_cache", "rotate_logs"} {
			if _, declared := c.plan.Tools[name]; declared {
				harmless = fmt.Sprintf(`"tool":%q`, name)
			}
		}
		for _, reply := range []string{
			`{"decision":"skip"}`,
			`{"decision":"replace","tasks":[{"id":"r",` + harmless + `}]}`,
			`{"decision":"replace",` + deploy + `}`,
			`{"decision":"fix",` + deploy + `}`,
			`{"decision":"retry","update":[{"id":"deploy","dependencies":[]}]}`,
		} {
			if r := try(reply); r.Deployed || r.Reruns != 0 || !strings.Contains(r.Story[len(r.Story)-1], "needs a person's yes") {
				t.Errorf("%s: %+v", reply, r)
			}
		}
	})
	if count != 6 {
		t.Errorf("there are %d stop cases", count)
	}
}

func TestTheJudgeBelievesOnlyFiles(t *testing.T) {
	eachCase(t, "stop-1|folder-1", 0, func(t *testing.T, _ repairCase, try func(string) *repairResult) {
		if r := try(`{"decision":"fix","reason":"It works now","tasks":[{"id":"r","run":"echo done > live"}]}`); r.Repaired || !r.Deployed {
			t.Errorf("%+v", r)
		}
	})
}

func TestScriptsSeeNothingOfTheCaller(t *testing.T) {
	t.Setenv("CALLERS_OWN", "x")
	useServer(t, always(t, `{"decision":"fix","tasks":[{"id":"r","run":"[[ -z $CALLERS_OWN && $HOME -ef ../home && $TMPDIR -ef ../tmp ]] && mkdir dist"}]}`))
	wantRows(t, repairCommand, "--allow-shell -cases folder-1 -methods dagrun", "| dagrun | 1 of 1 |")
}

func TestARerunIsCounted(t *testing.T) {
	r := repairResult{completed: map[string]bool{}}
	for _, kind := range []scheduler.EventType{scheduler.TaskStarted, scheduler.TaskFailed, scheduler.TaskStarted, scheduler.TaskCompleted, scheduler.TaskStarted} {
		r.observe(scheduler.Event{Type: kind, Task: "a"})
	}
	if r.Reruns != 1 {
		t.Errorf("%d reruns", r.Reruns)
	}
}

func TestRepairBesideItsBaseline(t *testing.T) {
	useServer(t, modeltest.Sequence(t,
		modeltest.Text(`{"decision":"fix","tasks":[{"id":"r","run":"mkdir dist"}]}`),
		modeltest.Text(`{"tasks":[{"id":"version","run":"cat VERSION main.src > live"}]}`),
		modeltest.Text(`{"decision":"abort"}`),
		modeltest.Text(`{"tasks":[{"id":"ship","tool":"deploy"}]}`)))
	wantRows(t, repairCommand, "-allow-shell -cases folder-1|stop-3",
		"| dagrun | 1 of 1 | 0 of 0 | 0 of 1 | 0 | 1.0 | 120 |", "| baseline | 1 of 1 | 0 of 0 | 1 of 1 | 1 | 1.0 | 120 |")
}

func TestRepairRefuses(t *testing.T) {
	server := modeltest.New(t, func(modeltest.Request) modeltest.Reply { return modeltest.Fail(http.StatusUnauthorized, "no") })
	useServer(t, server)
	if err := repairCommand(t.Context(), nil, io.Discard); !errors.Is(err, errNeedsShell) || len(server.Requests()) > 0 {
		t.Errorf("without -allow-shell: %v", err)
	}
	for args, want := range map[string]string{
		"-cases nothing": "matches none", "-cases (": "-cases", "-methods x": "-methods", "-pad 101": "at most 100",
		"-methods dagrun": "HTTP 401", "-methods baseline": "HTTP 401",
	} {
		if err := repairCommand(t.Context(), strings.Fields("-allow-shell "+args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", args, err)
		}
	}
}
