package resume

import (
	"errors"
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Rewind returns the recorded plan without the fallbacks that failed before they achieved anything, so that
// the task itself gets another turn. Whoever resumes has usually mended the cause of its failure.
// A fallback stays if one of its tasks is named.
func Rewind(run *journal.Run, p *plan.Plan, named []string) *plan.Plan {
	rewound, gone := map[string]bool{}, map[string]bool{}
	for _, revision := range run.Revisions {
		if revision.Patch.Author == plan.Model {
			gone[revision.Patch.Task] = false // a repair of a fallback stays
		}
	}
	for i := range p.Tasks {
		t := &p.Tasks[i]
		if t.From().Join != plan.JoinReplaced || len(t.Fallback) == 0 || t.Once || t.Action() == "" {
			continue
		}
		parts, failed, fruitless := flatten.FallbackPatch(t).Tasks, false, !succeeded(run, t.ID)
		for _, part := range parts {
			record := run.Task(part.ID)
			if record == nil || slices.Contains(named, part.ID) {
				fruitless = false
				break
			}
			_, repaired := gone[part.ID]
			origin := record.Def.From()
			failed = failed || record.Status == plan.Failed
			fruitless = fruitless && !record.Status.Done() && !repaired && origin.Join == "" && origin.Fixes == nil &&
				(len(record.Attempts) == 0 || !part.Once && part.Undo == "")
		}
		if rewound[t.ID] = failed && fruitless && slices.Contains(t.From().Members, parts[len(parts)-1].ID); rewound[t.ID] {
			for _, part := range parts {
				gone[part.ID] = true
			}
		}
	}
	if len(rewound) == 0 {
		return p
	}
	out := *p
	out.Tasks = nil
	for i := range p.Tasks {
		switch t := &p.Tasks[i]; {
		case rewound[t.ID]:
			out.Tasks = append(out.Tasks, *t.With(func(o *plan.Origin) { o.Join, o.Members = "", nil }))
		case !gone[t.ID]:
			out.Tasks = append(out.Tasks, *t)
		}
	}
	return &out
}

func succeeded(run *journal.Run, id string) bool {
	t := run.Task(id)
	return t != nil && t.Status.Done()
}

// reloader merges an edited plan with the record of a run.
type reloader struct {
	// planner holds the recorded definitions.
	*planner
	params func(t *plan.Task, name string) (string, bool)
	tasks  []plan.Task
	taken  map[string]bool
}

// Reload returns the edited flat plan, in which the tasks that stay done keep their recorded
// definitions. Fan-outs and rounds are made again from the edits; repairs that achieved nothing are dropped.
func Reload(run *journal.Run, recorded, edited *plan.Plan, params map[string]string, rerun []string) *plan.Plan {
	r := reloader{planner: newPlanner(run, recorded, rerun), taken: map[string]bool{}}
	r.params = func(t *plan.Task, name string) (string, bool) { return edited.Param(t, name, params) }
	for i := range edited.Tasks {
		r.take(&edited.Tasks[i])
	}
	patched := map[string]bool{} // a patch may add these again
	for _, revision := range run.Revisions {
		for i := range revision.Patch.Tasks {
			patched[revision.Patch.Tasks[i].ID] = true
		}
	}
	for i := range recorded.Tasks {
		if t := &recorded.Tasks[i]; r.staysDone(t.ID) || !patched[t.ID] && r.leftWork(t) {
			r.keep(t)
		}
	}
	out := *edited
	out.Tasks = r.tasks
	// The recorded definitions may use what the edits have removed.
	out.Pools, out.Tools = maputil.Overlay(recorded.Pools, edited.Pools), maputil.Overlay(recorded.Tools, edited.Tools)
	out.Params = maputil.Overlay(recorded.Params, edited.Params)
	for i := range out.Tasks {
		if t := &out.Tasks[i]; r.staysDone(t.ID) {
			t.After = slices.DeleteFunc(slices.Clone(t.After), func(id string) bool { return !r.taken[id] })
		}
	}
	return &out
}

// leftWork reports whether a task has left a cleanup or an undo to be run, which deleting it from the file must not lose.
func (r *reloader) leftWork(t *plan.Task) bool {
	record := r.run.Task(t.ID)
	return record != nil && (record.Armed || t.Undo != "" && len(record.Attempts) > 0)
}

// keep adds a recorded definition, and the recorded tasks that it names and the edits lack. None of them runs again.
func (r *reloader) keep(t *plan.Task) {
	for queue := []*plan.Task{t}; len(queue) > 0; queue = queue[1:] {
		if t := queue[0]; t != nil && !r.taken[t.ID] {
			r.add(t.With(func(o *plan.Origin) { o.Dropped = o.Dropped || !r.staysDone(t.ID) }))
			for _, id := range fields.Needs(t) {
				queue = append(queue, r.defs[id])
			}
		}
	}
}

func (r *reloader) add(t *plan.Task) {
	r.taken[t.ID], r.tasks = true, append(r.tasks, *t)
}

// take adds an edited definition, with as much of its recorded patches as still stands.
func (r *reloader) take(t *plan.Task) {
	old := r.defs[t.ID]
	switch {
	case old == nil:
		r.add(t)
		return
	case r.staysDone(t.ID):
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
	if was.Join == plan.JoinMatrix && t.Matrix != nil {
		if patch, err := flatten.MatrixPatch(t, r.values(t)); err == nil {
			apply(patch)
		}
	}
	for t.From().Round < min(was.Round, t.Rounds-1) {
		apply(flatten.RoundPatch(t))
	}
	var later []*plan.Task
	if was.Join == plan.JoinReplaced && slices.ContainsFunc(was.Members, r.staysDone) {
		later = r.standIns(t, was.Members)
		t = t.With(func(o *plan.Origin) { o.Join, o.Members = was.Join, was.Members })
	}
	if fixes := slices.DeleteFunc(slices.Clone(was.Fixes), func(id string) bool { return !succeeded(r.run, id) }); len(fixes) > 0 {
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

func (r *reloader) values(t *plan.Task) refs.Values {
	return func(ref refs.Ref) (string, error) {
		value, known := t.From().Matrix[ref.Name]
		switch source := r.run.Task(ref.Name); {
		case ref.Root == "params":
			value, known = r.params(t, ref.Name)
		case ref.Root == "tasks" && source != nil:
			value, known = source.Output, source.Status.Done() && source.Withheld == "" && ref.Path[0] == "output"
		}
		if !known {
			return "", errors.New("not recorded")
		}
		return value, nil
	}
}
