package watch

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// follower follows the files of one task.
type follower struct {
	// task has its values, as far as they are known. owner is its id, or that of the plan's task which adds it to a run.
	task   *plan.Task
	owner  string
	inputs *fresh.Inputs
	// sourceless says that it follows the whole project. added says that only a run has shown it to exist.
	sourceless, added bool
	// stamps describe inputs.Files as they were before its latest job, and end is the record of that job.
	stamps map[string]string
	end    *record.Success
	// seen says that the latest run had a job for it, and ran that this was an attempt.
	seen, ran bool
}

// followTasks starts to follow the surveyed tasks, and returns the ids of those that have no sources.
func (w *watcher) followTasks() (sourceless []string) {
	earlier := w.followers
	w.followers = map[string]*follower{}
	for _, t := range w.survey.Tasks {
		t.Walk(func(part *plan.Task) {
			if _, isFlat := w.survey.Report.Index[part.ID]; isFlat && part != t {
				return
			}
			f := w.follow(withoutOpenPaths(w.survey.Fill(part)), t.ID)
			if f.sourceless = part == t && isSourceless(t); f.sourceless {
				sourceless = append(sourceless, t.ID)
			}
		})
	}
	for id, f := range earlier { // so that a service among them stays up until a run says otherwise
		if f.added && w.followers[id] == nil && w.followers[f.owner] != nil {
			w.follow(f.task, f.owner).added = true
		}
	}
	return sourceless
}

// isSourceless is false for a service, since one that watches its own files, or reads none, must not restart at every save.
func isSourceless(t *plan.Task) bool {
	return t.HasAction() && len(t.Sources)+len(t.Subtasks) == 0 && !t.Service
}

// withoutOpenPaths leaves out the paths that only a run can fill in. observe adds them.
func withoutOpenPaths(t *plan.Task) *plan.Task {
	if refs.Has(t.Dir) {
		return &plan.Task{ID: t.ID, Service: t.Service}
	}
	known := *t
	for _, list := range []*[]string{&known.Sources, &known.Generates, &known.Dotenv} {
		*list = slices.DeleteFunc(slices.Clone(*list), refs.Has)
	}
	return &known
}

func (w *watcher) follow(t *plan.Task, owner string) *follower {
	inputs, err := w.survey.InputsOf(t)
	if err != nil { // the run reports a broken glob
		inputs, _ = w.survey.InputsOf(&plan.Task{})
	}
	f := &follower{task: t, owner: owner, inputs: inputs, stamps: map[string]string{}}
	w.followers[t.ID] = f
	w.watchInputs(f)
	return f
}

// watchInputs watches every folder in which an input of a task can change.
func (w *watcher) watchInputs(f *follower) {
	w.watchScripts(f)
	f.inputs.Walk(func(path string, isFolder bool) {
		if isFolder {
			w.watchFolder(path)
		}
	})
}

func (w *watcher) watchScripts(f *follower) {
	for _, file := range f.inputs.Files {
		w.watchFolder(filepath.Dir(file))
	}
}

func (w *watcher) watchFolder(folder string) {
	w.blind = cmp.Or(w.blind, w.folders.add(folder))
}

// observe follows a task as a run has filled it in, before the run reads its files, and notes what the run then saw.
func (w *watcher) observe(job *scheduler.Job) func(*scheduler.Outcome) {
	t := job.Task
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.followers[t.ID]
	switch {
	case f == nil:
		f = w.follow(t, w.ownerOf(t.ID))
		f.added = true
	case t.Dir != f.task.Dir || !slices.Equal(t.Sources, f.task.Sources) || !slices.Equal(t.Generates, f.task.Generates) ||
		!slices.Equal(t.Dotenv, f.task.Dotenv):
		added := f.added
		f = w.follow(t, f.owner)
		f.added = added
	case job.Kind == scheduler.JobAttempt: // its scripts may name others by now. One that has gone may come back
		if inputs, err := w.survey.InputsOf(t); err == nil {
			f.inputs.Files = fields.Union(f.inputs.Files, inputs.Files)
			w.watchScripts(f)
		}
	}
	f.task, f.sourceless, f.seen, f.ran = t, isSourceless(t), true, f.ran || job.Kind == scheduler.JobAttempt
	w.disturbed = w.disturbed || f.ran && !t.Service
	if f.sourceless && w.project == nil {
		w.followProject()
	}
	for _, file := range f.inputs.Files {
		f.stamps[file] = stampOf(file)
	}
	return func(out *scheduler.Outcome) {
		w.mu.Lock()
		defer w.mu.Unlock()
		f.end = out.Record
		w.serviceStarted = w.serviceStarted || t.Service && job.Kind == scheduler.JobAttempt && !out.Cached
	}
}

