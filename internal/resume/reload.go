package resume

import (
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

// reloader merges an edited plan with the record of a run.
type reloader struct {
	// planner holds the recorded definitions.
	*planner
	out   []plan.Task
	taken map[string]bool
}

// Reload returns the edited flat plan, with the recorded patches that still stand. Matrices and rounds are
// made again from the edits, and repairs that achieved nothing are dropped.
func Reload(run *journal.Run, recorded, edited *plan.Plan, rerun []string) *plan.Plan {
	r := reloader{planner: newPlanner(run, recorded, rerun), taken: map[string]bool{}}
	for i := range edited.Tasks {
		r.take(&edited.Tasks[i])
	}
	for i := range len(r.out) {
		for _, id := range fields.Needs(&r.out[i]) {
			if t := &r.out[i]; r.isFixed(t.ID) || slices.Contains(t.From().Fixes, id) {
				r.keep(r.defs[id])
			}
		}
	}
	// Version 1 has no executions, so the task itself must stay for its undo and its cleanup.
	for i := range recorded.Tasks {
		if t := &recorded.Tasks[i]; t.From().Reads == nil && t.From().Matrix == nil && run.Task(t.ID) != nil && PriorOf(run, run.Task(t.ID)).Unrecorded {
			r.keep(t)
		}
	}
	out := *edited
	out.Tasks = r.out
	// The recorded definitions may use what the edits have removed.
	out.Pools, out.Tools = maputil.Overlay(recorded.Pools, edited.Pools), maputil.Overlay(recorded.Tools, edited.Tools)
	if slices.ContainsFunc(run.Tasks, func(t *journal.Task) bool { return t.Legacy }) {
		out.Params = maputil.Overlay(recorded.Params, edited.Params)
	}
	for i := range out.Tasks {
		if t := &out.Tasks[i]; r.staysDone(t.ID) {
			t.After = slices.DeleteFunc(slices.Clone(t.After), func(id string) bool { return !r.taken[id] })
		}
	}
	return &out
}

// isFixed reports whether a task keeps its recorded definition: it completed under version 1, which cannot tell what an edit changes.
func (r *reloader) isFixed(id string) bool { return r.staysDone(id) && r.task(id).Legacy }

// isDue reports whether a task is a fix that a person has approved, and that has not had its turn.
func (r *reloader) isDue(id string) bool {
	t := r.task(id)
	return t != nil && t.Def.From().Fix && t.Def.From().Approved && len(t.Attempts) == 0
}

// keep adds a recorded definition, and the recorded tasks that it names and the edits lack. None of them runs again.
func (r *reloader) keep(t *plan.Task) {
	for queue := []*plan.Task{t}; len(queue) > 0; queue = queue[1:] {
		if t := queue[0]; t != nil && !r.taken[t.ID] {
			r.add(t.With(func(o *plan.Origin) { o.Dropped = !r.isDue(t.ID) }))
			for _, id := range fields.Needs(t) {
				queue = append(queue, r.defs[id])
			}
		}
	}
}

func (r *reloader) add(t *plan.Task) {
	r.taken[t.ID], r.out = true, append(r.out, *t)
}

// take adds an edited definition, with as much of its recorded patches as still stands.
func (r *reloader) take(t *plan.Task) {
	old := r.defs[t.ID]
	switch {
	case old == nil, t.Matrix != nil && !r.isFixed(t.ID):
		r.add(t)
		return
	case r.isFixed(t.ID):
		r.add(old)
		return
	}
	was := old.From()
	apply := func(patch *plan.Patch) {
		edits := flatten.Edits(patch, func(string) *plan.Task { return t })
		for _, added := range edits[:len(edits)-1] {
			r.take(added)
		}
		t = edits[len(edits)-1]
	}
	for t.From().Round < min(was.Round, t.Rounds-1) {
		apply(flatten.RoundPatch(t))
	}
	var later []*plan.Task
	if was.Join == plan.JoinReplaced && slices.ContainsFunc(was.Members, r.staysDone) {
		later = r.standIns(t, was.Members)
		t = t.With(func(o *plan.Origin) { o.Join, o.Members = was.Join, was.Members })
	}
	if fixes := slices.DeleteFunc(slices.Clone(was.Fixes), func(id string) bool { return !r.succeeded(id) && !r.isDue(id) }); len(fixes) > 0 {
		t = t.With(func(o *plan.Origin) { o.Fixes = fixes })
	}
	r.add(t)
	for _, member := range later {
		r.take(member)
	}
}

// standIns returns the tasks that have begun to take t's place: its edited fallback where it has one, held to the recorded guards.
func (r *reloader) standIns(t *plan.Task, members []string) (tasks []*plan.Task) {
	edited := map[string]*plan.Task{}
	for _, part := range flatten.FallbackPatch(t).Tasks {
		edited[part.ID] = &part
	}
	for id, old := range r.defs {
		if owner := r.defs[old.From().Owner]; !slices.Contains(members, id) && (owner == nil || !slices.Contains(members, owner.ID)) {
			continue
		}
		if part := edited[id]; part != nil {
			part.Confirm, part.Pool, part.Secret, part.Dependencies = old.Confirm, old.Pool, old.Secret, old.Dependencies
			old = part
		}
		tasks = append(tasks, old)
	}
	slices.SortFunc(tasks, func(a, b *plan.Task) int { return strings.Compare(a.ID, b.ID) })
	return tasks
}
