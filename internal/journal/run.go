package journal

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Run is the state that results from replaying events. Resume and every view read it. The zero value is ready for Apply.
type Run struct {
	ID string
	// Start is the set-up of the latest start or resume.
	Start scheduler.Start
	// Began is the first start, and Resumed the latest. Last is the time of the latest event.
	Began, Resumed, Last time.Time
	// Status is plan.InProgress until the run has finished, and so also after a crash.
	Status       plan.Status
	Error, Cause string
	Summary      *scheduler.Summary
	Done, Total  int

	// Plan is as it was at the latest start, before that start's patches.
	Plan      *plan.Plan
	Reasoning *plan.Reasoning
	// Tasks are those of the run, in plan order, then in the order that patches added them.
	Tasks     []*Task
	Revisions []Revision
	// Executions are the starts of tasks that have an undo or a cleanup, in the order in which to build on them.
	Executions []*record.Execution
	// Successes counts how often each task with Go functions has completed.
	Successes map[string]int
	// Stopped is the state of the files when the run last stopped without success. It is nil after a crash.
	Stopped *record.Stop
	// Rewritten is as in the latest record.Stop, even if a crash has followed.
	Rewritten map[string]record.Rewrite
	// Proposals are the repairs that were left to a person, and have not been applied. Changes are what repairs did to the project.
	Proposals []Proposal
	Changes   []*Change
	// Undo is the undo of this run, once one has begun.
	Undo *Run

	byID map[string]*Task
	// left holds the tasks that a resume took out of the plan. A patch may bring them back.
	left    map[string]*Task
	outside []*plan.Task
}

// Revision is an applied patch, with the tasks that it changed as they were before.
type Revision struct {
	Time   time.Time
	Patch  *plan.Patch
	Before []*plan.Task
}

// Task returns the record of a task of the run, or nil.
func (r *Run) Task(id string) *Task { return r.byID[id] }

// Current returns the plan with every patch applied, the tasks outside the run included.
func (r *Run) Current() *plan.Plan {
	p := *r.Plan
	p.Dir, p.File = r.Start.Dir, r.Start.File
	p.Tasks = make([]plan.Task, 0, len(r.Tasks)+len(r.outside))
	for _, t := range r.Tasks {
		p.Tasks = append(p.Tasks, *t.Def)
	}
	for _, t := range r.outside {
		p.Tasks = append(p.Tasks, *t)
	}
	return &p
}

// Apply updates the run with its next event.
func (r *Run) Apply(e *scheduler.Event) {
	if e.Patch != nil && e.Type != scheduler.PlanRevised {
		r.noteRepair(e)
		return
	}
	if e.Undo {
		if r.Undo == nil {
			r.Undo = &Run{}
		}
		r = r.Undo
	}
	r.Last = e.Time
	if e.Total > 0 {
		r.Done, r.Total = e.Done, e.Total
	}
	switch e.Type {
	case scheduler.RunStarted, scheduler.UndoStarted, scheduler.PlanCreated:
		r.start(e)
	case scheduler.RunFinished, scheduler.UndoFinished:
		r.Status, r.Error, r.Cause, r.Summary = e.Status, e.Error, e.Cause, e.Summary
		if e.Stopped != nil {
			r.Stopped, r.Rewritten = e.Stopped, e.Stopped.Rewritten
		}
	case scheduler.TaskRecorded:
		r.record(e.Execution)
	case scheduler.PlanRevised:
		r.revise(e)
	default:
		if t := r.byID[e.Task]; t != nil {
			t.apply(e, r.Start.Version < 2)
			r.countSuccess(t, e)
		}
	}
}

// countSuccess counts only for the tasks whose functions are told the count.
func (r *Run) countSuccess(t *Task, e *scheduler.Event) {
	if e.Type != scheduler.TaskCompleted || t.Def.From().Code == "" {
		return
	}
	if r.Successes == nil {
		r.Successes = map[string]int{}
	}
	r.Successes[e.Task]++
}

func (r *Run) start(e *scheduler.Event) {
	if e.Type == scheduler.PlanCreated {
		r.Reasoning = e.Reasoning
	} else {
		r.ID, r.Resumed, r.Stopped = e.Run, e.Time, nil
		r.Status, r.Error, r.Cause, r.Summary = plan.InProgress, "", "", nil
	}
	if r.Began.IsZero() {
		r.Began = e.Time
	}
	if e.Start != nil {
		r.Start = *e.Start
	}
	if e.Plan == nil {
		return
	}
	selected, kept, redo := set(r.Start.Selected), set(r.Start.Kept), set(r.Start.Redo)
	earlier := maputil.Overlay(r.left, r.byID)
	for id, t := range earlier {
		if redo[id] || !t.Status.Done() && !kept[id] {
			t.reset()
		}
	}
	r.Plan, r.Tasks, r.outside = e.Plan, make([]*Task, 0, len(e.Plan.Tasks)), nil
	r.byID = make(map[string]*Task, len(e.Plan.Tasks))
	for i := range e.Plan.Tasks {
		def := &e.Plan.Tasks[i]
		if r.Start.Selected != nil && !selected[def.ID] {
			r.outside = append(r.outside, def)
			continue
		}
		t := cmp.Or(earlier[def.ID], &Task{Status: plan.Pending})
		delete(earlier, def.ID)
		t.Def = def
		r.add(t)
	}
	r.left = earlier
}

func (r *Run) add(t *Task) {
	r.Tasks = append(r.Tasks, t)
	r.byID[t.Def.ID] = t
}

func (r *Run) revise(e *scheduler.Event) {
	if e.Patch == nil || r.Plan == nil {
		return
	}
	revision := Revision{Time: e.Time, Patch: e.Patch}
	for _, def := range flatten.Edits(e.Patch, r.definition) {
		if t := r.byID[def.ID]; t != nil {
			revision.Before = append(revision.Before, t.Def)
			t.Def = def
		} else {
			t = cmp.Or(r.left[def.ID], &Task{})
			delete(r.left, def.ID)
			if e.Patch.Cause != plan.CauseMatrix || !t.Status.Done() && t.Status != plan.Failed {
				t.reset()
			}
			t.Def = def
			r.add(t)
		}
	}
	if t := r.byID[e.Patch.Task]; t != nil && !t.Status.Done() {
		t.Status = plan.Pending
	}
	r.Revisions = append(r.Revisions, revision)
}

func (r *Run) definition(id string) *plan.Task {
	if t := r.byID[id]; t != nil {
		return t.Def
	}
	return nil
}

func set(ids []string) map[string]bool {
	members := make(map[string]bool, len(ids))
	for _, id := range ids {
		members[id] = true
	}
	return members
}

// record adds an execution, or replaces it. One that has not ended is a parent whose latest part has just started, and moves to the end.
func (r *Run) record(e *record.Execution) {
	if e == nil {
		return
	}
	for i, known := range slices.Backward(r.Executions) {
		if known.ID != e.ID {
			continue
		}
		if e.Ended {
			r.Executions[i] = e
			return
		}
		r.Executions = slices.Delete(r.Executions, i, i+1)
		break
	}
	r.Executions = append(r.Executions, e)
}

// Left yields the tasks that a resume took out of the plan.
func (r *Run) Left() iter.Seq[*Task] { return maps.Values(r.left) }

// CleanupDue reports whether any cleanup has yet to run.
func (r *Run) CleanupDue() bool {
	return slices.ContainsFunc(r.Executions, func(e *record.Execution) bool { return e.CleanupDue }) ||
		slices.ContainsFunc(r.Tasks, func(t *Task) bool { return t.CleanupDue && (t.Legacy || t.LegacyStart) })
}
