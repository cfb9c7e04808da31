package cluster_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// lostAfter is short, to keep the tests quick. A loaded machine may then take a live worker for lost, which must do no harm.
const lostAfter = 4 * time.Second

// layers is 200 tasks, each of which checks that its dependency has run.
func layers(first ...plan.Task) *plan.Plan {
	p := &plan.Plan{Tasks: first}
	for i := len(first); i < 200; i++ {
		t := plan.Task{ID: fmt.Sprint("t", i), Run: plan.Command{Script: fmt.Sprintf("echo $WORKER >t%d", i)}}
		if i >= 20 {
			t.Dependencies = []string{p.Tasks[i-20].ID}
			t.Run.Script = "test -e " + t.Dependencies[0] + "; " + t.Run.Script
		}
		p.Tasks = append(p.Tasks, t)
	}
	return p
}

func checkLayers(t *testing.T, r *rig, run *watched) {
	t.Helper()
	run.wait(plan.Completed)
	seen := map[string]int{}
	for _, e := range run.of(scheduler.TaskCompleted) {
		seen[e.Task]++
	}
	for _, task := range run.events[len(run.events)-1].Summary.Tasks {
		if task != plan.Completed {
			t.Errorf("a task is %s", task)
		}
	}
	for id, count := range seen {
		if count != 1 || r.read(id) == "" {
			t.Errorf("%s completed %d times, and wrote %q", id, count, r.read(id))
		}
	}
	if len(seen) != 200 {
		t.Errorf("%d tasks completed, want 200", len(seen))
	}
}

func gone(t *testing.T, pid string) {
	eventually(t, "the end of process "+pid, func() bool {
		state, _ := exec.Command("ps", "-o", "state=", "-p", strings.TrimSpace(pid)).Output()
		return strings.Trim(string(state), "Z \n") == ""
	})
}

func TestARunOutlivesAKilledWorker(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	doomed := r.spawn("WORKER=doomed")
	held := plan.Task{ID: "held", Estimate: plan.Duration(time.Hour), Run: plan.Command{
		Script: `if test $WORKER = doomed; then echo $$ >pid; sleep 600; fi; echo $WORKER >held`,
	}}
	run := r.start(layers(held), cluster.Options{LostAfter: lostAfter})
	r.await("pid")
	r.work(cluster.WorkerOptions{Environ: []string{"WORKER=survivor"}})
	eventually(t, "50 tasks", func() bool { return len(run.of(scheduler.TaskCompleted)) >= 50 })
	must.Pass(t, doomed.Kill())
	checkLayers(t, r, run)
	if got := r.read("held"); got != "survivor\n" || !strings.Contains(run.texts(scheduler.Notice), "its worker was lost") {
		t.Errorf("the held task was done by %q, and the notices are %q", got, run.texts(scheduler.Notice))
	}
	gone(t, r.read("pid"))
}

func TestARunOutlivesTheServer(t *testing.T) {
	t.Parallel()
	program, database := temporalProgram(t), filepath.Join(t.TempDir(), "temporal.db")
	server, err := startServer(program, "", database)
	must.Pass(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	r := rigAt(t, server.FrontendHostPort(), "")
	r.work(cluster.WorkerOptions{Environ: []string{"WORKER=one"}})
	r.work(cluster.WorkerOptions{Environ: []string{"WORKER=two"}})
	held := plan.Task{ID: "held", Run: plan.Command{Script: "until test -e back; do sleep 0.1; done; echo $WORKER >held"}}
	run := r.start(layers(held), cluster.Options{LostAfter: lostAfter})
	eventually(t, "50 tasks", func() bool { return len(run.of(scheduler.TaskCompleted)) >= 50 })
	must.Pass(t, server.Stop())
	restarted, err := startServer(program, r.config.Temporal.HostPort, database)
	must.Pass(t, err)
	server = restarted
	r.touch("back")
	checkLayers(t, r, run)
}

func TestALostOnceTaskIsNotDoneAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	doomed := r.spawn()
	run := r.exec(`tasks:
- {id: pay, once: true, run: 'echo pay >>trace; sleep 600', fallback: [{id: pay-otherwise, run: echo otherwise >>trace}]}
- {id: ship, dependencies: [pay], run: echo ship >>trace}`, cluster.Options{Options: dagrun.Options{Replan: true}, LostAfter: lostAfter})
	r.await("trace")
	must.Pass(t, doomed.Kill())
	r.work(cluster.WorkerOptions{Environ: []string{"OPENAI_BASE_URL=" + modeltest.Sequence(t).URL, "DAGRUN_MODEL=scripted"}})
	tasks := run.wait(plan.Failed).last.Summary.Tasks
	if !strings.Contains(run.err.Error(), "outcome is unknown") || fmt.Sprint(tasks) != "map[pay:failed ship:blocked]" || r.read("trace") != "pay\n" {
		t.Errorf("error %v, tasks %v, trace %q", run.err, tasks, r.read("trace"))
	}
}

