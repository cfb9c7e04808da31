package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const twoBranches = `tasks:
  - {id: bad, run: x}
  - {id: behind, run: x, dependencies: bad}
  - {id: running, run: x}
  - {id: later, run: x, dependencies: running}`

func TestFailureModes(t *testing.T) {
	b := begin(t, config{}, twoBranches).fail("bad")
	must.Equal(t, b.core.Mode(), scheduler.Draining)
	b.pass("running").ended(plan.Failed, "behind=blocked", "running=completed", "later=cancelled")

	begin(t, config{OnFailure: scheduler.KeepGoing}, twoBranches).fail("bad").pass("running", "later").ended(plan.Failed, "behind=blocked", "later=completed")

	b = begin(t, config{OnFailure: scheduler.FailFast}, twoBranches).fail("bad")
	must.Equal(t, b.core.Mode(), scheduler.Aborting)
	must.Equal(t, len(b.fail("running").ended(plan.Failed, "running=cancelled").Failures), 1)
}

func TestARetryHoldsNoSlotAndBacksOff(t *testing.T) {
	b := begin(t, config{Concurrency: 1}, `tasks: [{id: flaky, run: x, retry: {attempts: 3, delay: 1s}}, {id: other, run: x}]`)
	b.fail("flaky").expect("wait flaky", "other")
	must.Equal(t, b.job("wait flaky").Delay, time.Second)
	b.pass("wait flaky").expect("other").pass("other").fail("flaky")
	must.Equal(t, b.job("wait flaky").Delay, 2*time.Second)
	must.Equal(t, b.pass("wait flaky").fail("flaky").ended(plan.Failed).Task("flaky").Attempts, 3)
}

func TestOnceIsNeverRetried(t *testing.T) {
	begin(t, config{}, `tasks: [{id: a, run: x, once: true, retry: 3}]`).fail("a").ended(plan.Failed)
}

const withFallback = `
pools: {p: 1}
tasks:
  - id: fetch
    run: x
    dir: app
    check: c
    confirm: Go?
    pool: p
    fallback: [{id: first, run: x}, {id: second, run: x, dependencies: first}]
  - {id: use, run: x, env: {V: "${{ tasks.fetch.output }}"}}`

func TestAFallbackTakesTheTasksPlaceAndItsGuards(t *testing.T) {
	b := begin(t, config{}, withFallback).pass("ask fetch").fail("fetch").pass("ask first")
	must.Equal(t, b.job("first").Task.Pool+b.job("first").Task.Dir, "papp")
	b.pass("first", "second").expect("fetch")
	must.Equal(t, b.job("fetch").Task.HasAction(), false)
	must.Equal(t, b.pass("fetch").job("use").Task.Env["V"], "from second")
	b.pass("use").ended(plan.Completed, "fetch=replaced")
	must.Equal(t, b.last(scheduler.PlanRevised).Patch.Author, plan.Person)

	begin(t, config{}, withFallback).pass("ask fetch").fail("fetch").pass("ask first", "first", "second").fail("fetch").ended(plan.Failed, "fetch=failed", "use=blocked")
	begin(t, config{}, withFallback).pass("ask fetch").fail("fetch").pass("ask first").fail("first").ended(plan.Failed, "fetch=failed", "second=blocked", "use=blocked")
}

func TestFailureOrderIsRetryFallbackOptionalRepair(t *testing.T) {
	b := begin(t, config{Replan: true}, `tasks:
  - {id: a, run: x, retry: 2, optional: true, fallback: {id: alt, run: x}}
  - {id: b, run: x, dependencies: a}`)
	b.fail("a").fail("a").fail("alt").pass("b").ended(plan.Completed, "a=failed", "alt=failed")
}