// untouched reports whether nothing has happened to a task's sources since an execution saw them, so that the packages before the
// one that was edited cost no time. A change that has yet to be judged is not lost: it starts the next run.
func (w *watcher) untouched(id string, execution record.Hash) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.followers[id]
	_, isDue := slices.BinarySearch(w.only, f.owner)
	return !w.disturbed && !isDue && f.end != nil && f.end.Execution == execution
}

// stampOf changes whenever a file does. A program can be too large to hash before each job.
func stampOf(file string) string {
	info, err := os.Stat(file)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Mode())
}

// ownerOf returns the task of the plan that has added a combination, or a round, to the run.
func (w *watcher) ownerOf(id string) string {
	for end := len(id); end > 0; end = strings.LastIndexAny(id[:end], "[/#") {
		if f := w.followers[id[:end]]; f != nil {
			return f.owner
		}
	}
	return id
}

// forgetUnseen stops following the tasks that an owner has not added again, in a run in which it succeeded.
func (w *watcher) forgetUnseen(result *engine.Result) {
	maps.DeleteFunc(w.followers, func(_ string, f *follower) bool { return f.added && !f.seen && result.Task(f.owner).Status.Done() })
}

// laterReaders returns the other tasks that come after some, and have among their sources what one of those generates.
func (w *watcher) laterReaders(tasks []int32) []int32 {
	report := w.survey.Report
	among := map[int32]bool{}
	var writers []*follower
	for _, i := range tasks {
		if f := w.followers[report.Plan.Tasks[i].ID]; f != nil && !among[i] && len(f.task.Generates) > 0 {
			writers = append(writers, f)
		}
		among[i] = true
	}
	return slices.DeleteFunc(dag.Reach(report.Graph.Len(), report.Graph.Dependents, tasks...), func(i int32) bool {
		f := w.followers[report.Plan.Tasks[i].ID]
		return among[i] || f == nil || !slices.ContainsFunc(writers, func(writer *follower) bool { return f.inputs.ReadsOutputOf(writer.inputs) })
	})
}

// withDependents returns some tasks and all that build on them, as engine.Watch.Only takes them.
func (w *watcher) withDependents(ids map[string]bool) []string {
	report := w.survey.Report
	var from []int32
	for id := range ids {
		from = append(from, report.Index[id])
	}
	buildsOn := func(i int32) []int32 {
		id := report.Plan.Tasks[i].ID
		return slices.DeleteFunc(slices.Clone(report.Graph.Dependents(i)), func(next int32) bool {
			t := &report.Plan.Tasks[next]
			return slices.Contains(t.After, id) && !slices.Contains(fields.Needs(t), id)
		})
	}
	var reached []int32
	for len(from) > 0 {
		reached = slices.Concat(reached, from, dag.Reach(report.Graph.Len(), buildsOn, from...))
		from = w.laterReaders(reached)
	}
	only := []string{}
	for _, i := range reached {
		if t := &report.Plan.Tasks[i]; !flatten.OnlyNames(t) && !flatten.IsGate(t) && !flatten.IsEntry(t) {
			only = append(only, t.ID)
		}
	}
	slices.Sort(only)
	return slices.Compact(only)
}
