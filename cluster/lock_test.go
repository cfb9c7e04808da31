package cluster_test

import (
	"context"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func TestAPoolHoldsAcrossRunsAndWorkers(t *testing.T) {
	eachHistoryLength(t, func(t *testing.T, events int) {
		r := newRig(t, testKey)
		r.twoWorkers(4)
		p := load(t, r.dir, `pools: {two: 2}
tasks: [{id: t, pool: two, matrix: {N: [1, 2, 3]}, run: 'echo in >>../trace; sleep 0.5; echo out >>../trace'}]`)
		var runs []*watched
		for range 3 {
			runs = append(runs, r.start(p, cluster.Options{SegmentEvents: events}))
		}
		for _, run := range runs {
			run.wait(plan.Completed)
		}
		inside, most, steps := 0, 0, strings.Fields(r.read("trace"))
		for _, step := range steps {
			inside += map[string]int{"in": 1, "out": -1}[step]
			most = max(most, inside)
		}
		if most > 2 || len(steps) != 18 {
			t.Errorf("%d tasks were in the pool at once: %q", most, steps)
		}
	})
}

// deploy runs until the file go-on exists.
const deploy = `{id: deploy, run: 'echo in >>../trace; until test -e ../go-on; do sleep 0.05; done; echo out >>../trace', undo: echo undo >>../trace`

func TestATaskThatOnlyWaitedHasNotStarted(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.twoWorkers(1)
	holder := r.exec("pools: {prod: 1}\ntasks: ["+deploy+", pool: prod}]", cluster.Options{})
	r.await("trace")
	waiting := "pools: {prod: 1}\ntasks: [" + deploy + ", pool: prod, once: true}"
	waiter := r.exec(waiting+", {id: bad, run: 'until test -e ../fail; do sleep 0.05; done; exit 1'}]", cluster.Options{Options: undoing})
	waiter.await(scheduler.Notice, "waiting for the pool prod, which another run holds")
	r.touch("fail")
	if starts := waiter.wait(plan.Failed).of(scheduler.TaskStarted); len(starts) != 1 {
		t.Errorf("the waiting run started %+v", starts)
	}
	r.touch("go-on")
	holder.wait(plan.Completed)
	r.exec(waiting+"]", cluster.Options{}).wait(plan.Completed)
	if got := r.read("trace"); got != "in\nout\nin\nout\n" {
		t.Errorf("trace %q", got)
	}
}

func TestATerminatedRunFreesItsPoolButNotItsOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.twoWorkers(1)
	opts := cluster.Options{LostAfter: lostAfter}
	const once = "pools: {prod: 1}\ntasks: [{id: deploy, pool: prod, once: true, run: 'echo $$ >../pid; test -e ../go-on || sleep 600'}]"
	doomed := r.exec(once, opts)
	r.await("pid")
	next := r.exec("pools: {prod: 1}\ntasks: [{id: next, pool: prod, run: '! kill -0 $(cat ../pid)'}]", opts)
	next.await(scheduler.Notice, "waiting for the pool")
	eventually(t, "the first event", func() bool { return len(doomed.of(scheduler.RunStarted)) > 0 })
	must.Pass(t, sharedServer(t).Client().TerminateWorkflow(t.Context(), r.workflowID(doomed), "", "a test"))
	next.wait(plan.Completed)

	r.touch("go-on")
	r.refusesUntilRerun(once)
}

func (r *rig) refusesUntilRerun(text string) {
	r.t.Helper()
	again := r.exec(text, cluster.Options{}).wait(plan.Failed)
	if !strings.Contains(again.err.Error(), "without seeing it end") || len(again.of(scheduler.TaskStarted)) > 0 {
		r.t.Errorf("the next run ended with %v", again.err)
	}
	r.exec(text, cluster.Options{Options: dagrun.Options{Rerun: []string{"deploy"}}}).wait(plan.Completed)
	r.exec(text, cluster.Options{}).wait(plan.Completed)
}

func TestAOnceTaskThatWasCutShortIsNotStartedAgain(t *testing.T) {
	eachHistoryLength(t, func(t *testing.T, events int) {
		r := newRig(t, "")
		r.twoWorkers(1)
		const once = "tasks: [" + deploy + ", once: true}]"
		first := r.exec(once, cluster.Options{SegmentEvents: events})
		r.await("trace")
		second := r.exec(once, cluster.Options{SegmentEvents: events})
		second.await(scheduler.Notice, "waiting for its turn")
		first.cancel()
		first.wait(plan.Cancelled)
		if second.wait(plan.Failed); r.read("trace") != "in\n" {
			t.Errorf("trace %q", r.read("trace"))
		}
		r.touch("go-on")
		r.refusesUntilRerun(once)
	})
}

func TestANestedRunBorrowsItsParentsPool(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.checkout(".", "inner.yaml", "pools: {prod: 1}\ntasks: [{id: inner, pool: prod, run: echo inner >trace}]")
	r.work(cluster.WorkerOptions{Environ: []string{
		"HOME=" + r.dir, "TEMPORAL_ADDRESS=" + r.config.Temporal.HostPort, cluster.NameVariable + "=" + r.config.Name,
	}})
	r.exec("pools: {prod: 1}\ntasks: [{id: outer, pool: prod, run: dagrun-cluster exec inner.yaml}]", cluster.Options{}).wait(plan.Completed)
	if got := r.read("trace"); got != "inner\n" {
		t.Errorf("trace %q", got)
	}
}

func TestAPoolAlsoHoldsAgainstALocalRunInTheWorkersFolder(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	dir := r.checkout("a")
	r.work(cluster.WorkerOptions{Dir: dir})
	const text = "pools: {prod: 1}\ntasks: [" + deploy + ", pool: prod}]"
	p, local := load(t, dir, text), make(chan error, 1)
	go func() {
		_, err := dagrun.Exec(context.WithoutCancel(t.Context()), p, dagrun.Options{Environ: environ(), Kill: t.Context().Done()})
		local <- err
	}()
	r.await("trace")
	run := r.exec(text, cluster.Options{})
	run.await(scheduler.Notice, "waiting for the pool prod")
	r.touch("go-on")
	run.wait(plan.Completed)
	if err := <-local; err != nil || r.read("trace") != "in\nout\nin\nout\n" {
		t.Errorf("the local run ended with %v, and the trace is %q", err, r.read("trace"))
	}
}
