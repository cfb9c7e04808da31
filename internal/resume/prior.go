// Package resume works out, from the record of a run, what is done and what is to be done again.
package resume

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/record"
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
	// Unjudged holds the tasks that stay done, though the verdict on their "expect" is still due.
	Unjudged map[string]bool
}

// PriorOf is a task's record as the scheduler takes it. An end that version 1 recorded has nothing to be checked by, and stands.
func PriorOf(run *journal.Run, t *journal.Task) scheduler.Prior {
	prior := scheduler.Prior{
		Status: t.Status, Output: t.Output, Withheld: t.Withheld, Started: len(t.Attempts) > 0, Record: t.Record, Unjudged: t.Unjudged, CleanupDue: t.CleanupDue,
	}
	if t.Legacy {
		id := record.Of(run.ID, t.Def.ID)
		prior.Record, prior.Trust = &record.Success{Execution: id, Files: id}, scheduler.Final
	}
	if t.Requested {
		prior.Trust = scheduler.Final
	}
	prior.Unrecorded = (t.Def.Undo != "" || t.Def.Cleanup != "") && beganInVersion1(run, t)
	return prior
}

func beganInVersion1(run *journal.Run, t *journal.Task) bool {
	if t.Def.From().Join == plan.JoinReplaced && t.LegacyStart {
		return true
	}
	return t.LegacyStart && t.Def.HasAction() || t.Legacy && (t.CleanupDue || t.Def.Group && t.Status == plan.Completed) ||
		(t.Def.From().Join == plan.JoinSubtasks || t.Def.From().Join == plan.JoinMatrix) && slices.ContainsFunc(run.Tasks, func(part *journal.Task) bool {
			return part.Def.From().Owner == t.Def.ID && beganInVersion1(run, part)
		})
}

type planner struct {
	run  *journal.Run
	defs map[string]*plan.Task
	// tasks are the records of the run. latent holds those that a matrix which is whole again may bring back.
	tasks  []*journal.Task
	latent map[string]*journal.Task
	rerun  []string
	// again gives the reason for each task that had succeeded and is done again.
	again map[string]string
	// wentOn holds the tasks that a dependent has gone on from.
	wentOn map[string]bool
	// members is built for an owner when it is first asked about.
	members map[string]map[string]bool
}

func newPlanner(run *journal.Run, p *plan.Plan, rerun []string) *planner {
	r := &planner{
		run: run, defs: byID(p), rerun: rerun, tasks: slices.AppendSeq(slices.Clone(run.Tasks), run.Left()),
		latent: map[string]*journal.Task{}, again: map[string]string{}, members: map[string]map[string]bool{},
	}
	wholeMatrices := fields.IDSet{}
	for id, t := range r.defs {
		if t.Matrix != nil {
			wholeMatrices[id] = true
		}
	}
	for _, t := range r.tasks {
		if id := t.Def.ID; len(wholeMatrices) > 0 && r.defs[id] == nil && (wholeMatrices.Covers(id) || t.Def.From().Reads != nil) {
			r.defs[id], r.latent[id] = t.Def, t
		}
	}
	r.chooseRepeats()
	return r
}

func (r *planner) task(id string) *journal.Task { return cmp.Or(r.run.Task(id), r.latent[id]) }

