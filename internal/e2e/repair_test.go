package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

const brokenMiddle = `
goal: Ship it
tasks:
  - {id: first, tool: note, args: {text: early-result}}
  - {id: broken, dependencies: [first], run: "echo the-last-words; exit 3", replaceable: true}
  - {id: last, dependencies: [broken], run: echo last, replaceable: true}
`

func TestRepairDecisionRetry(t *testing.T) {
	r := newModelRig(t, `{"decision": "retry"}`)
	r.replan(`tasks: [{id: a, run: "test -f tried || { touch tried; exit 1; }"}]`).succeeds().leaves("a=completed")
	r.wantRequests("repair")
}

func TestRepairDecisionFixRunsTheTaskAgainUnchanged(t *testing.T) {
	r := newModelRig(t, `{"reason": "...", "decision": "fix", "tasks": [{"id": "b", "description": "...", "dependencies": [], "run": "mkdir -p dist"}]}`)
	r.AllowShell = true
	result := r.replan(`tasks: [{id: a, run: echo built > dist/out}]`).succeeds().leaves("a=completed", "b=completed")
	if r.read("dist/out") != "built\n" || result.Repairs[0].Author != plan.Model || r.seen(scheduler.RunFinished)[0].Summary.Replans != 1 {
		t.Errorf("the file holds %q, after %+v", r.read("dist/out"), result.Repairs)
	}
}

func TestRepairDecisionReplaceGivesDependentsTheLastOutput(t *testing.T) {
	r := newModelRig(t, repairReply("replace", toolTask("x", "note", "one"), toolTask("y", "note", "two", "x")))
	result := r.replan(`tasks:
  - {id: a, run: exit 1, replaceable: true}
  - {id: b, run: [echo, "got ${{ tasks.a.output }}"]}`).succeeds().leaves("a=replaced")
	if got := result.Task("b").Output; got != "got two" {
		t.Errorf("the dependent printed %q", got)
	}
}

func TestRepairReplacementIsHeldToTheCheck(t *testing.T) {
	r := newModelRig(t, repairReply("replace", toolTask("x", "note", "")), repairReply("abort"))
	r.replan(`tasks: [{id: a, run: exit 1, check: test -f proof, replaceable: true}, {id: b, dependencies: [a], run: "true"}]`).
		fails("check").leaves("x=completed", "a=failed", "b=blocked")
}

func TestRepairReplacementIsHeldToTheConfirmAndThePool(t *testing.T) {
	r := newModelRig(t, repairReply("replace", toolTask("x", "note", "")))
	asked := 0
	r.Confirm = func(context.Context, scheduler.Question) (bool, error) { asked++; return asked == 1, nil }
	result := r.replan(`{pools: {live: 1}, tasks: [{id: a, run: exit 1, confirm: "Sure?", pool: live, replaceable: true}]}`).fails()
	r.wantCalls()
	if pool := result.Repairs[0].Tasks[0].Pool; asked != 2 || pool != "live" {
		t.Errorf("it asked %d times, and the pool is %q", asked, pool)
	}
}

func TestRepairDecisionSkip(t *testing.T) {
	newModelRig(t, repairReply("skip")).replan(brokenMiddle).succeeds().leaves("broken=skipped", "last=completed")
}

func TestRepairDecisionAbortGivesTheReason(t *testing.T) {
	r := newModelRig(t, `{"decision": "abort", "reason": "The disk is gone."}`)
	r.replan(brokenMiddle).fails("3").leaves("broken=failed", "last=blocked")
	r.holds("the reason", r.whyUnrepaired(), "The disk is gone.")
}

func TestRepairUpdatesAndRemovesTasksOfTheRegion(t *testing.T) {
	r := newModelRig(t, `{"decision": "skip", "update": [{"id": "b", "args": {"text": "new"}}], "remove": ["c"]}`)
	r.replan(`tasks:
  - {id: a, run: exit 1, replaceable: true}
  - {id: b, dependencies: [a], tool: note, args: {text: old}, replaceable: true}
  - {id: c, dependencies: [a], tool: deploy, replaceable: true}`).succeeds().leaves("c=skipped")
	r.wantCalls("note new")
}

func TestRepairComesAfterRetryFallbackAndOptional(t *testing.T) {
	r := newModelRig(t)
	r.replan(`tasks:
  - {id: a, run: "test -f tried || { touch tried; exit 1; }", retry: {attempts: 2, delay: 1ms}}
  - {id: b, run: exit 1, fallback: [{id: spare, run: "true"}]}
  - {id: c, run: exit 1, optional: true}`).succeeds()
	r.wantRequests("")
}

