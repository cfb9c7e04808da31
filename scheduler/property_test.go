package scheduler_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// world runs a random plan with random outcomes, and checks the invariants against its own account of the run.
type world struct {
	*testing.T
	*rand.Rand
	cfg    scheduler.Config
	core   *scheduler.Core
	defs   map[string]*plan.Task
	ids    []string
	status map[string]plan.Status
	// lenient holds the failed tasks that the plan lets dependents go on from.
	lenient, acted map[string]bool
	out            []*scheduler.Job
	trace          []string
	made           int
	servers
	// services is the per cent of tasks that are.
	services int
}

func (w *world) chance(percent int) bool { return w.IntN(100) < percent }

func (w *world) pick(from []string, most int) (picked []string) {
	for n := w.IntN(most + 1); n > 0 && len(from) > 0; n-- {
		if id := from[w.IntN(len(from))]; !slices.Contains(picked, id) {
			picked = append(picked, id)
		}
	}
	return picked
}

func (w *world) tasks(count, depth int, outer []string) (tasks []plan.Task) {
	earlier := slices.Clone(outer)
	for range count {
		w.made++
		t := plan.Task{ID: fmt.Sprint("t", w.made), Dependencies: w.pick(earlier, 3), Replaceable: w.chance(50), Optional: w.chance(8)}
		if w.chance(10) {
			t.After = w.pick(earlier, 1)
		}
		switch {
		case depth < 2 && w.chance(12):
			t.Subtasks, t.Rounds, t.Always = w.tasks(1+w.IntN(3), depth+1, earlier), w.IntN(3), w.chance(30)
		case w.chance(6):
			t.Group = true
		default:
			t.Run.Script, t.Always, t.Once = "x", w.chance(6), depth == 0 && w.chance(8)
			if w.chance(20) {
				t.Retry = &plan.Retry{Attempts: 2, Delay: plan.Duration(w.IntN(2))}
			}
		}
		for chance, set := range []func(){
			func() { t.When = "x" }, func() { t.Confirm = "?" }, func() { t.Cleanup = "x" }, func() { t.Undo = "x" }, func() { t.Pool = "p" },
			func() { t.Check = &plan.Check{Run: "x"} },
			func() { t.Matrix = &plan.Matrix{Axes: []plan.Axis{{Name: "M", Values: []string{"a", "b"}}}} },
			func() { t.Matrix = &plan.Matrix{Axes: []plan.Axis{{Name: "M", From: "${{ params.LIST }}"}}} },
		} {
			if w.chance(10 - chance) {
				set()
			}
		}
		if t.Run.Script != "" && w.services > 0 && w.chance(w.services) {
			t.Service, t.Once, t.Undo = true, false, ""
		}
		if depth < 2 && w.chance(15) {
			t.Fallback = w.tasks(1+w.IntN(2), depth+1, earlier)
		}
		tasks, earlier = append(tasks, t), append(earlier, t.ID)
	}
	return tasks
}

func (w *world) define(t *plan.Task) {
	if w.defs[t.ID] == nil {
		w.ids = append(w.ids, t.ID)
	}
	w.defs[t.ID] = t
}

func (w *world) behind(id, root string, seen map[string]bool) bool {
	if seen[id] {
		return false
	}
	seen[id] = true
	return slices.ContainsFunc(slices.Concat(fields.Needs(w.defs[id]), w.defs[id].After), func(dep string) bool {
		return dep == root || w.behind(dep, root, seen)
	})
}

func (w *world) within(t *plan.Task, owner string) bool {
	return t != nil && (t.ID == owner || w.within(w.defs[t.From().Owner], owner))
}

func (w *world) observe(e scheduler.Event) {
	w.trace = append(w.trace, fmt.Sprint(e.Type, " ", e.Task, " ", e.Recovery, e.Cause))
	if e.Done > e.Total {
		w.Fatalf("%d of %d done", e.Done, e.Total)
	}
	if e.Undo {
		return
	}
	if e.Status != "" {
		if w.status[e.Task].Done() && !w.defs[e.Task].Service {
			w.Fatalf("%s had ended, and is now %s", e.Task, e.Status)
		}
		w.status[e.Task], w.lenient[e.Task] = e.Status, e.Recovery == scheduler.RecoverOptional
	}
	if e.Type != scheduler.PlanRevised {
		return
	}
	edits := flatten.Edits(e.Patch, func(id string) *plan.Task { return w.defs[id] })
	for i, t := range edits {
		isNew := i < len(e.Patch.Tasks)
		if isNew != (w.defs[t.ID] == nil) {
			w.Fatalf("the id %s is used twice, or an unknown task is changed", t.ID)
		}
		if !isNew && t.ID != e.Task && (w.status[t.ID] != "" || !w.behind(t.ID, e.Task, map[string]bool{})) {
			w.Fatalf("%s changed, outside the region of %s", t.ID, e.Task)
		}
		if old := w.defs[t.ID]; !isNew && e.Patch.Cause == plan.CauseRepair && e.Patch.Decision != plan.DecideFix && !e.Patch.Approved && !old.Replaceable && !old.From().Model {
			w.Fatalf("a person's task %s was changed unasked", t.ID)
		}
	}
	for _, t := range edits {
		w.define(t)
	}
}

