package scheduler_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

type config = scheduler.Config

const slowBesideChain = `tasks:
  - {id: slow, run: x}
  - {id: a, run: x}
  - {id: b, run: x, dependencies: a}
  - {id: c, run: x, dependencies: b}`

func TestAChainDoesNotWaitForASlowTask(t *testing.T) {
	begin(t, config{}, slowBesideChain).expect("slow", "a").pass("a", "b", "c", "slow").ended(plan.Completed)
}

func TestLevelsAreBarriers(t *testing.T) {
	begin(t, config{Schedule: scheduler.ScheduleLevels}, slowBesideChain).pass("a").expect("slow").pass("slow").expect("b")
}

func TestASharedTaskRunsOnceAndAllWait(t *testing.T) {
	const shared = `tasks:
  - {id: base, run: x}
  - {id: use, run: x, dependencies: base, matrix: {N: [1, 2, 3, 4]}}`
	begin(t, config{}, shared).expect("base").pass("base").expect("use[1]", "use[2]", "use[3]", "use[4]")
	for _, mode := range []scheduler.FailureMode{scheduler.Stop, scheduler.KeepGoing} {
		result := begin(t, config{OnFailure: mode}, shared).fail("base").ended(plan.Failed, "base=failed", "use[3]=blocked", "use=blocked")
		must.Equal(t, result.Task("use").Cause, "base")
	}
}

func TestRankIsTheLongestRemainingPath(t *testing.T) {
	const text = `tasks:
  - {id: plain, run: x}
  - {id: complex, run: x, complexity: 5}
  - {id: head, run: x}
  - {id: tail, run: x, dependencies: head, estimate: 9}
  - {id: twin, run: x}`
	begin(t, config{Concurrency: 1}, text).pass("head", "tail", "complex", "plain", "twin").ended(plan.Completed)
	begin(t, config{Concurrency: 1, Durations: map[string]time.Duration{"twin": time.Minute, "tail": 0}}, text).pass("twin", "complex", "plain", "head")
}

func TestPoolsLimitAndDoNotHoldOthersUp(t *testing.T) {
	b := begin(t, config{Concurrency: 2}, `{pools: {db: 1}, tasks: [
  {id: a, run: x, pool: db}, {id: b, run: x, pool: db}, {id: c, run: x, pool: db}, {id: free, run: x}]}`)
	b.expect("a", "free").pass("free").expect("a").pass("a").expect("b").pass("b", "c").ended(plan.Completed)
}

const withTargets = `tasks:
  - {id: gen, run: x}
  - {id: build, run: x, dependencies: gen, after: clean}
  - {id: clean, run: x}
  - {id: lint, run: x}`

func TestTargets(t *testing.T) {
	t.Run("after pulls nothing in", func(t *testing.T) {
		begin(t, config{Targets: []string{"build"}}, withTargets).pass("gen", "build").ended(plan.Completed, "clean=", "lint=")
	})
	t.Run("left to right", func(t *testing.T) {
		begin(t, config{Targets: []string{"lint", "build"}}, withTargets).expect("lint").pass("lint").expect("gen")
	})
	t.Run("together", func(t *testing.T) {
		begin(t, config{Targets: []string{"lint", "build"}, Parallel: true}, withTargets).expect("lint", "gen")
	})
	t.Run("after wins over the order of targets", func(t *testing.T) {
		begin(t, config{Targets: []string{"build", "lint", "clean"}}, withTargets).expect("gen", "clean").pass("gen", "clean").expect("build")
	})
}

func TestBadCallsAreDiagnostics(t *testing.T) {
	report := validate.Plan(parse(t, `{params: {STAGE: {enum: [dev, prod], default: dev}}, tasks: [
  {id: build, run: x}, {id: deploy, run: x, params: {TAG: {}}}, {id: sure, run: x, params: {STAGE: {}}}]}`), validate.Options{})
	for want, cfg := range map[string]config{
		`did you mean "build"`:      {Targets: []string{"biuld"}},
		"STAGE is required":         {Targets: []string{"sure"}},
		`["STAGE=VALUE"]`:           {Targets: []string{"STAGE=prod"}},
		`["TAG=VALUE"]`:             {},
		"must be one of dev, prod":  {Targets: []string{"build"}, Params: map[string]string{"STAGE": "qa"}},
		`did you mean "STAGE"`:      {Targets: []string{"build"}, Params: map[string]string{"STAEG": "dev"}},
		"use ready or levels":       {Schedule: "waves"},
		"must be at least 1":        {Concurrency: -1},
		"it must be from 0 to 1":    {Threshold: 7},
		`there is no failure mode `: {OnFailure: "sometimes"},
	} {
		_, err := scheduler.NewCore(report, cfg, nil)
		if _, ok := errors.AsType[plan.Diagnostics](err); !ok {
			t.Errorf("%s: got %v", want, err)
		}
		must.Contain(t, err, want)
	}
	if _, err := scheduler.NewCore(report, config{Targets: []string{"build"}}, nil); err != nil {
		t.Errorf("a parameter of a task outside the run was demanded: %v", err)
	}
}

