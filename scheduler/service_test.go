package scheduler_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// stops ends the job that stops a service, and with it the one that supervises it.
func (b *bench) stops(id string) *bench {
	b.Helper()
	return b.end("stop "+id, scheduler.Outcome{}).end("supervise "+id, scheduler.Outcome{})
}

func death(id string) scheduler.Outcome {
	return scheduler.Outcome{Err: errBoom, Lost: &scheduler.TaskError{Task: id, Err: errBoom, Tail: "log of " + id}}
}

func TestAServiceRunsFromItsFirstDependentToItsLastWithOneSlot(t *testing.T) {
	b := begin(t, scheduler.Config{Concurrency: 1}, `
pools: {p: 1}
tasks:
  - {id: db, service: true, run: x, pool: p}
  - {id: build, run: x}
  - {id: migrate, run: x, dependencies: [db, build], pool: p}
  - {id: test, run: x, dependencies: migrate}
  - {id: report, run: x, after: test}`)
	b.expect("build").pass("build").expect("db").pass("db").expect("supervise db", "migrate").pass("migrate")
	if needs := b.job("test").Services; !slices.Equal(needs, []string{"db"}) {
		t.Errorf("test needs %q", needs)
	}
	b.pass("test").expect("supervise db", "stop db", "report").pass("report").stops("db").ended(plan.Completed, "db=completed")
}

func TestAServiceThatNothingNeedsIsNotStarted(t *testing.T) {
	b := begin(t, scheduler.Config{}, `
tasks:
  - {id: tunnel, service: true, stateless: true, run: x}
  - {id: fresh, run: x, sources: a, dependencies: tunnel}
  - {id: parent, when: x, subtasks: [{id: child, run: x, dependencies: tunnel}]}`)
	b.end("probe fresh", scheduler.Outcome{Cached: true}).end("probe parent/(start)", scheduler.Outcome{Skip: true})
	b.ended(plan.Completed, "tunnel=skipped", "fresh=completed", "parent/child=skipped")
}

func TestAWhenHasItsServices(t *testing.T) {
	b := begin(t, scheduler.Config{}, `tasks: [{id: db, service: true, run: x}, {id: a, run: x, when: x, dependencies: db}]`)
	b.expect("db").pass("db").end("probe a", scheduler.Outcome{Skip: true}).stops("db").ended(plan.Completed, "a=skipped")
}

func TestServicesStartInOrderAndStopInReverseAfterUndosAndCleanups(t *testing.T) {
	b := begin(t, scheduler.Config{UndoOnFailure: true}, `
tasks:
  - {id: folder, run: x, cleanup: x}
  - {id: db, service: true, run: x, dependencies: folder}
  - {id: api, service: true, run: x, dependencies: db}
  - {id: stack, group: true, dependencies: api}
  - {id: seed, run: x, dependencies: stack, undo: x, cleanup: x}
  - {id: test, run: x, dependencies: seed}`)
	b.pass("folder").expect("db").pass("db").expect("supervise db", "api").pass("api", "seed").fail("test")
	b.expect("supervise db", "supervise api", "undo seed").pass("undo seed")
	b.expect("supervise db", "supervise api", "cleanup seed").pass("cleanup seed")
	b.expect("supervise db", "supervise api", "stop api").stops("api").expect("supervise db", "stop db").stops("db")
	b.expect("cleanup folder").pass("cleanup folder").ended(plan.Failed)
}

func TestAServiceThatIsNeverReadyIsTheRootCause(t *testing.T) {
	b := begin(t, scheduler.Config{}, `
tasks:
  - {id: db, service: true, run: x, retry: 2}
  - {id: all, group: true, dependencies: db}
  - {id: test, run: x, dependencies: all}`)
	result := b.fail("db").fail("db").ended(plan.Failed, "db=failed", "test=blocked")
	if result.Failures[0].Task != "db" || result.Task("test").Cause != "db" {
		t.Errorf("failures %v, and test is behind %q", result.Failures, result.Task("test").Cause)
	}
}

func TestAServiceThatDiesIsTheRootCauseWhoeverTellsFirst(t *testing.T) {
	for _, order := range [][]string{{"supervise db", "a"}, {"a", "supervise db"}} {
		b := begin(t, scheduler.Config{OnFailure: scheduler.KeepGoing, Replan: true}, `
tasks:
  - {id: db, service: true, run: x}
  - {id: done, run: x, dependencies: db}
  - {id: a, run: x, dependencies: done, retry: 3, fallback: [{id: f, run: x}]}
  - {id: other, run: x}
  - {id: later, run: x, dependencies: [done, other]}`)
		b.pass("db", "done").end(order[0], death("db")).end(order[1], death("db")).pass("other")
		result := b.ended(plan.Failed, "db=failed", "done=completed", "a=cancelled", "other=completed", "later=blocked")
		if len(result.Failures) != 1 || result.Failures[0].Tail != "log of db" {
			t.Errorf("failures: %v", result.Failures)
		}
	}
}