func (w *world) admit(job *scheduler.Job) {
	w.admitService(job)
	w.out = append(w.out, job)
	busy, pooled := map[int]bool{}, 0
	for _, other := range w.out {
		if other.Slot > w.cfg.Concurrency || other.Slot > 0 && busy[other.Slot] {
			w.Fatalf("slot %d is over the limit, or taken", other.Slot)
		}
		if busy[other.Slot] = true; other.Kind == scheduler.JobAttempt && other.Task.Pool != "" {
			pooled++
		}
	}
	if pooled > 1 {
		w.Fatal("the pool is over its limit")
	}
	if job.Undo || job.Kind != scheduler.JobAttempt && job.Kind != scheduler.JobProbe {
		return
	}
	t := w.defs[job.Task.ID]
	if w.core.Mode() > scheduler.Running && job.StopsAt < scheduler.Cancelled {
		w.Fatalf("%s started after the run had stopped", t.ID)
	}
	if job.Kind == scheduler.JobAttempt && t.HasAction() {
		if t.Once && w.acted[t.ID] {
			w.Fatalf("%s is once, and started again", t.ID)
		}
		w.acted[t.ID] = true
	}
	for part := t; part != nil; part = w.defs[part.From().Owner] {
		// Only a person's yes lets a model's task stand in for a parent whose gate did not pass.
		if gate := part.From().Gate; gate != "" && gate != t.ID && !t.From().Model && !w.within(t, gate) && !w.status[gate].Done() && part.From().Join != plan.JoinReplaced {
			w.Fatalf("%s started behind %s, which is %q", t.ID, gate, w.status[gate])
		}
	}
	result, _ := w.core.Result()
	for _, id := range slices.Concat(fields.Needs(t), t.After) {
		status := w.status[id]
		settled := status != "" && status != plan.InProgress && status != plan.Ready
		if w.isAlways(t) && w.cannotStart(id) {
			continue
		}
		if result.Task(id).Status != "" && !status.Done() && !w.lenient[id] && (!t.Always || !settled) {
			w.Fatalf("%s started while %s was %q", t.ID, id, status)
		}
	}
}

func (w *world) outcome(job *scheduler.Job) (out scheduler.Outcome) {
	switch {
	case w.chance(20) && job.Kind != scheduler.JobWait, job.Kind == scheduler.JobWait && w.core.Mode() > scheduler.Running && job.StopsAt < scheduler.Cancelled:
		return scheduler.Outcome{Err: errBoom}
	case job.Kind == scheduler.JobRepair:
		decisions := []plan.Decision{"retry", "fix", "fix", "replace", "replace", "skip", "abort"}
		out.Patch = &plan.Patch{Decision: decisions[w.IntN(len(decisions))]}
		if out.Patch.Decision == "fix" || out.Patch.Decision == "replace" {
			out.Patch.Tasks = w.tasks(1+w.IntN(2), 1, w.pick(w.ids, 1))
		}
		candidates := w.pick(w.ids, 1)
		for _, t := range job.Incident.Region {
			candidates = append(candidates, t.ID)
		}
		if w.chance(25) {
			out.Patch.Remove = w.pick(candidates, 1)
		}
		for _, id := range w.pick(candidates, w.IntN(2)) {
			out.Patch.Update = append(out.Patch.Update, plan.Task{ID: id, Run: plan.Command{Script: "y"}, Dependencies: w.pick(w.ids, 2)})
		}
	case job.Kind == scheduler.JobJudge:
		out.Verdict = &scheduler.Verdict{Met: true, Confidence: w.Float64() * 4}
	}
	out.Yes, out.Skip = w.chance(90), w.chance(30)
	return out
}