func TestValuesArriveOnceAndAreNotScannedAgain(t *testing.T) {
	b := begin(t, config{Params: map[string]string{"P": "param"}}, `
params: {P: {}, SHADOWED: {default: param}}
env: {SHADOWED: plan, OWN: plan, FROM: "${{ params.P }}"}
tools: {t: {run: [x]}}
tasks:
  - {id: a.b, run: x}
  - id: reader
    tool: t
    env: {OWN: "${{ tasks['a.b'].output.k[1] }} and ${{ tasks['a.b'].status }}"}
    args: {deep: [{text: "${{ tasks['a.b'].output.k.0 }}"}]}`)
	must.Equal(t, b.job("a.b").Keep, true)
	reader := b.end("a.b", scheduler.Outcome{Output: `{"k": ["${{ params.P }} $100", 7]}`}).job("reader")
	must.Equal(t, fmt.Sprint(reader.Task.Env), "map[FROM:param OWN:7 and completed P:param SHADOWED:param]")
	must.Equal(t, reader.Task.Args.String(), `{"deep":[{"text":"${{ params.P }} $100"}]}`)
	must.Equal(t, reader.Keep, false)
}

func TestAMissingValueFailsTheReader(t *testing.T) {
	const text = `tasks: [{id: a, run: x, when: y, optional: true}, {id: b, run: x, env: {V: "${{ tasks.a.output.k }}"}}]`
	for want, finish := range map[string]func(*bench){
		"its status is skipped": func(b *bench) { b.end("probe a", scheduler.Outcome{Skip: true}) },
		"its status is failed":  func(b *bench) { b.pass("probe a").fail("a") },
		`no field "k"`:          func(b *bench) { b.pass("probe a").end("a", scheduler.Outcome{Output: `{"j": 1}`}) },
		"is null":               func(b *bench) { b.pass("probe a").end("a", scheduler.Outcome{Output: `{"k": null}`}) },
		"too large":             func(b *bench) { b.pass("probe a").end("a", scheduler.Outcome{Withheld: scheduler.WithheldSize}) },
	} {
		b := begin(t, config{}, text)
		finish(b)
		must.Contain(t, b.ended(plan.Failed, "b=failed").Task("b").Err, want)
	}
}

func TestAMatrixFansOutOverAnOutput(t *testing.T) {
	const text = `tasks:
  - {id: list, run: x}
  - {id: each, run: x, matrix: {ITEM: "${{ tasks.list.output }}"}}
  - {id: merge, run: x, env: {ALL: "${{ tasks.each.output }}"}}`
	for _, output := range []string{`["a", "b", "a"]`, "a\r\n\nb"} {
		b := begin(t, config{}, text).end("list", scheduler.Outcome{Output: output}).expect("each[a]", "each[b]")
		must.Equal(t, b.job("each[b]").Task.Env["ITEM"], "b")
		must.Equal(t, b.job("each[b]").Keep, true)
		must.Equal(t, b.pass("each[a]", "each[b]").job("merge").Task.Env["ALL"], `{"a":"from each[a]","b":"from each[b]"}`)
	}
	must.Equal(t, begin(t, config{}, text).end("list", scheduler.Outcome{Output: "[]"}).job("merge").Task.Env["ALL"], "{}")
	begin(t, config{}, text).end("list", scheduler.Outcome{Output: "[1,"}).ended(plan.Failed, "each=failed", "merge=blocked")
}

func TestAContainerAsksOnceForAllItsSubtasks(t *testing.T) {
	const text = `tasks:
  - {id: p, when: w, confirm: Go?, check: c, subtasks: [{id: a, run: x}, {id: b, run: x}]}
  - {id: next, run: x, dependencies: p}`
	b := begin(t, config{}, text).pass("probe p/(start)")
	must.Equal(t, fmt.Sprint(b.job("ask p/(start)").Question.Owners), "[p]")
	b.pass("ask p/(start)").expect("p/a", "p/b").pass("p/a", "p/b").expect("p").pass("p", "next").ended(plan.Completed)

	begin(t, config{}, text).end("probe p/(start)", scheduler.Outcome{Skip: true}).pass("next").ended(plan.Completed, "p=skipped", "p/a=skipped")
}

func TestAChainOf200000NeedsNoStack(t *testing.T) {
	tasks := make([]plan.Task, 200_000)
	for i := range tasks {
		if tasks[i] = (plan.Task{ID: fmt.Sprint(i), Group: i > 0}); i > 0 {
			tasks[i].Dependencies = []string{tasks[i-1].ID}
		}
	}
	core, err := scheduler.NewCore(validate.Plan(&plan.Plan{Tasks: tasks}, validate.Options{}), config{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	scheduler.Simulate(core, func(_ *scheduler.Job, out *scheduler.Outcome) { out.Err = errBoom })
	result, _ := core.Result()
	must.Equal(t, result.Task("199999").Cause, "0")
}

func TestSimulateGivesTheMakespan(t *testing.T) {
	report := validate.Plan(parse(t, `tasks: [{id: a, run: x, estimate: 3}, {id: b, run: x, estimate: 2}, {id: c, run: x, estimate: 2, dependencies: b}]`), validate.Options{})
	for concurrency, want := range map[int]time.Duration{1: 7 * time.Second, 2: 4 * time.Second} {
		core, _ := scheduler.NewCore(report, config{Concurrency: concurrency}, nil)
		must.Equal(t, scheduler.Simulate(core, func(job *scheduler.Job, out *scheduler.Outcome) { out.Took = job.Task.Estimate }), want)
	}
}
