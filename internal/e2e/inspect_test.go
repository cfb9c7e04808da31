package e2e

import (
	"math"
	"strings"
	"testing"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func (r *modelRig) estimate(yaml string, prices *dagrun.Prices) *dagrun.Estimate {
	r.Helper()
	e, err := dagrun.EstimateOf(r.load(yaml), r.Options, prices)
	if err != nil {
		r.Fatal(err)
	}
	return e
}

func codesOf(diagnostics plan.Diagnostics) string {
	var codes []string
	for _, d := range diagnostics {
		codes = append(codes, string(d.Severity)+":"+d.Code+":"+d.Task)
	}
	return strings.Join(codes, " ")
}

func TestEstimateFollowsTheConcurrencyPoolsAndSchedule(t *testing.T) {
	const yaml = `
params: {NEEDED: {}}
pools: {one: 1}
tasks:
  - {id: a, tool: note, estimate: 10s, pool: one}
  - {id: b, tool: note, estimate: 10s, pool: one}
  - {id: c, tool: note, estimate: 1s, confirm: "Sure?"}
  - {id: d, dependencies: [c], tool: note, estimate: 15s}`
	for _, test := range []struct {
		concurrency int
		schedule    scheduler.Schedule
		want        time.Duration
	}{{1, "", 36 * time.Second}, {4, "", 20 * time.Second}, {4, scheduler.ScheduleLevels, 35 * time.Second}} {
		r := newModelRig(t)
		r.Concurrency, r.Schedule = test.concurrency, test.schedule
		if e := r.estimate(yaml, nil); time.Duration(e.Time) != test.want || time.Duration(e.Work) != 36*time.Second || e.Guessed+e.ModelCalls > 0 {
			t.Errorf("%+v: got %+v", test, e)
		}
		r.wantCalls()
	}
}

func TestEstimateUsesRememberedDurations(t *testing.T) {
	const yaml = `tasks: [{id: a, run: "true", estimate: 1h}, {id: b, run: "true"}]`
	r := newModelRig(t)
	before := r.estimate(yaml, nil)
	r.exec(yaml).succeeds()
	if after := r.estimate(yaml, nil); before.Guessed != 1 || after.Guessed != 0 || after.Time >= before.Time {
		t.Errorf("before a run %+v, and after it %+v", before, after)
	}
}

func TestEstimateCountsModelCallsAndCostsOnlyWithPrices(t *testing.T) {
	const yaml = `tasks: [{id: a, prompt: Think}, {id: b, dependencies: [a], run: "true", expect: Fine}]`
	r := newModelRig(t)
	r.Tools = nil
	if e := r.estimate(yaml, nil); e.ModelCalls != 1 || e.PromptTokens == 0 || e.Cost != nil {
		t.Errorf("got %+v", e)
	}
	r.Monitor = true
	e := r.estimate(yaml, &dagrun.Prices{Prompt: 1e6, Completion: 2e6})
	if e.ModelCalls != 3 || math.Abs(*e.Cost-float64(e.PromptTokens+2*e.CompletionTokens)) > 1e-6 {
		t.Errorf("got %+v", e)
	}
	r.wantRequests("")
}

func TestAdvice(t *testing.T) {
	for yaml, want := range map[string]string{
		`[{id: a, run: make, complexity: 9}]`:                                                                      "warning:too_broad:a",
		`[{id: a, run: ./ops deploy}]`:                                                                             "warning:unchecked:a",
		`[{id: a, run: ./ops deploy, check: ./healthy}]`:                                                           "",
		`[{id: deploy, check: ./healthy, subtasks: [{id: a, run: make}]}]`:                                         "",
		`[{id: a, run: make, generates: [docs/*]}, {id: b, dependencies: [a], run: make, sources: [src/*]}]`:       "warning:needless_edge:b",
		`[{id: a, run: make, generates: [gen/x.c]}, {id: b, dependencies: [a], run: make, sources: ["**/*.c"]}]`:   "",
		`[{id: a, run: make}, {id: b, dependencies: [a], run: make}, {id: c, dependencies: [a, b], run: make}]`:    "warning:needless_edge:c",
		`[{id: a, run: make}, {id: b, dependencies: [a], run: make}, {id: c, dependencies: [a, b], prompt: Read}]`: "",
	} {
		if got := codesOf(newModelRig(t).estimate("tasks: "+yaml, nil).Advice); got != want {
			t.Errorf("%s: got %q, want %q", yaml, got, want)
		}
	}
}

func TestPreflight(t *testing.T) {
	for yaml, want := range map[string]string{
		`tasks: [{id: a, run: "cd . && echo ran > proof"}]`:                 "",
		`tasks: [{id: a, run: "echo | no-such-program"}]`:                   "warning:missing_program:a",
		`tasks: [{id: a, run: "true", check: ./no-such-script}]`:            "warning:missing_program:a",
		`tasks: [{id: a, run: "true", dir: nowhere}]`:                       "warning:missing_folder:a",
		`tasks: [{id: a, run: "true", secrets: [UNSET]}]`:                   "error:missing_secret:a",
		`{tools: {t: {run: [no-such-program]}}, tasks: [{id: a, tool: t}]}`: "warning:missing_program:",
		`{mcp: {s: {run: [no-such-program]}}, tasks: [{id: a, tool: s.t}]}`: "error:unknown_tool:",
	} {
		r := newModelRig(t)
		if got := codesOf(dagrun.Preflight(t.Context(), r.load(yaml), r.Options).Diagnostics); got != want || r.read("proof") != "" {
			t.Errorf("%s: got %q, want %q", yaml, got, want)
		}
	}
}
