package cluster_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

var undoing = dagrun.Options{UndoOnFailure: true}

// eachHistoryLength runs a test with one history, and with a new one at every chance, which rebuilds the run from its log.
func eachHistoryLength(t *testing.T, test func(t *testing.T, segmentEvents int)) {
	t.Parallel()
	for name, events := range map[string]int{"one history": 0, "continued": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, events)
		})
	}
}

// twoWorkers starts the workers a and b, each in a folder of that name and with $WORKER set to it.
func (r *rig) twoWorkers(slots int) {
	for _, name := range []string{"a", "b"} {
		r.work(cluster.WorkerOptions{Name: name, Dir: r.checkout(name), Slots: slots, Environ: []string{"WORKER=" + name}})
	}
	r.awaitWorkers(2)
}

func (r *rig) glob(pattern string) []string {
	names, err := filepath.Glob(filepath.Join(r.dir, pattern))
	must.Pass(r.t, err)
	return names
}

func TestUndoAndCleanupRunWhereTheirTaskDid(t *testing.T) {
	eachHistoryLength(t, func(t *testing.T, events int) {
		r := newRig(t, "")
		r.twoWorkers(2)
		// The first four can only end together, so both workers have some.
		run := r.exec(`tasks:
- id: t
  matrix: {N: [1, 2, 3, 4]}
  run: 'touch made-$N-$WORKER held-$N; echo $N >>../met; until test $(wc -l <../met) = 4; do sleep 0.05; done; echo $N-$WORKER'
  undo: rm made-$DAGRUN_OUTPUT
  cleanup: rm held-$N
- id: parent
  dependencies: [t]
  undo: rm made-$DAGRUN_OUTPUT
  cleanup: rm held-x held-y held-z1 held-z2 held-z3
  subtasks:
  - {id: x, run: touch held-x}
  - {id: z, matrix: {N: [1, 2, 3]}, run: 'touch held-z$N; sleep 0.3'}
  - {id: y, dependencies: [x, z], run: 'touch held-y made-y; echo y'}
- {id: bad, dependencies: [parent], run: 'touch made-bad; echo bad; exit 1', undo: rm made-$DAGRUN_OUTPUT}`,
			cluster.Options{Options: undoing, SegmentEvents: events}).wait(plan.Failed)
		undone := run.of(scheduler.UndoFinished)
		if left := r.glob("[ab]/*-*"); left != nil || len(undone) != 1 || len(undone[0].Summary.Tasks) != 6 || undone[0].Status != plan.Completed {
			t.Errorf("left %q, the undo %+v, errors %q", left, undone, run.texts(scheduler.TaskFailed))
		}
	})
}

func TestAnUndoGetsBytesAndSecretsExactly(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"", testKey} {
		r := newRig(t, key)
		r.work(cluster.WorkerOptions{Environ: []string{"DEPLOY=" + hush}})
		run := r.exec(`tasks:
- {id: raw, run: 'printf "\xff"'}
- id: make
  secrets: [DEPLOY]
  env: {RAW: "${{ tasks.raw.output }}"}
  run: 'printf "\xfe$DEPLOY"; exit 1'
  undo: printf %s "$RAW$DAGRUN_OUTPUT" | tee trace`, cluster.Options{Options: undoing, SegmentEvents: 1}).wait(plan.Failed)
		r.checkNoSecret(run)
		if got := r.read("trace"); got != "\xff\xfe"+hush {
			t.Errorf("with the key %q the undo got %q", key, got)
		}
	}
}

const heldWhileAsking = `tasks:
- {id: hold, queue: far, run: touch held, cleanup: 'rm held; echo $TARGET >cleaned'}
- {id: wait, dependencies: [hold], run: 'echo yes >waiting; until test -e go-on; do sleep 0.05; done'}`

func TestACleanupSaysThatItsWorkerIsGone(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	stop := r.work(cluster.WorkerOptions{Queues: []string{"far"}, Dir: r.checkout("a")})
	run := r.exec(heldWhileAsking, cluster.Options{LostAfter: lostAfter})
	r.await("waiting")
	stop()
	r.work(cluster.WorkerOptions{Queues: []string{"far"}, Dir: r.checkout("b", "held", "")})
	r.touch("go-on")
	run.wait(plan.Failed)
	if !strings.Contains(run.err.Error(), "which did the task, is gone") || len(r.glob("[ab]/held")) != 2 {
		t.Errorf("error %v, files %q", run.err, r.glob("[ab]/*"))
	}
}