func TestNothingRoutesAroundADeclinedQuestion(t *testing.T) {
	for _, action := range []string{"run: x, retry: 3", "subtasks: [{id: s, run: x}]"} {
		b := begin(t, config{Replan: true}, `tasks:
  - {id: a, `+action+`, confirm: Go?, optional: true, fallback: {id: alt, run: x}}
  - {id: b, run: x, dependencies: a}
  - {id: c, run: x}
  - {id: d, run: x, dependencies: c}`)
		for name, job := range b.out {
			if job.Kind == scheduler.JobAsk {
				b.end(name, scheduler.Outcome{})
			}
		}
		b.pass("c", "d").ended(plan.Failed, "b=blocked", "alt=")
		if _, err := b.core.Result(); !errors.Is(err, scheduler.ErrDeclined) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAContainerDealsWithAFailureInsideIt(t *testing.T) {
	const inside = `subtasks: [{id: a, run: x}, {id: b, run: x, dependencies: a}]`
	begin(t, config{}, `tasks: [{id: p, optional: true, `+inside+`}, {id: next, run: x, dependencies: p}]`).
		fail("p/a").pass("next").ended(plan.Completed, "p=failed", "p/b=blocked")
	begin(t, config{}, `tasks: [{id: p, fallback: {id: alt, run: x}, `+inside+`}, {id: next, run: x, dependencies: p}]`).
		fail("p/a").pass("alt", "next").ended(plan.Completed, "p=replaced")
	begin(t, config{}, `tasks: [{id: p, optional: true, `+inside+`}, {id: outsider, run: x, dependencies: p/a}]`).
		fail("p/a").ended(plan.Failed, "outsider=blocked")
}

func TestRoundsRepeatUntilTheCheckPasses(t *testing.T) {
	const text = `tasks:
  - id: loop
    rounds: 3
    check: c
    subtasks: [{id: draft, prompt: x}, {id: test, run: x, env: {D: "${{ tasks.draft.output }}"}}]`
	b := begin(t, config{Agent: true}, text).pass("loop/draft").fail("loop/test")
	must.Contain(t, b.job("loop#2/draft").Incident.Error, "loop/test failed")
	must.Equal(t, b.pass("loop#2/draft").job("loop#2/test").Task.Env["D"], "from loop#2/draft")
	b.pass("loop#2/test").fail("loop").pass("loop#3/draft", "loop#3/test", "loop").ended(plan.Completed, "loop=completed")

	begin(t, config{Agent: true}, text).fail("loop/draft").fail("loop#2/draft").fail("loop#3/draft").ended(plan.Failed, "loop=failed")
}

const withNotice = `tasks:
  - {id: first, run: x}
  - {id: work, run: x, dependencies: first}
  - {id: notice, run: x, dependencies: work, always: true, env: {S: "${{ tasks.work.status }}"}}
  - {id: behind, run: x, dependencies: notice}`

func TestAlways(t *testing.T) {
	b := begin(t, config{OnFailure: scheduler.KeepGoing}, withNotice).pass("first").fail("work")
	must.Equal(t, b.job("notice").Task.Env["S"], "failed")
	b.pass("notice").ended(plan.Failed, "notice=completed", "behind=blocked")

	begin(t, config{}, withNotice).fail("first").ended(plan.Failed, "notice=blocked")

	b = begin(t, config{}, withNotice).pass("first")
	b.core.Cancel(context.Canceled)
	must.Equal(t, b.fail("work").job("notice").StopsAt, scheduler.Cancelled)
	b.pass("notice").ended(plan.Cancelled, "work=cancelled", "behind=cancelled")
}

const withCleanups = `tasks:
  - {id: lock, run: x, cleanup: c}
  - {id: tunnel, run: x, cleanup: c, dependencies: lock, undo: u}
  - {id: work, run: x, cleanup: c, dependencies: tunnel, undo: u}`

func TestCleanupsRunLastAndDependentsFirst(t *testing.T) {
	begin(t, config{}, withCleanups).pass("lock", "tunnel").fail("work").expect("cleanup tunnel").fail("cleanup tunnel").pass("cleanup lock").ended(plan.Failed)
	result := begin(t, config{}, withCleanups).pass("lock", "tunnel", "work", "cleanup work", "cleanup tunnel").fail("cleanup lock").ended(plan.Failed)
	must.Contain(t, result.Failures[0], `the cleanup of task "lock" failed`)
}

func TestUndoComesBeforeCleanupsAndIncludesTheFailedTask(t *testing.T) {
	b := begin(t, config{UndoOnFailure: true}, withCleanups).pass("lock", "tunnel").fail("work").expect("undo work")
	b.pass("undo work").expect("undo tunnel").pass("undo tunnel", "cleanup tunnel", "cleanup lock").ended(plan.Failed)
	must.Equal(t, b.last(scheduler.UndoFinished).Status, plan.Completed)
}

func TestNothingRunsBehindAGateThatDidNotPass(t *testing.T) {
	const rollback = `tasks: [{id: canary, run: x}, {id: p, always: true, dependencies: canary, %s, subtasks: [{id: a, run: x}]}]`
	b := begin(t, config{}, fmt.Sprintf(rollback, "confirm: Sure")).fail("canary")
	b.end("ask p/(start)", scheduler.Outcome{}).ended(plan.Failed, "p/a=blocked", "p=blocked")
	begin(t, config{}, fmt.Sprintf(rollback, "when: w")).fail("canary").fail("probe p/(start)").ended(plan.Failed, "p/a=blocked")
	begin(t, config{}, fmt.Sprintf(rollback, "when: w, rounds: 2")).pass("canary").fail("probe p/(start)").ended(plan.Failed, "p/a=blocked")
	begin(t, config{}, fmt.Sprintf(rollback, "confirm: Sure")).fail("canary").pass("ask p/(start)", "p/a").ended(plan.Failed, "p=completed")
}

func TestAParentsTimeoutCoversItsWhen(t *testing.T) {
	b := begin(t, config{}, `tasks: [{id: p, when: w, timeout: 5s, subtasks: [{id: a, run: x}]}]`)
	must.Equal(t, b.job("probe p/(start)").Task.Timeout.String(), "5s")
}

func TestUndoReadsRecordedOutputsAndTakesStandInsFirst(t *testing.T) {
	b := begin(t, config{}, `tasks:
  - {id: old, run: x}
  - {id: deploy, run: x, undo: u, env: {OLD: "${{ tasks.old.output }}"}, fallback: {id: alt, run: x, undo: u}}
  - {id: announce, run: x, undo: u, dependencies: deploy}
  - {id: never, run: x, undo: u, dependencies: announce}`)
	b.end("old", scheduler.Outcome{Output: "${{ v1 }}"}).fail("deploy").pass("alt").fail("announce").ended(plan.Failed)
	reversal := b.core.Reverse()
	undo := beginPlan(t, reversal.Config, reversal.Plan).expect("undo announce").pass("undo announce").expect("undo alt").pass("undo alt")
	filled := must.Get(fields.Fill(undo.job("undo deploy").TakesBack.Task, nil))
	must.Equal(t, filled.Env["OLD"], "${{ v1 }}")
	undo.pass("undo deploy").ended(plan.Completed)
	must.Equal(t, fmt.Sprint(undo.core.Finished().Summary.Tasks), "map[alt:completed announce:completed deploy:completed]")
}

func TestAResumeKeepsOrderThroughCompletedTasks(t *testing.T) {
	b := begin(t, config{Prior: map[string]scheduler.Prior{"lock": {CleanupDue: true, Unrecorded: true}, "migrate": {Status: plan.Completed, Output: "v2"}}}, `tasks:
  - {id: lock, run: x, cleanup: c}
  - {id: migrate, run: x, dependencies: lock}
  - {id: deploy, run: x, env: {V: "${{ tasks.migrate.output }}"}}`)
	b.expect("cleanup lock").fail("cleanup lock").expect("lock").pass("lock")
	must.Equal(t, b.job("deploy").Task.Env["V"], "v2")
	b.pass("deploy", "cleanup lock").ended(plan.Completed, "migrate=completed")
}

func TestAHaltIsNoFaultOfTheTask(t *testing.T) {
	b := begin(t, config{Replan: true}, `tasks: [{id: a, run: x, retry: 3, fallback: {id: alt, run: x}}]`)
	b.end("a", scheduler.Outcome{Err: errBoom, Halt: true}).ended(plan.Failed, "a=cancelled")
}

func TestAContainerHandsDownWhatOnlyAnActionCanHonour(t *testing.T) {
	b := begin(t, config{}, `tasks:
  - {id: work, run: x}
  - {id: p, dependencies: work, always: true, retry: 2, timeout: 5s, subtasks: [{id: a, run: x}, {id: b, run: x, dependencies: a, timeout: 1s}]}`)
	must.Equal(t, b.fail("work").fail("p/a").job("p/a").Task.Timeout.String(), "5s")
	must.Equal(t, b.pass("p/a").job("p/b").Task.Timeout.String(), "1s")
	b.pass("p/b").ended(plan.Failed, "p=completed")
}

func TestAnAlwaysTaskThatTheSignalStopsIsCancelled(t *testing.T) {
	b := begin(t, config{}, withNotice).pass("first", "work")
	b.core.Cancel(context.Canceled)
	must.Equal(t, len(b.fail("notice").ended(plan.Cancelled, "notice=cancelled").Failures), 0)
}

func TestAMatrixOfWhichNothingRanGivesNoOutput(t *testing.T) {
	const text = `tasks: [{id: m, run: x, when: w, optional: true, matrix: {A: [1]}}, {id: reader, run: x, dir: "${{ tasks.m.output }}"}]`
	begin(t, config{}, text).end("probe m[1]", scheduler.Outcome{Skip: true}).ended(plan.Failed, "m=skipped", "reader=failed")
	begin(t, config{}, text).pass("probe m[1]").fail("m[1]").ended(plan.Failed, "reader=failed")
}

func TestUndoRepeatsOnlyATaskThatJustFetchesASecret(t *testing.T) {
	for keys, repeats := range map[string]bool{"secret: true": true, "secret: true, undo: u": false, "secret: true, once: true": false, "dir: printed-one": false} {
		b := begin(t, config{Prior: map[string]scheduler.Prior{
			"token": {Status: plan.Completed, Withheld: scheduler.WithheldSecret, Started: true}, "use": {Status: plan.Failed, Unrecorded: true},
		}}, `tasks: [{id: token, run: x, `+keys+`}, {id: use, run: x, undo: u, env: {T: "${{ tasks.token.output }}"}}]`)
		reversal := b.core.Reverse()
		must.Equal(t, len(reversal.Repeated) == 1, repeats)
		undo := beginPlan(t, reversal.Config, reversal.Plan)
		must.Equal(t, undo.job("undo use").TakesBack.Sources["token"] != nil, repeats)
	}
}
