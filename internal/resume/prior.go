// Package resume works out, from the record of a run, what is done and what is to be done again.
package resume

import (
	"fmt"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// State is where a resume starts from.
type State struct {
	Prior map[string]scheduler.Prior
	// Include lists the tasks of the run so far. Kept and Redo are as in scheduler.Start.
	Include, Kept, Redo []string
	// Skip lists the tasks to go on without: those that were named, and their unfinished parts.
	Skip []string
}

// PriorOf is a task's record as the scheduler takes it.
func PriorOf(t *journal.Task) scheduler.Prior {
	return scheduler.Prior{Status: t.Status, Output: t.Output, Withheld: t.Withheld, Started: len(t.Attempts) > 0, CleanupDue: t.Armed}
}

type planner struct {
	run   *journal.Run
	defs  map[string]*plan.Task
	rerun []string
	// again holds the tasks that had succeeded and are done again.
	again map[string]bool
	// wentOn holds the tasks that a dependent has gone on from.
	wentOn map[string]bool
	// members is built for an owner when it is first asked about.
	members map[string]map[string]bool
}

func newPlanner(run *journal.Run, p *plan.Plan, rerun []string) *planner {
	r := &planner{run: run, defs: make(map[string]*plan.Task, len(p.Tasks)), rerun: rerun, again: map[string]bool{}, members: map[string]map[string]bool{}}
	for i := range p.Tasks {
		r.defs[p.Tasks[i].ID] = &p.Tasks[i]
	}
	r.chooseRepeats()
	return r
}

// Plan decides the fate of each recorded task. p is the plan to go on with.
// rerun names tasks to do again whatever their record, and skip those to go on without.
func Plan(run *journal.Run, p *plan.Plan, rerun, skip []string) (*State, error) {
	r := newPlanner(run, p, rerun)
	if err := r.checkNames(skip); err != nil {
		return nil, err
	}
	r.wentOn = r.overtaken()
	state, skipped := &State{Prior: make(map[string]scheduler.Prior, len(run.Tasks))}, map[string]bool{}
	for _, id := range skip {
		r.addSkipped(skipped, id)
	}
	var spent []string
	for _, t := range run.Tasks {
		id, prior := t.Def.ID, PriorOf(t)
		def := r.defs[id]
		if def == nil {
			continue
		}
		switch named := slices.Contains(rerun, id); {
		case skipped[id]:
			prior.Status, state.Skip = plan.Skipped, append(state.Skip, id)
		case r.staysDone(id):
		case !named && !t.Status.Done() && (r.abandoned(def) || t.Status == plan.Failed && t.Recovery == scheduler.RecoverOptional && r.wentOn[id]):
			if state.Kept = append(state.Kept, id); !ended(t.Status) {
				prior.Status = plan.Cancelled
			}
		default:
			if (def.Once || t.Def.Once) && def.HasAction() && !def.From().Dropped && prior.Started && !r.partOfRerun(def) {
				spent = append(spent, id)
			}
			if prior = (scheduler.Prior{Started: prior.Started, CleanupDue: prior.CleanupDue}); t.Status.Done() {
				state.Redo = append(state.Redo, id)
			}
		}
		if state.Include = append(state.Include, id); prior != (scheduler.Prior{}) {
			state.Prior[id] = prior
		}
	}
	if spent != nil {
		return nil, fmt.Errorf(`task %q is "once", and has started before; see what it did, then resume with %s to start it again, or %s to go on without it`,
			spent[0], option.Rerun.With(spent...), option.Skip.With(spent[0]))
	}
	return state, nil
}

// partOfRerun reports whether --rerun names a task, or one that it is a part of.
func (r *planner) partOfRerun(t *plan.Task) bool {
	for t != nil && !slices.Contains(r.rerun, t.ID) {
		t = r.defs[t.From().Owner]
	}
	return t != nil
}

func ended(status plan.Status) bool {
	return status != plan.Pending && status != plan.Ready && status != plan.InProgress
}

func (r *planner) checkNames(skip []string) error {
	for _, id := range slices.Concat(r.rerun, skip) {
		if r.run.Task(id) == nil || r.defs[id] == nil {
			var ids []string
			for _, t := range r.run.Tasks {
				ids = append(ids, t.Def.ID)
			}
			return fmt.Errorf("the run has no task %q%s", id, spell.Suggest(id, ids))
		}
	}
	for _, id := range skip {
		switch {
		case slices.Contains(r.rerun, id):
			return fmt.Errorf("task %q is named by both %s and %s; give one", id, option.Rerun, option.Skip)
		case r.staysDone(id) && r.run.Task(id).Status != plan.Skipped:
			return fmt.Errorf("task %q has completed, so there is nothing to skip; leave out %s", id, option.Skip.With(id))
		}
	}
	return nil
}

func (r *planner) addSkipped(skipped map[string]bool, id string) {
	if def := r.defs[id]; def != nil && !r.staysDone(id) {
		skipped[id] = true
		for _, part := range slices.Concat(def.From().Members, def.From().Fixes) {
			r.addSkipped(skipped, part)
		}
		if gate := r.defs[def.From().Gate]; gate != nil && gate.From().Owner == id {
			r.addSkipped(skipped, gate.ID)
		}
	}
}

// staysDone reports whether a task has succeeded, and is not to be done again.
func (r *planner) staysDone(id string) bool { return succeeded(r.run, id) && !r.again[id] }

// chooseRepeats finds the tasks that succeeded but whose effect is gone: what a cleanup took back,
// a secret that was not stored, and a notice that told of a failure.
func (r *planner) chooseRepeats() {
	var unfinished []*plan.Task
	var repeat func(id string)
	repeat = func(id string) {
		def := r.defs[id]
		if def == nil || def.From().Dropped || r.again[id] || !succeeded(r.run, id) {
			return
		}
		r.again[id], unfinished = true, append(unfinished, def)
		for _, member := range def.From().Members {
			if def := r.defs[member]; def != nil && (!def.Once || r.run.Task(id).Withheld == scheduler.WithheldSecret) {
				repeat(member)
			}
		}
	}
	for _, t := range r.run.Tasks {
		def := r.defs[t.Def.ID]
		switch {
		case def == nil:
		case !t.Status.Done():
			unfinished = append(unfinished, def)
		case slices.Contains(r.rerun, def.ID),
			t.Status == plan.Completed && def.Cleanup != "" && (!def.Once || !t.Armed),
			t.Status != plan.Skipped && def.Secret && !def.Once,
			def.Always && !def.Once && slices.ContainsFunc(fields.Needs(def), r.fellShort):
			repeat(def.ID)
		}
	}
	for id, def := range r.defs {
		if r.run.Task(id) == nil && r.run.Start.Selected == nil { // a reload added it
			unfinished = append(unfinished, def)
		}
	}
	needed := func(_ fields.Piece, ref refs.Ref) {
		if t := r.run.Task(ref.Name); ref.Root == "tasks" && t != nil && t.Withheld == scheduler.WithheldSecret && slices.Index(ref.Path, "output") == 0 {
			repeat(ref.Name)
		}
	}
	for ; len(unfinished) > 0; unfinished = unfinished[1:] {
		unfinished[0].Walk(func(t *plan.Task) { fields.EachRef(t, needed) })
	}
}

// fellShort reports whether a task is yet to succeed, and is not a failure that the plan allows.
func (r *planner) fellShort(id string) bool {
	t := r.run.Task(id)
	return t != nil && !t.Status.Done() && t.Recovery != scheduler.RecoverOptional
}

// overtaken returns the tasks that a dependent has gone on from. To try a failed optional one now would be out of order.
func (r *planner) overtaken() map[string]bool {
	wentOn := map[string]bool{}
	if !slices.ContainsFunc(r.run.Tasks, func(t *journal.Task) bool { return t.Recovery == scheduler.RecoverOptional }) {
		return wentOn
	}
	for _, t := range r.run.Tasks {
		if t.Status.Done() && !t.Def.Always {
			for _, id := range slices.Concat(fields.Needs(t.Def), t.Def.After) {
				wentOn[id] = true
			}
		}
	}
	return wentOn
}

// abandoned reports whether a task's owner no longer waits for it: the owner has ended, or has other members now.
func (r *planner) abandoned(t *plan.Task) bool {
	origin := t.From()
	owner := r.defs[origin.Owner]
	if owner == nil || origin.Idle || r.run.Task(owner.ID) == nil {
		return false
	}
	if r.members[owner.ID] == nil {
		r.members[owner.ID] = map[string]bool{owner.From().Gate: true}
		for _, id := range owner.From().Members {
			r.members[owner.ID][id] = true
		}
	}
	record := r.run.Task(owner.ID)
	settled := r.staysDone(owner.ID) || record.Recovery == scheduler.RecoverOptional && r.wentOn[owner.ID]
	return settled || !r.members[owner.ID][t.ID] || r.abandoned(owner)
}
