package digest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Run is the state of a run, or of its undo, and the history that led to it.
type Run struct {
	*journal.Run
	// Undo is the undo of this run, once one has begun.
	Undo *Run
	// Sessions are the first start and each resume, in order.
	Sessions []*Session

	// open are the sessions that have not been followed by another: one, or two during an undo inside a failed run.
	open          []*Session
	alive, isUndo bool
	// repeats has the reason for each attempt that repeats a success. redo holds the tasks for which such an attempt is due.
	repeats map[attemptKey]string
	redo    map[string]string
	// trying has the index of the revision whose effect on a task is not known yet.
	// helped holds the revisions after which their task passed, and repaired those tasks.
	trying   map[string]int
	helped   map[int]bool
	repaired map[string]bool
	// calls are the tool calls that a model has made to look into each task's failure.
	calls map[string][]string
	// cancelled holds the attempts that were stopped.
	cancelled map[attemptKey]bool
	// cleanups is when the cleanups of each task began.
	cleanups map[string][]time.Time
	// uptimes are those of its undo too.
	uptimes []Uptime
}

// Session is one stretch of a run, from a start or resume to its last event.
type Session struct {
	Start, End  time.Time
	Concurrency int
	// Status is as the session finished, or else journal.Running or journal.Crashed.
	Status       plan.Status
	Error, Cause string
}

type attemptKey struct {
	task  string
	index int
}

// New returns a live run that has had no events.
func New() *Run { return newRun(&journal.Run{}) }

func newRun(state *journal.Run) *Run {
	return &Run{
		Run: state, alive: true, repeats: map[attemptKey]string{}, redo: map[string]string{}, repaired: map[string]bool{}, calls: map[string][]string{},
		trying: map[string]int{}, helped: map[int]bool{}, cancelled: map[attemptKey]bool{}, cleanups: map[string][]time.Time{},
	}
}

// Read replays a stored run, which may be alive.
func Read(ctx context.Context, store journal.Store, runID string) (*Run, error) {
	r := newRun(&journal.Run{ID: runID, Status: plan.InProgress})
	alive := store.Alive(runID) // before reading, so that a run that ends meanwhile does not look crashed
	err := store.Events(ctx, runID, false, func(e *scheduler.Event) error {
		r.Apply(e)
		return nil
	})
	if !alive {
		r.Exited()
	}
	for _, s := range r.open {
		if s.Status == journal.Running {
			s.End = time.Now()
		}
	}
	return r, err
}

// Exited records that the process of the run is gone.
func (r *Run) Exited() {
	r.alive = false
	r.closeSessions()
}

func (r *Run) closeSessions() {
	for _, s := range r.open {
		if s.Status == journal.Running {
			s.Status = journal.Crashed
		}
	}
	r.open = nil
}

// Apply updates the run with its next event.
func (r *Run) Apply(e *scheduler.Event) {
	r.Run.Apply(e)
	part := r
	if e.Undo {
		if r.Undo == nil {
			r.Undo = newRun(r.Run.Undo)
			r.Undo.isUndo = true
		}
		part = r.Undo
	}
	switch e.Type {
	case scheduler.RunStarted:
		r.closeSessions()
		fallthrough
	case scheduler.UndoStarted:
		s := &Session{Start: e.Time, Status: journal.Running}
		part.Sessions, r.open = append(part.Sessions, s), append(r.open, s)
	}
	for _, s := range r.open {
		if s.Status == journal.Running {
			s.End = e.Time
		}
	}
	r.noteService(e)
	if len(part.Sessions) > 0 {
		part.note(e, part.Sessions[len(part.Sessions)-1])
	}
}

func (r *Run) note(e *scheduler.Event, session *Session) {
	if e.Start != nil {
		session.Concurrency = e.Start.Concurrency
		for _, id := range e.Start.Redo {
			r.redo[id] = ""
		}
	}
	switch e.Type {
	case scheduler.RunFinished, scheduler.UndoFinished:
		session.Status, session.Error, session.Cause = e.Status, e.Error, e.Cause
	case scheduler.TaskInvalid:
		r.redo[e.Task] = e.Reason
	case scheduler.TaskStarted:
		delete(r.repaired, e.Task)
		r.noteRepeat(e)
	case scheduler.TaskCancelled:
		if t := r.Task(e.Task); t != nil && len(t.Attempts) > 0 && t.Attempts[len(t.Attempts)-1].End.Equal(e.Time) {
			r.cancelled[attemptKey{e.Task, len(t.Attempts) - 1}] = true
		}
	case scheduler.ToolStarted:
		if t := r.Task(e.Task); t != nil && t.Status == plan.Failed {
			r.calls[e.Task] = append(r.calls[e.Task], fmt.Sprintf("%s %.300s", e.Tool, e.Args))
		}
	case scheduler.CleanupStarted:
		r.cleanups[e.Task] = append(r.cleanups[e.Task], e.Time)
	case scheduler.PlanRevised:
		if e.Patch != nil && r.Plan != nil && isRepair(e.Patch) && e.Patch.Cause != plan.CauseMonitor {
			r.trying[e.Patch.Task] = len(r.Revisions) - 1
		}
	case scheduler.TaskCompleted, scheduler.TaskReplaced, scheduler.TaskFailed, scheduler.TaskSkipped:
		r.judgeRepair(e)
	}
}

// judgeRepair decides, at the end of a task, whether its latest repair helped.
func (r *Run) judgeRepair(e *scheduler.Event) {
	i, tried := r.trying[e.Task]
	if !tried {
		return
	}
	passed := scheduler.TaskCompleted
	if r.Revisions[i].Patch.Decision == plan.DecideReplace {
		passed = scheduler.TaskReplaced
		if e.Type == scheduler.TaskFailed { // a resume may yet finish the stand-ins
			return
		}
	}
	delete(r.trying, e.Task)
	if e.Type == passed {
		r.helped[i], r.repaired[e.Task] = true, true
	}
}

func (r *Run) noteRepeat(e *scheduler.Event) {
	reason, due := r.redo[e.Task]
	delete(r.redo, e.Task)
	if reason == "" {
		reason = e.Reason
	}
	if t := r.Task(e.Task); due && reason != "" && t != nil {
		r.repeats[attemptKey{e.Task, len(t.Attempts) - 1}] = reason
	}
}

// Outcome is the run's status as "dagrun runs" lists it, which takes in a crash and an undo.
func (r *Run) Outcome() plan.Status {
	var undo plan.Status
	if r.Undo != nil {
		undo = r.Undo.Status
	}
	return journal.Outcome(r.Status, undo, r.alive)
}

// Ending is the status of the latest session, whatever undo followed. A run that has had none counts as crashed unless it is alive.
func (r *Run) Ending() plan.Status {
	if len(r.Sessions) == 0 {
		return journal.Outcome(r.Status, "", r.alive)
	}
	return r.Sessions[len(r.Sessions)-1].Status
}

// Parts are the run and its undo. A view of "dagrun undo" has seen only the second.
func (r *Run) Parts() (parts []*Run) {
	for ; r != nil; r = r.Undo {
		if r.Status != "" {
			parts = append(parts, r)
		}
	}
	return parts
}

// sessionAt returns the session that was going on at a time.
func (r *Run) sessionAt(at time.Time) *Session {
	for _, s := range slices.Backward(r.Sessions) {
		if !s.Start.After(at) {
			return s
		}
	}
	return &Session{Start: at, End: at}
}
