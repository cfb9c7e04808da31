package journal

import (
	"time"

	"example.com/dagrun/internal/flatten"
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
	// Undo is the undo of this run, once one has begun.
	Undo *Run

	byID    map[string]*Task
	outside []*plan.Task
}

// Task is the record of one task.
type Task struct {
	// Def is the current definition, with patches applied.
	Def      *plan.Task
	Status   plan.Status
	Attempts []Attempt
	Cached   bool
	// Reason says why it ran, or was skipped or cancelled.
	Reason, Error, Tail, Cause string
	Recovery                   scheduler.Recovery
	Output                     string
	Withheld                   scheduler.Withheld
	Ended                      time.Time
	// Armed says that its cleanup is due and has not run.
	Armed        bool
	CleanupError string
}

// Attempt is one start of a task. End is zero while it runs, and after a crash.
type Attempt struct {
	Start, End time.Time
	Slot       int
	Error      string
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
	case scheduler.PlanRevised:
		r.revise(e)
	default:
		if t := r.byID[e.Task]; t != nil {
			t.apply(e)
		}
	}
}

func (r *Run) start(e *scheduler.Event) {
	if e.Type == scheduler.PlanCreated {
		r.Reasoning = e.Reasoning
	} else {
		r.ID, r.Resumed = e.Run, e.Time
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
	earlier := r.byID
	r.Plan, r.Tasks, r.outside = e.Plan, make([]*Task, 0, len(e.Plan.Tasks)), nil
	r.byID = make(map[string]*Task, len(e.Plan.Tasks))
	for i := range e.Plan.Tasks {
		def := &e.Plan.Tasks[i]
		if r.Start.Selected != nil && !selected[def.ID] {
			r.outside = append(r.outside, def)
			continue
		}
		t := earlier[def.ID]
		if t == nil {
			t = &Task{Status: plan.Pending}
		} else if redo[def.ID] || !t.Status.Done() && !kept[def.ID] {
			t = &Task{Status: plan.Pending, Attempts: t.Attempts, Armed: t.Armed}
		}
		t.Def = def
		r.add(t)
	}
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
			r.add(&Task{Def: def, Status: plan.Pending})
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

var endStatus = map[scheduler.EventType]plan.Status{
	scheduler.TaskCompleted: plan.Completed,
	scheduler.TaskReplaced:  plan.Replaced,
	scheduler.TaskFailed:    plan.Failed,
	scheduler.TaskSkipped:   plan.Skipped,
	scheduler.TaskBlocked:   plan.Blocked,
	scheduler.TaskCancelled: plan.Cancelled,
}

func (t *Task) apply(e *scheduler.Event) {
	switch e.Type {
	case scheduler.TaskStarted:
		t.Status, t.Reason = plan.InProgress, e.Reason
		t.Attempts = append(t.Attempts, Attempt{Start: e.Time, Slot: e.Slot})
	case scheduler.TaskRetrying:
		t.endAttempt(e)
		t.Status = plan.Ready
	case scheduler.CleanupFinished:
		t.Armed, t.CleanupError = e.Reason == scheduler.CleanupStillDue, e.Error
	}
	status, ends := endStatus[e.Type]
	if !ends {
		return
	}
	t.endAttempt(e)
	t.Status, t.Ended, t.Cached = status, e.Time, e.Cached
	t.Error, t.Tail, t.Cause, t.Recovery = e.Error, e.Tail, e.Cause, e.Recovery
	t.Output, t.Withheld = e.Output, e.Withheld
	if e.OutputBytes != nil {
		t.Output = string(e.OutputBytes)
	}
	if e.Reason != "" {
		t.Reason = e.Reason
	}
	if status == plan.Completed && t.Def.Cleanup != "" {
		t.Armed = true
	}
}

func (t *Task) endAttempt(e *scheduler.Event) {
	if t.Status == plan.InProgress {
		last := &t.Attempts[len(t.Attempts)-1]
		last.End, last.Error = e.Time, e.Error
	}
}

func set(ids []string) map[string]bool {
	members := make(map[string]bool, len(ids))
	for _, id := range ids {
		members[id] = true
	}
	return members
}
