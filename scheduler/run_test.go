package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// sleeper takes each task's estimate to do it. A bubble fails the test if any goroutine outlives it.
func sleeper(ctx context.Context, t *plan.Task) (string, error) {
	return "", timing.Sleep(ctx, time.Duration(t.Estimate))
}

func layers(count, width int) *plan.Plan {
	p := &plan.Plan{Tasks: make([]plan.Task, count)}
	for i := range p.Tasks {
		t := &p.Tasks[i]
		t.ID, t.Estimate = fmt.Sprint("t", i), plan.Duration(time.Second)
		if above := i/width*width - width; above >= 0 {
			t.Dependencies = []string{p.Tasks[above+i%width].ID, p.Tasks[above+(i+1)%width].ID}
		}
	}
	return p
}

func TestRunFillsTheLimitAndNeverPassesIt(t *testing.T) {
	for _, limit := range []int{1, 4} { // stacked diamonds at 1 must not deadlock
		synctest.Test(t, func(t *testing.T) {
			var running, most atomic.Int32
			began := time.Now()
			_, err := scheduler.Run(t.Context(), layers(40, 8), func(ctx context.Context, task *plan.Task) (string, error) {
				if now := running.Add(1); now > int32(limit) {
					most.Store(now)
				}
				defer running.Add(-1)
				return sleeper(ctx, task)
			}, scheduler.Options{Concurrency: limit})
			must.Equal(t, err, nil)
			must.Equal(t, most.Load(), 0)
			must.Equal(t, time.Since(began), time.Duration(40/limit)*time.Second)
		})
	}
}

func TestManyTasksMayNeedOneRoot(t *testing.T) {
	p := &plan.Plan{Tasks: []plan.Task{{ID: "root"}}}
	for i := range 1200 {
		p.Tasks = append(p.Tasks, plan.Task{ID: fmt.Sprint(i), Dependencies: []string{"root"}})
	}
	var ran atomic.Int32
	_, err := scheduler.Run(t.Context(), p, func(context.Context, *plan.Task) (string, error) { ran.Add(1); return "", nil }, scheduler.Options{})
	must.Equal(t, err, nil)
	must.Equal(t, ran.Load(), 1201)
}

func TestRunRefusesBeforeAnythingStarts(t *testing.T) {
	for want, text := range map[string]string{
		"a -> b -> a":   `{id: a, run: x, dependencies: b}, {id: b, run: x, dependencies: a}`,
		"has check":     `{id: a, run: x, check: c}`,
		"has confirm":   `{id: a, run: x, fallback: {id: b, run: x, confirm: Go?}}`,
		"has when, cle": `{id: a, run: x, when: w, cleanup: c}`,
	} {
		result, err := scheduler.Run(t.Context(), parse(t, "tasks: [{id: harmless, run: x}, "+text+"]"), func(context.Context, *plan.Task) (string, error) {
			t.Error("a task ran")
			return "", nil
		}, scheduler.Options{})
		if _, ok := errors.AsType[plan.Diagnostics](err); !ok || result != nil {
			t.Errorf("got %v, %v", result, err)
		}
		must.Contain(t, err, want)
	}
}

func TestAPanicFailsThatTaskOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &plan.Plan{Tasks: []plan.Task{{ID: "panics"}, {ID: "exits"}, {ID: "fine"}}}
		result, err := scheduler.Run(t.Context(), p, func(_ context.Context, task *plan.Task) (string, error) {
			switch task.ID {
			case "panics":
				panic("oops")
			case "exits":
				runtime.Goexit()
			}
			return "ok", nil
		}, scheduler.Options{Concurrency: 1, OnFailure: scheduler.KeepGoing})
		if panicked, ok := errors.AsType[*scheduler.PanicError](err); !ok || panicked.Value != "oops" {
			t.Errorf("got %v", err)
		}
		must.Equal(t, result.Task("exits").Status, plan.Failed)
		must.Equal(t, result.Task("fine").Output, "ok")
	})
}

func TestTimeoutsArePerAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := scheduler.Run(t.Context(), parse(t, `tasks: [{id: a, run: x, estimate: 1h, timeout: 10s, retry: {attempts: 3, delay: 1s}}]`), sleeper, scheduler.Options{})
		must.Equal(t, errors.Is(err, context.DeadlineExceeded), true)
		must.Equal(t, time.Since(began), 33*time.Second)
	})
}

