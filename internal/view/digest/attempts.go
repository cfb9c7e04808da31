package digest

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/plan"
)

// Attempt is one start of a task. One that did not end lasts until the end of its session.
type Attempt struct {
	journal.Attempt
	// Number counts from 1, across resumes.
	Number int
	State  State
	// Repeat is why a resume did the task again after a success.
	Repeat string
}

// Took is how long the attempt lasted.
func (a Attempt) Took() time.Duration { return a.End.Sub(a.Start) }

// String describes the attempt: "attempt 2 failed after 3s: exit status 1".
func (a Attempt) String() string {
	text := fmt.Sprintf("attempt %d %s after %s", a.Number, a.State, plan.Duration(a.Took()))
	if a.Error != "" {
		text += ": " + a.Error
	}
	if a.Repeat != "" {
		text += " (done again, because " + a.Repeat + ")"
	}
	return text
}

// Attempts returns the attempts of a task, in order.
func (r *Run) Attempts(t *journal.Task) []Attempt {
	attempts := make([]Attempt, len(t.Attempts))
	for i, recorded := range t.Attempts {
		a := Attempt{Attempt: recorded, Number: i + 1, State: Completed, Repeat: r.repeats[attemptKey{t.Def.ID, i}]}
		switch session := r.sessionAt(a.Start); {
		case a.End.IsZero() && session.Status == journal.Running:
			a.End, a.State = session.End, Running
		case a.End.IsZero():
			a.End, a.State = session.End, Interrupted
		case r.cancelled[attemptKey{t.Def.ID, i}]:
			a.State = Cancelled
		case a.Error != "":
			a.State = Failed
		}
		attempts[i] = a
	}
	return attempts
}

// Took is the time of all a task's attempts.
func (r *Run) Took(t *journal.Task) (took time.Duration) {
	for _, a := range t.Attempts {
		if a.End.IsZero() {
			a.End = r.sessionAt(a.Start).End
		}
		took += a.End.Sub(a.Start)
	}
	return took
}

// RepeatedBecause is why a resume last repeated a task that had succeeded, or "".
func (r *Run) RepeatedBecause(t *journal.Task) string {
	for i := range slices.Backward(t.Attempts) {
		if reason := r.repeats[attemptKey{t.Def.ID, i}]; reason != "" {
			return reason
		}
	}
	return ""
}

// PhaseAt names what a task was doing at a time: "attempt 2", "cleanup", or "" before its first attempt.
func (r *Run) PhaseAt(t *journal.Task, at time.Time) (phase string) {
	var since time.Time
	for i, a := range t.Attempts {
		if !a.Start.After(at) {
			phase, since = "attempt "+strconv.Itoa(i+1), a.Start
		}
	}
	if slices.ContainsFunc(r.cleanups[t.Def.ID], func(start time.Time) bool { return start.After(since) && !start.After(at) }) {
		return "cleanup"
	}
	return phase
}

// Step is one entry in the history of a run: its first start, a resume or an undo.
type Step struct {
	*Session
	// Name is "Run", "Resume" or "Undo".
	Name string
}

// History returns every session of the run and of its undo, in order.
func (r *Run) History() (steps []Step) {
	for _, part := range r.Parts() {
		for i, s := range part.Sessions {
			name := "Run"
			if part != r {
				name = "Undo"
			} else if i > 0 {
				name = "Resume"
			}
			steps = append(steps, Step{s, name})
		}
	}
	return steps
}

// LeftToUndo returns the steps of the run's undo that have not been done.
func (r *Run) LeftToUndo() (ids []string) {
	if r.Undo == nil || r.Undo.Status == plan.Completed {
		return nil
	}
	for _, t := range r.Undo.Visible() {
		if state := r.Undo.State(t); !state.Passed() && state != Skipped {
			ids = append(ids, t.Def.ID)
		}
	}
	return ids
}
