// Package digest computes the facts about a run that the terminal and the reports share.
// Its text is not escaped: each view does that itself.
package digest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/plan"
)

// Count gives a number with its noun: "1 task", "2 tasks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Tasks are those of a run that people are shown.
func Tasks(run *journal.Run) []*journal.Task {
	return slices.DeleteFunc(slices.Clone(run.Tasks), func(t *journal.Task) bool { return t.Def.From().Hidden })
}

// Status is a task's status, also when its events came before a resume and were not seen.
func Status(run *journal.Run, t *journal.Task) plan.Status {
	if t.Status == plan.Pending && run.Summary != nil {
		return cmp.Or(run.Summary.Tasks[t.Def.ID], t.Status)
	}
	return t.Status
}

// Running reports whether a task has started and not ended.
func Running(t *journal.Task) bool { return t.Status == plan.InProgress }

// Note is the most useful remark on how a task went, such as its error.
func Note(t *journal.Task) string {
	switch {
	case t.Error != "":
		return t.Error
	case t.Status == plan.Blocked && t.Cause != "":
		return "behind " + t.Cause
	case t.CleanupError != "":
		return "cleanup failed: " + t.CleanupError
	case len(t.Attempts) > 1:
		return Count(len(t.Attempts), "attempt")
	}
	return t.Reason
}

// Tally counts tasks by how they ended: "3 ran, 2 up to date, 1 failed".
func Tally(run *journal.Run, alive bool) string {
	repaired := map[string]bool{}
	for _, revision := range Repairs(run) {
		repaired[revision.Patch.Task] = revision.Patch.Cause != plan.CauseMonitor
	}
	counts := map[string]int{}
	for _, t := range Tasks(run) {
		status := Status(run, t)
		outcome := string(status)
		switch {
		case t.Cached:
			outcome = "up to date"
		case status.Done() && t.Status == plan.Pending:
			outcome = "done earlier"
		case status == plan.Replaced || status.Done() && repaired[t.Def.ID]:
			outcome = "repaired"
		case status == plan.Completed:
			outcome = "ran"
		case Running(t) && alive:
			outcome = "running"
		case Running(t):
			outcome = "interrupted"
		case status == plan.Pending || status == plan.Ready:
			outcome = "not started"
		}
		counts[outcome]++
	}
	var parts []string
	for _, outcome := range []string{"ran", "up to date", "done earlier", "repaired", "skipped", "running",
		"interrupted", "failed", "cancelled", "blocked", "not started"} {
		if n := counts[outcome]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, outcome))
		}
	}
	return strings.Join(parts, ", ")
}

// Failures are the tasks that failed for good, the root cause last. A task that failed only
// because a part of it did is left out, and so is a part whose owner recovered.
func Failures(run *journal.Run) (failed []*journal.Task) {
	var root []*journal.Task
	for _, t := range run.Tasks {
		switch {
		case t.Status != plan.Failed:
		case t.Def.ID == run.Cause:
			root = append(root, t)
		case t.Def.From().Hidden, t.Cause != "" && t.Cause != t.Def.ID && !t.Def.Optional, Recovered(run, t):
		default:
			failed = append(failed, t)
		}
	}
	return append(failed, root...)
}

// Recovered reports whether a parent of t succeeded, or was optional, despite the failure of t.
func Recovered(run *journal.Run, t *journal.Task) bool {
	for range run.Tasks {
		t = run.Task(t.Def.From().Owner)
		if t == nil {
			break
		} else if t.Status.Done() || t.Status == plan.Failed && t.Def.Optional {
			return true
		}
	}
	return false
}