func TestCancellingStopsTasksAndWaitsButNotNotices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		began := time.Now()
		var last scheduler.Event
		result, err := scheduler.Run(ctx, parse(t, `tasks:
  - {id: long, run: x, estimate: 1h}
  - {id: waits, run: x, estimate: 1h, timeout: 1s, retry: {attempts: 2, delay: 1h}}
  - {id: notice, run: x, estimate: 1s, always: true, dependencies: long}
  - {id: hangs, run: x, estimate: 1h, always: true, dependencies: long}`), sleeper, scheduler.Options{OnEvent: func(e scheduler.Event) { last = e }})
		must.Equal(t, errors.Is(err, context.Canceled), true)
		must.Equal(t, result.Status, plan.Cancelled)
		must.Equal(t, fmt.Sprint(last.Type, last.Summary.Tasks), "run.finishedmap[hangs:failed long:cancelled notice:completed waits:cancelled]")
		must.Equal(t, time.Since(began), time.Minute+30*time.Second)
	})
}

func TestACancelledContextStartsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result, _ := scheduler.Run(ctx, layers(4, 2), func(context.Context, *plan.Task) (string, error) {
		t.Error("a task ran")
		return "", nil
	}, scheduler.Options{})
	must.Equal(t, result.Status, plan.Cancelled)
}

func TestFailFastStopsRunningTasks(t *testing.T) {
	for mode, want := range map[scheduler.FailureMode]time.Duration{scheduler.FailFast: time.Second, scheduler.Stop: time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, err := scheduler.Run(t.Context(), parse(t, `tasks: [{id: a, run: x, estimate: 9s, timeout: 1s}, {id: b, run: x, estimate: 1h}]`), sleeper, scheduler.Options{OnFailure: mode})
			failure, _ := errors.AsType[*scheduler.TaskError](err)
			must.Equal(t, failure.Task, "a")
			must.Equal(t, time.Since(began), want)
		})
	}
}

func BenchmarkRun(b *testing.B) {
	const count = 100_000
	p := layers(count, 100)
	b.Run("scheduler", func(b *testing.B) {
		for b.Loop() {
			if _, err := scheduler.Run(b.Context(), p, func(context.Context, *plan.Task) (string, error) { return "", nil }, scheduler.Options{Concurrency: 4}); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("errgroup", func(b *testing.B) {
		for b.Loop() {
			var group errgroup.Group
			group.SetLimit(4)
			for range count {
				group.Go(func() error { return nil })
			}
			_ = group.Wait()
		}
	})
}

// FuzzPatch offers any tasks as a repair. Whatever is made of them, the run ends and never gets past its failing test.
func FuzzPatch(f *testing.F) {
	f.Add("fix", `{id: n, tool: mkdir}`, `{id: pack, dependencies: [n]}`, "pack")
	f.Add("replace", `{id: n, matrix: {A: "${{ tasks.fetch.output }}"}, subtasks: [{id: m, tool: mkdir}], rounds: 2}`, ``, "")
	f.Add("retry", `{id: n, tool: mkdir, always: true, after: test}`, `{id: pack, group: true}`, "deploy")
	f.Fuzz(func(t *testing.T, decision, tasks, updates, remove string) {
		added, badTasks := plan.Parse([]byte("tasks: ["+tasks+"]"), "tasks.yaml")
		updated, badUpdates := plan.Parse([]byte("tasks: ["+updates+"]"), "updates.yaml")
		if badTasks != nil || badUpdates != nil {
			return
		}
		patch := &plan.Patch{Decision: plan.Decision(decision), Tasks: added.Tasks, Update: updated.Tasks}
		if remove != "" {
			patch.Remove = []string{remove}
		}
		core, _ := scheduler.NewCore(validate.Plan(parse(t, pipeline), validate.Options{}), config{Replan: true, OnFailure: scheduler.KeepGoing}, nil)
		scheduler.Simulate(core, func(job *scheduler.Job, out *scheduler.Outcome) {
			if out.Patch, out.Yes = patch, true; job.Kind != scheduler.JobAttempt {
				return
			}
			if job.Task.Tool == "ship" || job.Task.From().Model && !job.Task.Run.IsZero() {
				t.Fatalf("%s ran", job.Task.ID)
			}
			if job.Task.ID == "test" {
				out.Err = errBoom
			}
		})
		if result, _ := core.Result(); !core.Done() || result.Status != plan.Failed {
			t.Fatalf("done %v, %s", core.Done(), result.Status)
		}
	})
}
