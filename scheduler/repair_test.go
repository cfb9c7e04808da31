package scheduler_test

import (
	"fmt"
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const pipeline = `
tools:
  mkdir: {run: [x]}
  ship: {run: [x]}
  get: {run: [x], parameters: {type: object, properties: {from: {type: string, enum: [a, b]}}}}
tasks:
  - {id: token, run: x, secret: true}
  - {id: fetch, tool: get, args: {from: a}, replaceable: true, dependencies: token}
  - {id: test, run: x, dependencies: fetch}
  - {id: pack, run: x, replaceable: true, dependencies: test}
  - {id: deploy, tool: ship, dependencies: pack}
  - {id: side, run: x}
  - {id: aside, run: x, dependencies: side}
  - {id: unasked, run: x}
targets: [deploy, aside]`

// failing runs the pipeline up to a failure of task.
func failing(t *testing.T, cfg config, task string) *bench {
	cfg.Replan = true
	b := begin(t, cfg, pipeline)
	for _, id := range []string{"token", "fetch", "test", "pack"} {
		if id == task {
			break
		}
		b.pass(id)
	}
	return b.fail(task)
}

func TestOnlyTheRegionWaitsForARepair(t *testing.T) {
	b := failing(t, config{}, "test").expect("repair test", "side").pass("side", "aside")
	incident := b.job("repair test").Incident
	must.Equal(t, fmt.Sprint(incident.RegionSize, incident.Decisions, incident.Reserved, incident.Inputs[0].Output), "2 [retry fix amend abort] [ship]from fetch")
	must.Equal(t, incident.Tail, "tail of test")
	b.propose("test", plan.DecideFix, `{id: dir, tool: mkdir}`, "").expect("dir").pass("dir", "test", "pack", "deploy")
	must.Equal(t, b.ended(plan.Completed, "test=completed").Repairs[0].Author, plan.Model)
}

func TestDecisions(t *testing.T) {
	failing(t, config{}, "test").propose("test", plan.DecideRetry, "", "").expect("test", "side")
	failing(t, config{}, "pack").propose("pack", plan.DecideSkip, "", "").pass("deploy", "side", "aside").ended(plan.Completed, "pack=skipped")
	failing(t, config{}, "fetch").propose("fetch", plan.DecideReplace, `{id: other, tool: get, args: {from: b}}`, "").
		pass("other", "test", "pack", "deploy", "side", "aside").ended(plan.Completed, "fetch=replaced")
	failing(t, config{}, "test").propose("test", plan.DecideRetry, "", "", "pack").expect("test", "side").
		pass("test", "deploy", "side", "aside").ended(plan.Completed, "pack=skipped")

	b := failing(t, config{}, "test").propose("test", plan.DecideRetry, "", `{id: pack, tool: mkdir}`).pass("test")
	must.Equal(t, b.job("pack").Task.Tool+b.job("pack").Task.Run.Script, "mkdir")

	b = failing(t, config{}, "test").propose("test", plan.DecideAbort, "", "").pass("side")
	must.Equal(t, b.ended(plan.Failed, "test=failed", "deploy=blocked").Failures[0].Err, errBoom)
}

func TestTheRulesRefuse(t *testing.T) {
	for _, c := range []struct {
		task           string
		decision       plan.Decision
		tasks, updates string
		remove         []string
		want           string
	}{
		{task: "test", decision: "skip", want: "not replaceable"},
		{task: "test", decision: "replace", tasks: `{id: n, tool: mkdir}`, want: "not replaceable"},
		{task: "test", decision: "retry", remove: []string{"deploy"}, want: "not replaceable"},
		{task: "test", decision: "retry", updates: `{id: deploy, dependencies: []}`, want: "not replaceable"},
		{task: "test", decision: "retry", updates: `{id: pack, dependencies: []}`, want: `without waiting for "test"`},
		{task: "fetch", decision: "retry", updates: `{id: pack, dependencies: [fetch]}`, want: `without waiting for "test"`},
		{task: "test", decision: "retry", updates: `{id: pack, optional: true}`, want: "cannot set optional"},
		{task: "test", decision: "retry", updates: `{id: pack, tool: ship}`, want: "a person's unfinished task calls"},
		{task: "test", decision: "retry", updates: `{id: fetch, tool: mkdir}`, want: "only tasks that wait behind"},
		{task: "test", decision: "retry", updates: `{id: test, tool: mkdir}`, want: "only tasks that wait behind"},
		{task: "test", decision: "retry", remove: []string{"aside"}, want: "only tasks that wait behind"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: ship}`, want: "a person's unfinished task calls"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, fallback: {id: m, tool: ship}}`, want: "a person's unfinished task calls"},
		{task: "test", decision: "fix", tasks: `{id: n, run: x}`, want: "AllowShell"},
		{task: "test", decision: "fix", tasks: `{id: n, subtasks: [{id: m, run: x}]}`, want: "AllowShell"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, check: x}`, want: "own check"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, env: {BASH_ENV: x}}`, want: "own env"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, dir: /}`, want: "own dir"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, cleanup: x}`, want: "own cleanup"},
		{task: "test", decision: "fix", tasks: `{id: n, plan: other.yaml}`, want: "only a person's task"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: invented}`, want: "unknown tool"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: get, args: {from: c}}`, want: "does not fit"},
		{task: "test", decision: "fix", tasks: `{id: n, description: think}`, want: "no action"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, dependencies: deploy}`, want: "dependency cycle"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, dependencies: ghost}`, want: "not a task"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, dependencies: unasked}`, want: "not part of this run"},
		{task: "test", decision: "fix", tasks: `{id: n, tool: mkdir, args: {a: "${{ tasks.token.output }}"}}`, want: "secret output"},
		{task: "test", decision: "fix", want: "at least one new task"},
		{task: "test", decision: "retry", tasks: `{id: n, tool: mkdir}`, want: "decide fix"},
		{task: "test", decision: "revise", want: "is not a decision"},
	} {
		t.Run(c.want, func(t *testing.T) {
			failing(t, config{}, c.task).propose(c.task, c.decision, c.tasks, c.updates, c.remove...).expect("repair "+c.task, "side").refused(c.task, c.want)
		})
	}
}

func TestWhatNoYesAllows(t *testing.T) {
	cfg := config{Replan: true, Attended: true, AllowShell: true}
	begin(t, cfg, `tasks: [{id: a, run: x, check: c, replaceable: true}]`).fail("a").propose("a", "skip", "", "").refused("a", "it has a check")
	begin(t, cfg, `tasks: [{id: a, run: x, once: true}]`).fail("a").propose("a", "retry", "", "").refused("a", `"once"`).
		propose("a", "fix", "{id: n, run: x}", "").refused("a", `"once"`)
	begin(t, cfg, `tasks: [{id: a, run: x, when: w, confirm: Go?}]`).fail("probe a").propose("a", "skip", "", "").refused("a", "its question")
	begin(t, cfg, `tasks: [{id: a, run: x, fallback: {id: alt, run: x}}, {id: b, run: x, dir: "${{ tasks.a.output }}"}]`).
		fail("a").fail("alt").propose("alt", "skip", "", "").refused("alt", `"b" reads its output`)
}

func TestAScriptMayNotCopyTheCommandOfAWaitingTask(t *testing.T) {
	failed := func() *bench {
		return begin(t, config{Replan: true, AllowShell: true}, `tasks:
  - {id: test, run: go test}
  - {id: deploy, run: [./ops, deploy], dependencies: test}
  - {id: tell, run: echo done, dependencies: deploy}`).fail("test")
	}
	failed().propose("test", plan.DecideFix, `{id: n, run: make && ./ops deploy}`, "").refused("test", `the command of "deploy"`)
	failed().propose("test", plan.DecideFix, `{id: n, run: ./ops deploy-keys; echo done}`, "").expect("n")
}

func TestARepairCannotRepeatWhatWasOnceOrConfirmed(t *testing.T) {
	cfg, tools := config{Replan: true, AllowShell: true}, "tools: {ship: {run: [x]}}\n"
	const smoke = ", {id: smoke, run: x, dependencies: a}]"
	begin(t, cfg, tools+"tasks: [{id: a, tool: ship, once: true}"+smoke).pass("a").fail("smoke").
		propose("smoke", "fix", "{id: n, tool: ship}", "").refused("smoke", "once or confirm")
	begin(t, cfg, tools+"tasks: [{id: a, tool: ship, confirm: Go?}"+smoke).pass("ask a", "a").fail("smoke").
		propose("smoke", "fix", "{id: n, tool: ship}", "").refused("smoke", "once or confirm")
	begin(t, cfg, tools+"tasks: [{id: a, tool: ship, once: true, replaceable: true}]").fail("a").
		propose("a", "replace", "{id: n, tool: ship}", "").refused("a", "once or confirm")
	begin(t, cfg, "tasks: [{id: a, run: ./charge, once: true}"+smoke).pass("a").fail("smoke").
		propose("smoke", "fix", "{id: n, run: ./charge}", "").refused("smoke", `the command of "a"`)
}

func TestAYesAllowsAChangeToAPersonsTask(t *testing.T) {
	b := failing(t, config{Attended: true}, "test").propose("test", plan.DecideReplace, `{id: n, run: y}`, "")
	question := b.job("ask test").Question
	must.Equal(t, fmt.Sprint(len(question.Reasons), question.Before[0].ID), "2test")
	b.pass("ask test").expect("n", "side")
	must.Equal(t, b.last(scheduler.PlanRevised).Patch.Approved, true)
	// The stand-in is as guarded as the task was.
	b.fail("n").propose("n", plan.DecideSkip, "", "").expect("ask n", "side")
	b.end("ask n", scheduler.Outcome{}).pass("side").ended(plan.Failed, "test=failed", "deploy=blocked")
	must.Contain(t, b.last(scheduler.RepairFailed).Reason, "declined")
}

func TestAReplacementKeepsTheGuards(t *testing.T) {
	b := begin(t, config{Replan: true, AllowShell: true}, `{pools: {p: 1, wide: 9}, tasks: [
  {id: a, run: x, replaceable: true, check: c, confirm: Go?, pool: p, dir: app}]}`)
	b.pass("ask a").fail("a").propose("a", plan.DecideReplace, `{id: n, run: y, pool: wide}`, "").pass("ask n")
	must.Equal(t, b.job("n").Task.Pool+b.job("n").Task.Dir, "papp")
	b.pass("n").fail("a").expect("repair a")
}

func TestRepairsAreBounded(t *testing.T) {
	b := failing(t, config{}, "test").propose("test", "fix", `{id: one, tool: mkdir}`, "").pass("one").fail("test")
	b.propose("test", "fix", `{id: two, tool: mkdir}`, "").pass("side").ended(plan.Failed, "two=")
	must.Contain(t, b.last(scheduler.RepairFailed).Reason, "repeated")

	b = failing(t, config{MaxReplans: 1}, "test").propose("test", "retry", "", "").fail("test").expect("side")
	must.Contain(t, b.last(scheduler.RepairFailed).Reason, "MaxReplans")

	b = failing(t, config{}, "test").propose("test", "skip", "", "").propose("test", "fix", "", "").propose("test", "nonsense", "", "").expect("side")
	must.Contain(t, b.last(scheduler.RepairFailed).Reason, "refused")
}

func TestAnUnreachableModelLeavesTheTasksOwnError(t *testing.T) {
	b := failing(t, config{}, "test").end("repair test", scheduler.Outcome{Err: fmt.Errorf("connection refused")}).pass("side")
	must.Equal(t, b.ended(plan.Failed).Failures[0].Err, errBoom)
}

func TestFailuresAreRepairedOneAtATime(t *testing.T) {
	b := failing(t, config{}, "test").fail("side").expect("repair test")
	b.propose("test", plan.DecideRetry, "", "").expect("test", "repair side")
}

func TestNewTasksJoinTheFailedTasksLevel(t *testing.T) {
	b := begin(t, config{Replan: true, AllowShell: true, Schedule: scheduler.ScheduleLevels}, slowBesideChain).pass("a").fail("slow").expect("repair slow")
	b.propose("slow", plan.DecideFix, `{id: n, run: x}`, "").expect("n").pass("n").expect("slow").pass("slow").expect("b")
}

func TestMonitor(t *testing.T) {
	const text = `{tools: {t: {run: [x]}}, tasks: [{id: a, run: x, expect: rows}, {id: b, run: x, dependencies: a, replaceable: true}, {id: other, run: x}]}`
	cfg := config{Monitor: true, Threshold: 0.7}
	verdict := func(met bool, confidence float64) *bench {
		b := begin(t, cfg, text).pass("a").expect("judge a", "other").pass("other")
		return b.end("judge a", scheduler.Outcome{Verdict: &scheduler.Verdict{Met: met, Confidence: confidence, Reason: "why"}})
	}
	verdict(true, 0.9).pass("b").ended(plan.Completed)
	verdict(false, 0.9).ended(plan.Failed, "a=failed", "b=blocked")
	verdict(true, 0.2).propose("a", plan.DecideAbort, "", "").ended(plan.Failed, "a=completed", "b=cancelled")
	verdict(true, 0.2).propose("a", plan.DecideSkip, "", "").refused("a", "has completed").
		propose("a", plan.DecideRevise, `{id: n, tool: t}`, "", "b").pass("n").ended(plan.Completed, "a=completed", "b=skipped")

	begin(t, cfg, text).pass("a", "other").fail("judge a").ended(plan.Failed, "a=completed", "b=cancelled")
}
