package cluster_test

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func TestAWorkerComparesItsSources(t *testing.T) {
	t.Parallel()
	const build = "\n- {id: build, dependencies: [first], sources: [src], run: 'echo built >../trace', undo: 'echo undone >../trace'}"
	const plain = "tasks:\n- {id: first, run: 'true'}" + build
	for _, c := range []struct {
		name, plan string
		// files are the worker's. The submitter has src/a and src/b, each of which holds "new".
		files   []string
		refusal string
	}{
		{name: "the same", plan: plain, files: []string{"src/a", "new", "src/b", "new", "other", ""}},
		{name: "changed", plan: plain, files: []string{"src/a", "new", "src/b", "old"}, refusal: "src/b differs from the submitter's"},
		{name: "missing", plan: "tasks:\n- {id: first, run: touch src/x}" + build, files: []string{"src/a", "new"}, refusal: "src/b is missing"},
		{name: "extra", plan: plain, files: []string{"src/a", "new", "src/b", "new", "src/c", ""}, refusal: "src/c is not among"},
		{name: "no fallback makes up for it", files: []string{"src/a", "old"}, refusal: "src/a differs",
			plan: "tasks: [{id: t, optional: true, sources: [src/a], run: 'true', fallback: [{id: f, run: echo built >../trace}]}]"},
		{name: "generated", files: []string{"src/a", "new", "src/b", "old"},
			plan: "tasks:\n- {id: gen, generates: [src/b], run: echo x >src/b}\n- {id: first, dependencies: [gen], run: 'true'}" + build},
		{name: "rewritten by an earlier task", files: []string{"src/a", "new", "src/b", "new"},
			plan: "tasks:\n- {id: first, run: 'echo 2 >src/a; touch src/c'}" + build},
		{name: "generated, then signed", files: []string{"src/a", "new", "src/b", "new"},
			plan: "tasks:\n- {id: gen, generates: [src/c], run: echo x >src/c}\n- {id: first, dependencies: [gen], run: echo y >>src/c}" + build},
		{name: "its own result", files: []string{"src/a", "new", "src/b", "new", "src/out", "old"},
			plan: "tasks: [{id: t, sources: [src], generates: [src/out], run: 'echo built | tee src/out >../trace'}]"},
		{name: "a formatter", files: []string{"src/a", "new", "src/b", "old"}, refusal: "src/b differs",
			plan: "tasks: [{id: t, sources: [src], generates: [src], run: echo built >../trace}]"},
		{name: "named by an output", files: []string{"src/a", "new", "src/b", "old"}, refusal: "src/b differs", plan: `tasks:
- {id: list, run: echo b}
- {id: t, matrix: {F: "${{ tasks.list.output }}"}, sources: ["src/${{ matrix.F }}"], run: echo built >../trace}`},
		{name: "named by an output and a parameter, and the same", files: []string{"src/a", "new", "src/b", "old"}, plan: `params: {D: {default: src}}
tasks:
- {id: list, run: echo a}
- {id: t, dir: "${{ params.D }}", sources: ["${{ tasks.list.output }}"], run: echo built >../../trace}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "")
			r.checkout(".", "src/a", "new", "src/b", "new")
			r.work(cluster.WorkerOptions{Dir: r.checkout("a", c.files...)})
			run := r.exec(c.plan, cluster.Options{Options: undoing})
			if c.refusal == "" {
				if run.wait(plan.Completed); r.read("trace") != "built\n" {
					t.Errorf("trace %q", r.read("trace"))
				}
			} else if run.wait(plan.Failed); !strings.Contains(run.err.Error(), "worker worker1, where "+c.refusal) || r.read("trace") != "" {
				t.Errorf("error %v, trace %q", run.err, r.read("trace"))
			}
		})
	}
}

func TestARefusedTaskGoesToAWorkerThatHasItsFiles(t *testing.T) {
	eachHistoryLength(t, func(t *testing.T, events int) {
		r := newRig(t, "")
		r.checkout(".", "src", "new")
		r.work(cluster.WorkerOptions{Name: "a", Dir: r.checkout("a", "src", "old", "out", "old")})
		r.work(cluster.WorkerOptions{Name: "c", Dir: r.checkout("c")})
		r.work(cluster.WorkerOptions{Name: "b", Dir: r.checkout("b", "src", "new"), Slots: 1})
		r.awaitWorkers(3)
		run := r.exec(`tasks:
- {id: build, sources: [src], generates: [out], run: cp src out}
- {id: ship, dependencies: [build], matrix: {N: [1, 2, 3, 4]}, run: 'sleep 0.5; cat out >>../trace'}`,
			cluster.Options{SegmentEvents: events}).wait(plan.Completed)
		if got := r.read("trace"); got != "newnewnewnew" || !strings.Contains(run.texts(scheduler.Notice), "refused by worker") {
			t.Errorf("trace %q, notices %q", got, run.texts(scheduler.Notice))
		}
	})
}

func TestAWorkerNeedsTheGeneratedFilesOnlyOfATaskWithSources(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{Dir: r.checkout("a"), Queues: []string{"far"}})
	r.work(cluster.WorkerOptions{Dir: r.checkout("b")})
	run := r.exec(`tasks:
- {id: build, queue: far, generates: [out/*.o], run: 'mkdir out; touch out/x.o'}
- {id: notify, dependencies: [build], run: echo notify >>../trace}
- {id: link, dependencies: [notify], sources: ["**/*.o"], run: echo link >>../trace}`, cluster.Options{}).wait(plan.Failed)
	if r.read("trace") != "notify\n" || !strings.Contains(run.err.Error(), "were made on another worker, and are missing") {
		t.Errorf("trace %q, error %v", r.read("trace"), run.err)
	}
}

func TestAnEditWhileARunWaitsIsNoticed(t *testing.T) {
	t.Parallel()
	for change, want := range map[string]string{
		"echo edited >src": "src differs", "echo edited >out": "out has changed since build made it", "rm out": "have been removed",
	} {
		r := newRig(t, "")
		r.checkout(".", "src", "new")
		r.work(cluster.WorkerOptions{})
		edit := func(context.Context, scheduler.Question) (bool, error) {
			command := exec.Command("sh", "-c", change)
			command.Dir = r.dir
			return true, command.Run()
		}
		run := r.exec(`tasks:
- {id: build, sources: [src], generates: [out], run: cp src out}
- {id: ship, dependencies: [build], confirm: Ship?, sources: [src], run: echo ship >trace}`,
			cluster.Options{Options: dagrun.Options{Confirm: edit}}).wait(plan.Failed)
		if !strings.Contains(run.err.Error(), want) || r.read("trace") != "" {
			t.Errorf("error %v, trace %q", run.err, r.read("trace"))
		}
	}
}