// Plan decides the fate of each recorded task. p is the plan to go on with. rerun names tasks to do again whatever
// their record, skip those to go on without, and invalid gives the reasons of those that are known not to hold.
func Plan(run *journal.Run, p *plan.Plan, rerun, skip []string, invalid map[string]string) (*State, error) {
	r := newPlanner(run, p, rerun)
	if err := r.checkNames(skip); err != nil {
		return nil, err
	}
	r.wentOn = r.overtaken()
	state, skipped := &State{Prior: make(map[string]scheduler.Prior, len(run.Tasks)), Unjudged: map[string]bool{}}, map[string]bool{}
	for _, id := range skip {
		r.addSkipped(skipped, id)
	}
	var spent []string
	for _, t := range r.tasks {
		id, prior := t.Def.ID, PriorOf(run, t)
		def := r.defs[id]
		if def == nil {
			continue
		}
		switch unnamed := !slices.Contains(rerun, id) && !t.Status.Done(); {
		case skipped[id]:
			prior.Status, prior.Trust, prior.Record, state.Skip = plan.Skipped, scheduler.Final, nil, append(state.Skip, id)
		case r.staysDone(id):
			r.trust(t, &prior, invalid[id])
			if t.Unjudged {
				state.Unjudged[id] = true
			}
		case unnamed && (r.abandoned(def) || t.Status == plan.Failed && t.Recovery == scheduler.RecoverOptional && r.wentOn[id]):
			r.trust(t, &prior, "")
			state.Kept = append(state.Kept, id)
			if !ended(t.Status) {
				prior.Status = plan.Cancelled
			}
		default:
			prior.Again, prior.Reason = true, r.again[id]
			if t.Status.Done() {
				state.Redo = append(state.Redo, id)
			}
		}
		mayStart := prior.Again || r.latent[id] != nil && r.standsIn(def)
		if mayStart && (def.Once || t.Def.Once) && def.HasAction() && !def.From().Dropped && prior.Started && !r.partOfRerun(def) {
			spent = append(spent, id)
		}
		state.Include = append(state.Include, id)
		if !prior.Again || prior.Started || prior.Status.Done() {
			state.Prior[id] = prior
		}
	}
	if spent != nil {
		return nil, fmt.Errorf(`task %q is "once", and has started before; see what it did, then resume with %s to start it again, or %s to go on without it`,
			spent[0], option.Rerun.With(spent...), option.Skip.With(spent[0]))
	}
	return state, nil
}

// trust says how far to believe an end that is to stand.
func (r *planner) trust(t *journal.Task, prior *scheduler.Prior, invalid string) {
	def := r.defs[t.Def.ID]
	switch invalid = cmp.Or(invalid, r.sinceRepairs(t, prior)); {
	case policy.IsFix(def):
		prior.Trust = scheduler.Final
	case r.whyWiped(def) != "" && !t.Legacy && t.Status == plan.Completed:
		prior.Trust, prior.Reason = scheduler.Invalid, r.whyWiped(def)
	case invalid != "":
		prior.Trust, prior.Reason = scheduler.Invalid, invalid
	case r.latent[def.ID] != nil && t.Status == plan.Replaced:
		prior.Trust, prior.Reason = scheduler.Invalid, "its matrix is made again, without its fallback"
	case def.From().Dropped, r.abandoned(def) && !r.mayRewind(def):
		prior.Trust = scheduler.Final
	}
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
		// A combination that an earlier resume left out may come back, and then needs a choice if it is "once".
		mayReturn := func(t *journal.Task) bool { return t.Def.ID == id && t.Def.Once && t.Def.From().Matrix != nil }
		if (r.task(id) == nil || r.defs[id] == nil) && !slices.ContainsFunc(r.tasks, mayReturn) {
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
		case r.staysDone(id) && r.task(id).Status != plan.Skipped:
			return fmt.Errorf("task %q has completed, so there is nothing to skip; leave out %s", id, option.Skip.With(id))
		}
	}
	return nil
}

func (r *planner) addSkipped(skipped map[string]bool, id string) {
	if def := r.defs[id]; def != nil && !r.staysDone(id) {
		skipped[id] = true
		for _, part := range slices.Concat(def.From().Members, def.From().Fixes) {
			if def.From().Same == "" { // the tasks that it shares are still needed by others
				r.addSkipped(skipped, part)
			}
		}
		if gate := r.defs[def.From().Gate]; gate != nil && gate.From().Owner == id {
			r.addSkipped(skipped, gate.ID)
		}
	}
}

// staysDone reports whether a task has succeeded, and is not to be done again.
func (r *planner) staysDone(id string) bool { return r.succeeded(id) && r.again[id] == "" }

func (r *planner) succeeded(id string) bool {
	t := r.task(id)
	return t != nil && t.Status.Done()
}
