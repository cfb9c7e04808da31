package journal

import (
	"time"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Task is the record of one task.
type Task struct {
	// Def is the current definition, with patches applied.
	Def      *plan.Task
	Status   plan.Status
	Attempts []Attempt
	Cached   bool
	// Restored and Saved are as in its last event.
	Restored scheduler.CacheOrigin
	Saved    plan.Duration
	// Reason says why it ran, or was skipped or cancelled.
	Reason, Error, Tail, Cause string
	Recovery                   scheduler.Recovery
	Output                     string
	Withheld                   scheduler.Withheld
	Ended                      time.Time
	// Record is what its end rests on. Unjudged and Requested are as in its last event.
	Record              *record.Success
	Unjudged, Requested bool
	// Legacy says that its end, and LegacyStart that a start of it, was recorded by version 1.
	Legacy, LegacyStart bool
	// CleanupDue says that its cleanup has yet to run.
	CleanupDue   bool
	CleanupError string
	// Up says that it is a service which is ready, and has not stopped.
	Up bool
	// CleanedUp is when its cleanup last began.
	CleanedUp time.Time
}

// Attempt is one start of a task. End is zero while it runs, and after a crash.
type Attempt struct {
	Start, End time.Time
	Slot       int
	Error      string
}

var endStatus = map[scheduler.EventType]plan.Status{
	scheduler.TaskCompleted: plan.Completed,
	scheduler.TaskReplaced:  plan.Replaced,
	scheduler.TaskFailed:    plan.Failed,
	scheduler.TaskSkipped:   plan.Skipped,
	scheduler.TaskBlocked:   plan.Blocked,
	scheduler.TaskCancelled: plan.Cancelled,
}

func (t *Task) apply(e *scheduler.Event, legacy bool) {
	switch e.Type {
	case scheduler.TaskInvalid:
		t.reset()
	case scheduler.TaskStarted:
		t.Status, t.Reason = plan.InProgress, e.Reason
		t.LegacyStart = t.LegacyStart || legacy
		t.Attempts = append(t.Attempts, Attempt{Start: e.Time, Slot: e.Slot})
	case scheduler.TaskRetrying:
		t.endAttempt(e)
		t.Status = plan.Ready
	case scheduler.ServiceStopped:
		t.Up = false
	case scheduler.CleanupStarted:
		t.CleanedUp = e.Time
	case scheduler.CleanupFinished:
		t.CleanupDue, t.CleanupError = e.Reason == scheduler.CleanupStillDue, e.Error
	}
	status, ends := endStatus[e.Type]
	if !ends {
		return
	}
	t.endAttempt(e)
	t.Status, t.Ended, t.Cached = status, e.Time, e.Cached
	t.Restored, t.Saved = e.Restored, e.Saved
	t.Error, t.Tail, t.Cause, t.Recovery = e.Error, e.Tail, e.Cause, e.Recovery
	t.Output, t.Withheld, t.Up = e.Output, e.Withheld, e.Service && status == plan.Completed
	t.Record, t.Unjudged, t.Requested, t.Legacy = e.Record, e.Unjudged, e.Requested, legacy
	if e.OutputBytes != nil {
		t.Output = string(e.OutputBytes)
	}
	if e.Reason != "" {
		t.Reason = e.Reason
	}
	if status == plan.Completed && t.Def.Cleanup != "" {
		t.CleanupDue = true
	}
}

func (t *Task) endAttempt(e *scheduler.Event) {
	if t.Status == plan.InProgress {
		last := &t.Attempts[len(t.Attempts)-1]
		last.End, last.Error = e.Time, e.Error
	}
}

// reset makes a task pending again. What it started stays on record.
func (t *Task) reset() {
	*t = Task{Def: t.Def, Status: plan.Pending, Attempts: t.Attempts, CleanupDue: t.CleanupDue, CleanedUp: t.CleanedUp, LegacyStart: t.LegacyStart}
}