func TestRepairFollowsAFallbackThatFailed(t *testing.T) {
	r := newModelRig(t, repairReply("fix", scriptTask("make", "touch mirror")))
	r.AllowShell = true
	r.replan(`tasks: [{id: a, run: exit 1, fallback: [{id: spare, run: cat mirror}]}]`).succeeds().leaves("a=replaced", "spare=completed")
}

func TestPitfallARepairDoesNotStartOverAndSeesTheResults(t *testing.T) {
	r := newModelRig(t, repairReply("replace", toolTask("x", "deploy", "${{ tasks.first.output }}")))
	r.replan(brokenMiddle).succeeds()
	r.wantCalls("note early-result", "deploy early-result")
	r.holds("the request", r.asked(modeltest.Repair), "Ship it", "first (completed)", "early-result", "the-last-words", `"id":"last"`)
}

func TestPitfallAReusedIDTakesNothingFromItsOwner(t *testing.T) {
	r := newModelRig(t, repairReply("replace", toolTask("first", "note", "${{ tasks.first.output }}!"), toolTask("last", "note", "${{ tasks.first.output }}?")))
	result := r.replan(brokenMiddle).succeeds().leaves("first_2=completed", "last_2=completed", "last=completed")
	r.wantCalls("note early-result", "note early-result!", "note early-result!?")
	r.holds("the first output", result.Task("first").Output+".", "early-result.")
}

func TestPitfallTheSameRepairAgainIsNoticed(t *testing.T) {
	r := newModelRig(t, repairReply("fix", toolTask("x", "note", "same")), repairReply("fix", toolTask("y", "note", "same")))
	r.replan(brokenMiddle).fails("3").leaves("first=completed", "x=completed", "broken=failed")
	r.wantCalls("note early-result", "note same")
	r.holds("the reason", r.whyUnrepaired(), "repeated")
}

func TestPitfallNoRepairRoutesAroundADeclinedQuestion(t *testing.T) {
	r := newModelRig(t)
	r.Confirm = func(context.Context, scheduler.Question) (bool, error) { return false, nil }
	r.replan(`tasks:
  - {id: a, tool: deploy, confirm: "Sure?", replaceable: true, fallback: [{id: spare, tool: deploy}]}
  - {id: b, dependencies: [a], tool: note}`).fails().leaves("b=blocked")
	r.wantCalls()
	r.wantRequests("")
}

func TestRepairsAreCapped(t *testing.T) {
	for limit, want := range map[int]int{0: 3, 1: 1, -1: 0} {
		r := newModelRig(t)
		for i := range want {
			r.says(repairReply("fix", toolTask(fmt.Sprint("fix", i), "note", fmt.Sprint(i))))
		}
		r.MaxReplans = limit
		r.replan(brokenMiddle).fails("broken")
		r.holds("the reason", r.whyUnrepaired(), "Options.MaxReplans")
	}
}

func TestRepairByAModelThatIsDownLeavesTheTasksOwnError(t *testing.T) {
	for name, reply := range map[string]modeltest.Reply{"busy": modeltest.Fail(http.StatusServiceUnavailable, "busy"), "nonsense": modeltest.Text("Sorry!")} {
		t.Run(name, func(t *testing.T) {
			r := newModelRig(t)
			r.follows(func(modeltest.Request) modeltest.Reply { return reply })
			result := r.replan(brokenMiddle).fails()
			if exit, ok := errors.AsType[*tool.ExitError](result.err); !ok || exit.Code != 3 || r.seen(scheduler.RunFinished)[0].Cause != "broken" {
				t.Errorf("the error is %v", result.err)
			}
		})
	}
}

func TestRepairLetsOtherBranchesRun(t *testing.T) {
	r := newModelRig(t)
	r.Concurrency = 2
	r.Tools = append(r.Tools, tool.New("wait", "Wait.", func(context.Context, textArgs) (string, error) {
		r.untilEvent(scheduler.RepairStarted, "a")
		return "", nil
	}))
	r.follows(func(modeltest.Request) modeltest.Reply {
		r.untilEvent(scheduler.TaskCompleted, "d")
		return modeltest.Text(repairReply("skip"))
	})
	r.replan(`tasks:
  - {id: a, tool: crash, replaceable: true}
  - {id: b, dependencies: [a], tool: note, args: {text: region}}
  - {id: c, tool: wait}
  - {id: d, dependencies: [c], tool: note, args: {text: branch}}`).succeeds()
	r.wantCalls("crash", "note branch", "note region")
}