func runWorld(t *testing.T, seed uint64) *world {
	w := &world{T: t, Rand: rand.New(rand.NewPCG(seed, 1)), defs: map[string]*plan.Task{}, status: map[string]plan.Status{}, lenient: map[string]bool{}, acted: map[string]bool{}}
	w.servers, w.services = newServers(), int(seed%2)*30
	p := &plan.Plan{Pools: map[string]int{"p": 1}, Params: map[string]plan.Param{"LIST": {Default: new("x\ny")}}, Tasks: w.tasks(1+w.IntN(14), 0, nil)}
	defer func() {
		if t.Failed() {
			text, _ := plan.Marshal(p, true)
			t.Logf("seed %d, %+v\n%s\n%q", seed, w.cfg, text, w.trace)
		}
	}()
	report := validate.Plan(p, validate.Options{})
	for i := range report.Plan.Tasks {
		w.define(&report.Plan.Tasks[i])
	}
	w.cfg = scheduler.Config{
		Concurrency: 1 + w.IntN(4), OnFailure: []scheduler.FailureMode{"", "keep-going", "keep-going", "fail-fast"}[w.IntN(4)],
		Schedule: []scheduler.Schedule{"ready", "levels"}[w.IntN(2)], Targets: w.pick(w.ids, 2*w.IntN(2)),
		Replan: w.chance(70), MaxReplans: 8, AllowShell: true, Attended: w.chance(30), Monitor: w.chance(10), Threshold: 0.7, UndoOnFailure: w.chance(30),
	}
	var err error
	if w.core, err = scheduler.NewCore(report, w.cfg, w.observe); err != nil {
		t.Fatal(err)
	}
	for step := 0; ; step++ {
		for job := new(scheduler.Job); w.core.Next(job); job = new(scheduler.Job) {
			w.admit(job)
		}
		if len(w.out) == 0 {
			break
		}
		if step > 100_000 {
			t.Fatal("the run does not end")
		}
		supervised := slices.DeleteFunc(slices.Clone(w.out), w.mayEnd)
		if len(supervised) > 0 && w.chance(2) {
			w.kill(supervised[w.IntN(len(supervised))].Task.ID)
			continue
		}
		if len(supervised) == len(w.out) && (len(w.cfg.Targets) == 0 || w.core.Mode() > scheduler.Running) {
			t.Fatal("the run hangs on a service that is no target")
		}
		if w.chance(1) || len(supervised) == len(w.out) {
			w.core.Cancel(context.Canceled)
			continue
		}
		i := w.IntN(len(w.out))
		job := w.out[i]
		if w.mayEnd(job) {
			w.out = slices.Delete(w.out, i, i+1)
			w.core.Finish(job, new(w.serve(job, w.outcome(job))))
		}
	}
	w.checkEnd()
	return w
}

func (w *world) checkEnd() {
	result, err := w.core.Result()
	if finished := w.core.Finished(); !w.core.Done() || finished.Done != finished.Total || (err == nil) != (result.Status == plan.Completed) {
		w.Fatalf("done %v, %d of %d, %s, %v", w.core.Done(), finished.Done, finished.Total, result.Status, err)
	}
	if _, invalid := errors.AsType[plan.Diagnostics](err); invalid {
		w.Fatalf("the undo is invalid: %v", err)
	}
	for task := range result.Tasks() {
		if w.up[task.ID] {
			w.Fatalf("the service %s was left running", task.ID)
		}
		if task.Status != w.status[task.ID] || task.Status == plan.InProgress || task.Status == plan.Ready {
			w.Fatalf("%s ended %s, and its events say %s", task.ID, task.Status, w.status[task.ID])
		}
		excused := false
		for t := w.defs[task.ID]; t != nil; t = w.defs[t.From().Owner] {
			excused = excused || w.status[t.ID].Done() || w.lenient[t.ID]
		}
		if result.Status == plan.Completed && !excused {
			w.Fatalf("the run succeeded, though %s is %s", task.ID, task.Status)
		}
	}
}

// Nothing starts before its dependencies; the limits hold; completed work never repeats;
// a service is up for all that need it, and never left so; nothing outside a region changes; and every run ends, in a state that its events agree with.
func TestInvariantsOverRandomRuns(t *testing.T) {
	repaired, starts, deaths := 0, 0, 0
	for seed := range uint64(*worlds) {
		w := runWorld(t, seed)
		result, _ := w.core.Result()
		repaired, starts, deaths = repaired+len(result.Repairs), starts+w.starts, deaths+w.deaths
	}
	if starts < *worlds/4 || deaths < *worlds/50 {
		t.Errorf("only %d services started and %d died, so they were hardly tested", starts, deaths)
	}
	if repaired < *worlds/10 {
		t.Errorf("only %d repairs applied, so they were hardly tested", repaired)
	}
}

func TestTheCoreIsDeterministic(t *testing.T) {
	for seed := range uint64(300) {
		if !reflect.DeepEqual(runWorld(t, seed).trace, runWorld(t, seed).trace) {
			t.Fatalf("seed %d ran in two ways", seed)
		}
	}
}

var worlds = flag.Int("worlds", 3000, "how many random runs to try")