func TestARestartedWorkerCleansUpWithTheOldVariables(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	far := cluster.WorkerOptions{Name: "far", Queues: []string{"far"}, Dir: r.checkout("a"), Environ: []string{"TARGET=dev"}}
	stop := r.work(far)
	run := r.exec(heldWhileAsking, cluster.Options{})
	r.await("waiting")
	stop()
	far.Environ = []string{"TARGET=prod"}
	r.work(far)
	r.touch("go-on")
	run.wait(plan.Completed)
	if got := r.read("a/cleaned"); got != "dev\n" {
		t.Errorf("the cleanup saw %q", got)
	}
}

func TestALostOnceTaskIsUndoneWhereItBegan(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	doomed := r.spawn()
	run := r.exec(`tasks: [{id: pay, once: true, run: 'echo id7; sleep 600', undo: echo $DAGRUN_OUTPUT >refunded}]`,
		cluster.Options{Options: undoing, LostAfter: lostAfter})
	run.await(scheduler.TaskOutput, "id7")
	r.work(cluster.WorkerOptions{Dir: r.checkout("other")})
	must.Pass(t, doomed.Kill())
	r.spawn()
	run.wait(plan.Failed)
	if r.read("refunded") != "id7\n" || r.read("other/refunded") != "" {
		t.Errorf("refunds %q, errors %q", slices.Concat(r.glob("refunded"), r.glob("*/refunded")), run.texts(scheduler.TaskFailed))
	}
}

func TestATaskThatNoWorkerBeganIsNotUndone(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	opts := undoing
	opts.OnFailure = scheduler.FailFast
	run := r.exec(`tasks: [{id: queued, queue: gpu, run: 'true', undo: 'true'}, {id: bad, run: exit 1}]`, cluster.Options{Options: opts})
	if undos := run.wait(plan.Failed).of(scheduler.UndoStarted); len(undos) > 0 {
		t.Errorf("the run undid %+v", undos[0].Plan.Tasks)
	}
}

func TestOnlyATaskWithFilesToShowIsUpToDate(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.checkout(".", "src", "1")
	r.work(cluster.WorkerOptions{})
	const text = `tasks:
- {id: build, sources: [src], generates: [out], run: cp src out}
- {id: deploy, sources: [src], run: 'true'}
- {id: publish, sources: [src], generates: [receipt], run: touch receipt, undo: 'true'}`
	r.exec(text, cluster.Options{}).wait(plan.Completed)
	cached := map[string]bool{}
	for _, e := range r.exec(text, cluster.Options{}).wait(plan.Completed).of(scheduler.TaskCompleted) {
		cached[e.Task] = e.Cached
	}
	if got := fmt.Sprint(cached); got != "map[build:true deploy:false publish:false]" {
		t.Errorf("up to date: %s", got)
	}
}

func TestAVerdictDecidesWhetherTheWorkerKeepsARecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.checkout(".", "src", "1")
	model := modeltest.Sequence(t,
		modeltest.Text(`{"met": false, "confidence": 1, "reason": "no"}`), modeltest.Text(`{"met": true, "confidence": 1, "reason": "yes"}`))
	r.work(cluster.WorkerOptions{Queues: []string{"far"}})
	r.work(cluster.WorkerOptions{Dir: r.checkout("judge"), Environ: []string{"OPENAI_BASE_URL=" + model.URL, "DAGRUN_MODEL=scripted"}})
	for _, status := range []plan.Status{plan.Failed, plan.Completed, plan.Completed} {
		r.exec(`tasks: [{id: t, queue: far, sources: [src], generates: [out], expect: a file, run: 'touch out; echo t >>trace'}]`,
			cluster.Options{Options: dagrun.Options{Monitor: true}}).wait(status)
	}
	if got := r.read("trace"); got != "t\nt\n" {
		t.Errorf("trace %q", got)
	}
}

func TestAParentsUndoDropsTheRecordsOfItsParts(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.checkout(".", "src", "1")
	r.work(cluster.WorkerOptions{Queues: []string{"far"}})
	r.work(cluster.WorkerOptions{Dir: r.checkout("other")})
	for range 2 {
		r.exec(`tasks:
- {id: site, queue: far, undo: 'true', subtasks: [{id: push, sources: [src], generates: [out], run: 'touch out; echo push >>trace'}]}
- {id: bad, dependencies: [site], run: exit 1}`, cluster.Options{Options: undoing}).wait(plan.Failed)
	}
	if got := r.read("trace"); got != "push\npush\n" {
		t.Errorf("trace %q", got)
	}
}