func TestRepairsComeOneAtATimeEachWithItsRegionAsItIsThen(t *testing.T) {
	r := newModelRig(t)
	r.follows(func(modeltest.Request) modeltest.Reply {
		r.untilEvent(scheduler.TaskFailed, "a")
		r.untilEvent(scheduler.TaskFailed, "b")
		if len(r.server.Requests()) == 1 {
			return modeltest.Text(`{"decision": "skip", "update": [{"id": "join", "args": {"text": "rewritten"}}]}`)
		}
		return modeltest.Text(repairReply("skip"))
	})
	r.replan(`tasks:
  - {id: a, tool: crash, replaceable: true}
  - {id: b, tool: crash, replaceable: true}
  - {id: join, dependencies: [a, b], tool: note, args: {text: original}, replaceable: true}`).succeeds()
	r.wantRequests("repair repair")
	r.lacks("the second request", r.asked(modeltest.Repair), "original")
	r.wantCalls("crash", "crash", "note rewritten")
}

func TestRepairUnderLevelsJoinsTheFailedTasksLevel(t *testing.T) {
	r := newModelRig(t, repairReply("replace", toolTask("x", "note", "1"), toolTask("y", "note", "2", "x")))
	r.Schedule = scheduler.ScheduleLevels
	r.replan(`tasks:
  - {id: a, run: exit 1, replaceable: true}
  - {id: b, run: "true"}
  - {id: c, dependencies: [b], tool: deploy}`).succeeds()
	r.wantCalls("note 1", "note 2", "deploy")
}

func TestRepairRequestIsBoundedForALargePlan(t *testing.T) {
	r := newModelRig(t, repairReply("abort"))
	var yaml strings.Builder
	yaml.WriteString("tasks:\n  - {id: a, run: seq 100000; exit 1}\n  - {id: unrelated, group: true}\n")
	for i := range 1000 {
		fmt.Fprintf(&yaml, "  - {id: t%d, dependencies: [a], tool: note}\n", i)
	}
	r.replan(yaml.String()).fails()
	request := r.asked(modeltest.Repair)
	r.lacks("the request", request, "unrelated")
	if r.holds("the request", request, "100000", "more, not shown"); len(request) > 32<<10 {
		t.Errorf("the request has %d bytes", len(request))
	}
}

func TestResumeNeverAsksTheModelAgain(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "crash", ""), modelTask("think", "", "a"), scriptTask("b", "cat ready", "think")),
		repairReply("replace", toolTask("x", "note", "instead")), stepReply("completed", "thought"), repairReply("abort"))
	r.AllowShell = true
	r.run("Go").fails()
	r.write("ready", "now")
	r.AllowShell = false
	if got := r.resume().succeeds().leaves("a=replaced", "b=completed").Task("think").Output; got != "thought" {
		t.Errorf("the step's output is %q", got)
	}
	r.wantCalls("crash", "note instead")
	r.wantRequests("plan repair step repair answer")
}

func TestNothingGoesToAModelUnlessAsked(t *testing.T) {
	r := newModelRig(t)
	r.Environ = append(r.Environ, "OPENAI_BASE_URL="+r.server.URL, "OPENAI_API_KEY=sk-not-an-invitation", "DAGRUN_MODEL=scripted")
	r.AllowShell = true
	r.exec(`tasks: [{id: a, run: "true", expect: Something}, {id: b, dependencies: [a], run: exit 1, replaceable: true}]`).fails()
	r.resume().fails()
	problems, _ := errors.AsType[plan.Diagnostics](r.exec(`tasks: [{id: a, tool: note}, {id: b, prompt: Think}]`).err)
	if !slices.ContainsFunc(problems, func(d plan.Diagnostic) bool { return strings.Contains(d.Message, "Options.Agent") }) {
		t.Errorf("the problems are %v", problems)
	}
	r.wantCalls()
	r.wantRequests("")
}

func TestAPlanFileCannotNameTheServer(t *testing.T) {
	r := newModelRig(t, repairReply("skip"))
	other := modeltest.Sequence(t)
	r.Environ, r.Model.BaseURL = append(r.Environ, "OPENAI_BASE_URL="+r.server.URL), ""
	r.replan(fmt.Sprintf("env: {OPENAI_BASE_URL: %q}", other.URL) + brokenMiddle).succeeds()
}
