package digest

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/plan"
)

// State is where a task stands, in the words that every view uses.
type State string

// The states.
const (
	Completed   State = "completed"
	UpToDate    State = "up to date"
	Restored    State = "restored"
	Repaired    State = "repaired"
	Skipped     State = "skipped"
	Running     State = "running"
	Up          State = "up"
	Interrupted State = "interrupted"
	Failed      State = "failed"
	Cancelled   State = "cancelled"
	Blocked     State = "blocked"
	NotStarted  State = "not started"
)

// Passed reports whether the task's work is done.
func (s State) Passed() bool {
	return s == Completed || s == UpToDate || s == Restored || s == Repaired || s == Up
}

// Words spells a run's status for people: "partly undone".
func Words(status plan.Status) string { return strings.ReplaceAll(string(status), "_", " ") }

// State tells where a task stands, also when its events came before a resume and were not seen.
func (r *Run) State(t *journal.Task) State {
	status := t.Status
	if status == plan.Pending && r.Summary != nil {
		status = cmp.Or(r.Summary.Tasks[t.Def.ID], status)
	}
	betweenAttempts := status == plan.Ready && len(t.Attempts) > 0
	switch {
	case status == plan.Completed && r.isUp(t):
		return Up
	case t.Restored != "":
		return Restored
	case t.Cached:
		return UpToDate
	case status == plan.Replaced, status == plan.Completed && r.repaired[t.Def.ID]:
		return Repaired
	case status == plan.InProgress, betweenAttempts:
		if r.Ending() == journal.Running {
			return Running
		}
		return Interrupted
	case status == plan.Pending, status == plan.Ready:
		return NotStarted
	}
	return State(status)
}

// Tally counts tasks by how they ended: "3 ran, 2 up to date, 1 failed". A group that completed did no work, and is not counted.
func (r *Run) Tally() string {
	const ran, earlier State = "ran", "done earlier"
	counts := map[State]int{}
	for _, t := range r.Visible() {
		switch state := r.State(t); {
		case state == Completed && !t.Def.HasAction() && t.Def.Check == nil:
		case state.Passed() && t.Ended.Before(r.Resumed):
			counts[earlier]++
		case state == Completed:
			counts[ran]++
		default:
			counts[state]++
		}
	}
	var parts []string
	for _, state := range []State{ran, Restored, UpToDate, earlier, Repaired, Skipped, Running, Up, Interrupted, Failed, Cancelled, Blocked, NotStarted} {
		if n := counts[state]; n > 0 || state == ran && counts[Repaired] == 0 && r.Status == plan.Completed {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return strings.Join(parts, ", ")
}

// Note is the most useful remark on how a task went, such as its error.
func (r *Run) Note(t *journal.Task) string {
	switch again := r.RepeatedBecause(t); {
	case t.Error != "" && t.Def.Optional:
		return t.Error + " (optional)"
	case t.Error != "":
		return t.Error
	case t.Status == plan.Blocked && t.Cause != "":
		return "behind " + t.Cause
	case t.CleanupError != "":
		return "cleanup failed: " + t.CleanupError
	case t.Status == plan.Cancelled && t.Cause != "":
		return t.Reason
	case r.serviceNote(t) != "":
		return r.serviceNote(t)
	case t.Restored != "":
		return fmt.Sprintf("from the %s cache, which saved %s", t.Restored, t.Saved)
	case again != "" && t.Status != plan.Skipped:
		return "done again, because " + again
	case t.Status == plan.Replaced:
		return strings.TrimPrefix(lastError(t)+"; replaced by "+phrase.List(t.Def.From().Members, 3), "; ")
	case t.Status == plan.Skipped && lastError(t) != "":
		return t.Reason + ", after " + lastError(t)
	case t.Status == plan.Completed && len(t.Attempts) > 1 && lastError(t) != "":
		return fmt.Sprintf("attempt %d, after %s", len(t.Attempts), lastError(t))
	}
	return t.Reason
}

func lastError(t *journal.Task) (text string) {
	for _, a := range t.Attempts {
		text = cmp.Or(a.Error, text)
	}
	return text
}