func TestAnOptionalServiceMayDie(t *testing.T) {
	b := begin(t, scheduler.Config{}, `tasks: [{id: trace, service: true, run: x, optional: true}, {id: a, run: x, dependencies: trace}]`)
	if needs := b.pass("trace").job("a").Services; needs != nil {
		t.Errorf("a would be stopped with %q", needs)
	}
	b.end("supervise trace", death("trace")).pass("a").ended(plan.Completed, "trace=failed")
}

func TestAFallbackMayBeAService(t *testing.T) {
	b := begin(t, scheduler.Config{}, `
tasks:
  - {id: db, service: true, run: x, fallback: [{id: local, service: true, run: x}]}
  - {id: a, run: x, dependencies: db}`)
	b.fail("db").expect("local").pass("local", "a").stops("local").ended(plan.Completed, "db=replaced")
}

func TestEachRoundHasItsOwnService(t *testing.T) {
	b := begin(t, scheduler.Config{}, `
tasks:
  - id: try
    rounds: 2
    subtasks: [{id: db, service: true, run: x}, {id: a, run: x, dependencies: db}]`)
	b.pass("try/db").fail("try/a").expect("supervise try/db", "stop try/db").stops("try/db")
	b.pass("try#2/db", "try#2/a").stops("try#2/db").ended(plan.Completed)
}

func TestAnAlwaysTaskWakesItsServiceAfterAFailure(t *testing.T) {
	b := begin(t, scheduler.Config{}, `
tasks:
  - {id: tunnel, service: true, run: x}
  - {id: deploy, run: x}
  - {id: tell, always: true, run: x, dependencies: [deploy, tunnel]}`)
	b.fail("deploy").pass("tunnel", "tell").stops("tunnel").ended(plan.Failed, "tell=completed")
}

func TestOnlyATargetServiceStaysUp(t *testing.T) {
	const text = `
tasks:
  - {id: db, service: true, run: x}
  - {id: web, service: true, run: x, dependencies: db}
  - {id: test, run: x, dependencies: db}
  - {id: dev, group: true, dependencies: web}
  - {id: ci, group: true, dependencies: [db, test]}`
	for _, target := range []string{"web", "dev"} {
		b := begin(t, scheduler.Config{Targets: []string{target}}, text)
		if b.pass("db", "web").expect("supervise db", "supervise web"); b.core.Done() || b.last(scheduler.Notice).Task != "web" {
			t.Fatalf("%s did not stay up", target)
		}
		b.core.Cancel(context.Canceled)
		b.take()
		b.stops("web").stops("db").ended(plan.Completed)
	}
	begin(t, scheduler.Config{Targets: []string{"ci"}}, text).pass("db", "test").stops("db").ended(plan.Completed)
	begin(t, scheduler.Config{}, text).pass("db", "test").stops("db").ended(plan.Completed, "web=skipped")

	b := begin(t, scheduler.Config{Targets: []string{"web", "test"}}, text)
	b.pass("db", "web").fail("test").stops("web").stops("db").ended(plan.Failed)
}

func TestKeptServicesAreHandedOver(t *testing.T) {
	b := begin(t, scheduler.Config{KeepServices: true, Targets: []string{"web"}}, `tasks: [{id: web, service: true, run: x, cleanup: x}]`)
	b.pass("web").expect("supervise web", "hand over web").pass("hand over web", "supervise web").ended(plan.Completed)
}

func TestAnUndoRevivesTheServicesThatItNeeds(t *testing.T) {
	forward := begin(t, scheduler.Config{}, `
tasks:
  - {id: folder, run: x, undo: x}
  - {id: db, service: true, run: serve, dependencies: folder}
  - {id: unrelated, service: true, run: x}
  - {id: c, run: x, dependencies: unrelated}
  - {id: a, run: x, dependencies: db, undo: x}
  - {id: b, run: x, dependencies: a, undo: x}`)
	forward.pass("folder", "unrelated", "db", "a", "b", "c").stops("db").stops("unrelated").ended(plan.Completed)
	undo := func(without ...string) *bench {
		reversal := forward.core.Reverse()
		reversal.Without = without
		core, err := reversal.NewCore(nil)
		if err != nil {
			t.Fatal(err)
		}
		b := &bench{T: t, core: core, out: map[string]*scheduler.Job{}}
		b.take()
		return b
	}
	b := undo().expect("revive db")
	if run := b.job("revive db").Revives.Task.Run.Script; run != "serve" {
		t.Errorf("it would run %q", run)
	}
	b.pass("revive db", "undo b", "undo a").expect("supervise db", "stop db").stops("db").pass("undo folder").ended(plan.Completed)

	result := undo().fail("revive db").ended(plan.Failed, "b=failed", "folder=blocked")
	if err := result.Failures[0]; !errors.Is(err, errBoom) || !strings.Contains(err.Error(), "service db") {
		t.Errorf("the step failed with %v", err)
	}
	undo("db").pass("undo b", "undo a", "undo folder").ended(plan.Completed)
}