func TestAOnceTaskThatNeverReachedItsWorkerIsSentAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	run := r.exec(`tasks: [{id: pay, queue: far, once: true, run: echo pay >>trace}]`, cluster.Options{LostAfter: lostAfter})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	eventually(t, "the job", func() bool { // this takes it as a worker would, and drops it
		job, _ := sharedServer(t).Client().WorkflowService().PollActivityTaskQueue(ctx, &workflowservice.PollActivityTaskQueueRequest{
			Namespace: "default", TaskQueue: &taskqueuepb.TaskQueue{Name: r.config.Name + ".far"},
		})
		return job.GetActivityId() != ""
	})
	r.work(cluster.WorkerOptions{Queues: []string{"far"}})
	if run.wait(plan.Completed); r.read("trace") != "pay\n" {
		t.Errorf("trace %q", r.read("trace"))
	}
}

func TestCancellationReachesProcesses(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	run := r.exec(`tasks:
- {id: lock, run: 'true', cleanup: echo unlock >>trace}
- {id: slow, dependencies: [lock], run: 'trap "echo term >>trace; exit 1" TERM; sleep 600 & echo $! >pid; echo going; wait'}
- {id: unserved, queue: gpu, run: 'true'}
- {id: notify, dependencies: [slow], always: true, run: echo notify >>trace}`, cluster.Options{})
	run.await(scheduler.TaskOutput, "going")
	run.await(scheduler.Notice, `no worker serves the queue "gpu"`)
	run.cancel()
	tasks := run.wait(plan.Cancelled).last.Summary.Tasks
	if fmt.Sprint(tasks) != "map[lock:completed notify:completed slow:cancelled unserved:cancelled]" || r.read("trace") != "term\nnotify\nunlock\n" {
		t.Errorf("tasks %v, trace %q", tasks, r.read("trace"))
	}
	if count := strings.Count(run.texts(scheduler.TaskOutput), "going"); count != 1 {
		t.Errorf("a line that came by heartbeat and with the result was shown %d times", count)
	}
	gone(t, r.read("pid"))
}

func TestATerminatedRunIsReportedAndItsProcessesEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	run := r.exec(`tasks: [{id: slow, run: 'echo $$ >pid; echo going; sleep 600'}]`, cluster.Options{})
	run.await(scheduler.TaskOutput, "going")
	must.Pass(t, sharedServer(t).Client().TerminateWorkflow(t.Context(), r.workflowID(run), "", "a test"))
	if <-run.ended; run.err == nil || !strings.Contains(run.err.Error(), "was terminated") {
		t.Errorf("the error is %v", run.err)
	}
	gone(t, r.read("pid"))
}

func TestWorkersThatJoinWidenTheRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	// The first task brings news of the worker. The others can only end together.
	run := r.exec(`tasks:
- {id: first, run: 'true'}
- {id: meet, dependencies: [first], matrix: {N: [1, 2, 3, 4, 5, 6]}, run: 'echo $N >>here; until test $(wc -l <here) = 6; do sleep 0.05; done'}`, cluster.Options{})
	run.await(scheduler.Notice, `no worker serves the queue "default"`)
	r.work(cluster.WorkerOptions{Slots: 6})
	run.wait(plan.Completed)
}

func TestTheModelBudgetIsTheRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	model := modeltest.New(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Text(`{"status": "completed", "output": "ok"}`)
	})
	r.work(cluster.WorkerOptions{Environ: []string{"OPENAI_BASE_URL=" + model.URL}})
	opts := cluster.Options{Options: dagrun.Options{Agent: true, Concurrency: 1}}
	opts.Model.Model, opts.Model.MaxCalls = "scripted", 2
	run := r.exec(`tasks: [{id: step, matrix: {N: [1, 2, 3]}, prompt: Say ok}]`, opts).wait(plan.Failed)
	if calls := len(model.Requests()); calls != 2 || !strings.Contains(run.err.Error(), "Config.MaxCalls is 2") {
		t.Errorf("%d calls, and the error %v", calls, run.err)
	}
}
