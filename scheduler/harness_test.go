package scheduler_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

var errBoom = errors.New("boom")

// bench steps a core by hand. Jobs are named "kind task", or by the task alone for an attempt.
type bench struct {
	*testing.T
	core   *scheduler.Core
	out    map[string]*scheduler.Job
	events []scheduler.Event
}

func parse(t testing.TB, text string) *plan.Plan {
	t.Helper()
	p, err := plan.Parse([]byte(text), "plan.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func begin(t *testing.T, cfg scheduler.Config, text string) *bench {
	t.Helper()
	return beginPlan(t, cfg, parse(t, text))
}

func beginPlan(t *testing.T, cfg scheduler.Config, p *plan.Plan) *bench {
	t.Helper()
	b := &bench{T: t, out: map[string]*scheduler.Job{}}
	if cfg.Concurrency == 0 {
		cfg.Concurrency = 8
	}
	var err error
	b.core, err = scheduler.NewCore(validate.Plan(p, validate.Options{}), cfg, func(e scheduler.Event) { b.events = append(b.events, e) })
	if err != nil {
		t.Fatal(err)
	}
	b.take()
	return b
}

func nameOf(job *scheduler.Job) string {
	switch {
	case job.Undo:
		return "undo " + job.Task.ID
	case job.Kind == scheduler.JobAttempt:
		return job.Task.ID
	}
	return string(job.Kind) + " " + job.Task.ID
}

func (b *bench) take() {
	for job := new(scheduler.Job); b.core.Next(job); job = new(scheduler.Job) {
		if b.out[nameOf(job)] != nil {
			b.Fatalf("%s is out twice", nameOf(job))
		}
		b.out[nameOf(job)] = job
	}
}

// expect checks which jobs are out.
func (b *bench) expect(names ...string) *bench {
	b.Helper()
	if got := slices.Sorted(maps.Keys(b.out)); !slices.Equal(got, slices.Sorted(slices.Values(names))) {
		b.Fatalf("jobs out: %q, want %q", got, names)
	}
	return b
}

func (b *bench) job(name string) *scheduler.Job {
	b.Helper()
	if b.out[name] == nil {
		b.Fatalf("%s is not out, only %q", name, slices.Sorted(maps.Keys(b.out)))
	}
	return b.out[name]
}

func (b *bench) end(name string, out scheduler.Outcome) *bench {
	b.Helper()
	job := b.job(name)
	delete(b.out, name)
	b.core.Finish(job, &out)
	b.take()
	return b
}

func (b *bench) pass(names ...string) *bench {
	b.Helper()
	for _, name := range names {
		b.end(name, scheduler.Outcome{Output: "from " + name, Yes: true})
	}
	return b
}

func (b *bench) fail(name string) *bench {
	b.Helper()
	return b.end(name, scheduler.Outcome{Err: errBoom, Tail: "tail of " + name})
}

// propose answers a repair job with a decision, and tasks and updates written in YAML.
func (b *bench) propose(task string, decision plan.Decision, tasks, updates string, remove ...string) *bench {
	b.Helper()
	patch := &plan.Patch{Decision: decision, Remove: remove, Tasks: parse(b, "tasks: ["+tasks+"]").Tasks, Update: parse(b, "tasks: ["+updates+"]").Tasks}
	return b.end("repair "+task, scheduler.Outcome{Patch: patch})
}

// refused checks that the last proposal went back to the model for this reason.
func (b *bench) refused(task, reason string) *bench {
	b.Helper()
	rejected := b.job("repair " + task).Incident.Rejected
	if len(rejected) == 0 || !strings.Contains(strings.Join(rejected[len(rejected)-1].Problems, "\n"), reason) {
		b.Fatalf("rejections %+v, want one for %q", rejected, reason)
	}
	return b
}

// ended checks that the run is over, its status, and those of tasks, given as "id=status".
func (b *bench) ended(status plan.Status, tasks ...string) *scheduler.Result {
	b.Helper()
	b.expect()
	result, err := b.core.Result()
	if !b.core.Done() || result.Status != status || (err == nil) != (status == plan.Completed) {
		b.Fatalf("done %v, status %s, error %v; want %s", b.core.Done(), result.Status, err, status)
	}
	for _, want := range tasks {
		id, _, _ := strings.Cut(want, "=")
		if got := fmt.Sprintf("%s=%s", id, result.Task(id).Status); got != want {
			b.Errorf("got %s, want %s", got, want)
		}
	}
	if finished := b.core.Finished(); finished.Done != finished.Total {
		b.Errorf("the run ended at %d of %d", finished.Done, finished.Total)
	}
	return result
}

func (b *bench) last(kind scheduler.EventType) scheduler.Event {
	b.Helper()
	for _, e := range slices.Backward(b.events) {
		if e.Type == kind {
			return e
		}
	}
	b.Fatalf("no %s event", kind)
	return scheduler.Event{}
}
