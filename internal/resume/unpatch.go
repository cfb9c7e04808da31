package resume

import (
	"cmp"
	"maps"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

// Findings are what a dry run of a resume has found.
type Findings struct {
	// Invalid gives the reason for each task whose end no longer holds. Runs holds the tasks whose action would start.
	Invalid map[string]string
	Runs    map[string]bool
}

// Unpatch takes back the patches that rest on what has changed, and returns p itself if there are none. A fallback goes if
// anything in it or in its task is invalid, so that the task gets another turn; and a matrix, if a task that it read runs again.
// original returns a task as it was before such a patch, or nil. Tasks that come back whole are added to invalid.
func Unpatch(run *journal.Run, p *plan.Plan, found Findings, original func(id string, cause plan.Cause) *plan.Task, invalid map[string]string) *plan.Plan {
	tasks := byID(p)
	reasons := map[string]string{} // by replaced task
	for _, id := range maputil.SortedKeys(found.Invalid) {
		for t := tasks[id]; t != nil; t = tasks[t.From().Owner] {
			if t.From().Join == plan.JoinReplaced && reasons[t.ID] == "" {
				reasons[t.ID] = found.Invalid[id]
			}
		}
	}
	// One that is to be done may turn out up to date, with the output of another execution.
	mayChange := func(id string) bool { return found.Runs[id] || found.Invalid[id] != "" || !succeeded(run, id) }
	whole := map[string]*plan.Task{}
	for i := range p.Tasks {
		t := &p.Tasks[i]
		switch origin := t.From(); {
		case origin.Join == plan.JoinMatrix && slices.ContainsFunc(origin.Reads, mayChange):
			whole[t.ID] = original(t.ID, plan.CauseMatrix)
		case reasons[t.ID] != "" && !isFinal(run, tasks, t):
			if whole[t.ID] = original(t.ID, plan.CauseFallback); whole[t.ID] != nil && succeeded(run, t.ID) {
				invalid[t.ID] = reasons[t.ID]
			}
		case outdatesRepair(run, tasks, t, found):
			if whole[t.ID] = original(t.ID, plan.CauseRepair); whole[t.ID] != nil {
				invalid[t.ID] = found.Invalid[t.ID]
			}
		}
	}
	maps.DeleteFunc(whole, func(_ string, t *plan.Task) bool { return t == nil })
	return withWhole(p, whole)
}

// outdatesRepair reports whether a task that a model replaced has changed in a way that its stand-ins do not make up for:
// its action was edited, or none of them is done again. Their result would then pass for that of the task as it is now.
func outdatesRepair(run *journal.Run, tasks map[string]*plan.Task, t *plan.Task, found Findings) bool {
	origin := t.From()
	if origin.Join != plan.JoinReplaced || found.Invalid[t.ID] == "" || t.Action() == "" {
		return false
	}
	isOnce := func(id string) bool { return tasks[id] != nil && tasks[id].Once }
	isRedone := func(id string) bool { return found.Runs[id] }
	edited := run.Task(t.ID) != nil && run.Task(t.ID).Def.Action() != t.Action()
	return !t.Once && !slices.ContainsFunc(origin.Members, isOnce) && (edited || !slices.ContainsFunc(origin.Members, isRedone))
}

// isFinal reports whether a replacement must stand: it is a model's, or a "once" task of it has started.
func isFinal(run *journal.Run, tasks map[string]*plan.Task, replaced *plan.Task) bool {
	var final func(id string) bool
	final = func(id string) bool {
		t, record := tasks[id], run.Task(id)
		return t != nil && (t.From().Model && !replaced.From().Model || t.Once && record != nil && len(record.Attempts) > 0 ||
			slices.ContainsFunc(t.From().Members, final))
	}
	return len(replaced.Fallback) == 0 || final(replaced.ID)
}

func byID(p *plan.Plan) map[string]*plan.Task {
	tasks := make(map[string]*plan.Task, len(p.Tasks))
	for i := range p.Tasks {
		tasks[p.Tasks[i].ID] = &p.Tasks[i]
	}
	return tasks
}

// withWhole returns p with joins put back as they were before their patches, and without the tasks that those added.
func withWhole(p *plan.Plan, whole map[string]*plan.Task) *plan.Plan {
	if len(whole) == 0 {
		return p
	}
	tasks, gone := byID(p), map[string]bool{}
	for id := range whole {
		for _, member := range tasks[id].From().Members {
			gone[member] = true
		}
	}
	isGone := func(id string) bool {
		for t := tasks[id]; t != nil; t = tasks[t.From().Owner] {
			if gone[t.ID] {
				return true
			}
		}
		return false
	}
	out := *p
	out.Tasks = nil
	for i := range p.Tasks {
		// A model's fix for one of those tasks goes with it.
		if t := cmp.Or(whole[p.Tasks[i].ID], &p.Tasks[i]); isGone(t.ID) || t.From().Model && slices.ContainsFunc(fields.Needs(t), isGone) {
			gone[t.ID] = true
		} else {
			out.Tasks = append(out.Tasks, *t)
		}
	}
	return &out
}

// Rewind returns the recorded plan without the fallbacks that failed before they achieved anything, so that
// the task itself gets another turn. Whoever resumes has usually mended the cause of its failure.
// A fallback stays if one of its tasks is named.
func Rewind(run *journal.Run, p *plan.Plan, named []string) *plan.Plan {
	repaired, whole := map[string]bool{}, map[string]*plan.Task{}
	for _, revision := range run.Revisions {
		repaired[revision.Patch.Task] = repaired[revision.Patch.Task] || revision.Patch.Author == plan.Model
	}
	for i := range p.Tasks {
		t := &p.Tasks[i]
		if t.From().Join != plan.JoinReplaced || len(t.Fallback) == 0 || t.Once || t.Action() == "" || succeeded(run, t.ID) {
			continue
		}
		parts, failed, fruitless := flatten.FallbackPatch(t).Tasks, false, true
		for _, part := range parts {
			record := run.Task(part.ID)
			if record == nil || slices.Contains(named, part.ID) {
				fruitless = false
				break
			}
			origin := record.Def.From()
			failed = failed || record.Status == plan.Failed
			fruitless = fruitless && !record.Status.Done() && !repaired[part.ID] && origin.Join == "" && origin.Fixes == nil &&
				(len(record.Attempts) == 0 || !part.Once && part.Undo == "")
		}
		if failed && fruitless && slices.Contains(t.From().Members, parts[len(parts)-1].ID) {
			whole[t.ID] = t.With(func(o *plan.Origin) { o.Join, o.Members = "", nil })
		}
	}
	return withWhole(p, whole)
}

func succeeded(run *journal.Run, id string) bool {
	t := run.Task(id)
	return t != nil && t.Status.Done()
}
