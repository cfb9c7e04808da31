package decompose

import (
	"fmt"
	"slices"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// fixMistakes fixes unambiguous mistakes in a repair, which saves a request. The policy still checks the result.
func fixMistakes(patch *plan.Patch, incident *scheduler.Incident) {
	if patch.Cause != plan.CauseRepair || len(patch.Tasks) == 0 || len(patch.Update) > 0 {
		return
	}
	if patch.Decision == plan.DecideRetry {
		patch.Decision = plan.DecideFix
	}
	// A fix is followed by the failed task anyway, so a copy at its end would do the work twice.
	if last := len(patch.Tasks) - 1; patch.Decision == plan.DecideFix && repeats(&patch.Tasks[last], incident.Task) {
		if patch.Tasks = patch.Tasks[:last]; last == 0 {
			patch.Decision = plan.DecideRetry
		}
	}
	for i := range patch.Tasks {
		t := &patch.Tasks[i]
		t.Dependencies = slices.DeleteFunc(t.Dependencies, func(id string) bool { return id == patch.Task || id == t.ID })
	}
	// With several tasks, a reference to a reused id could mean either.
	if len(patch.Tasks) == 1 && isUsedID(patch.Tasks[0].ID, incident) {
		patch.Tasks[0].ID += fmt.Sprint("_", len(incident.Earlier)+1)
	}
}

func repeats(t, failed *plan.Task) bool {
	return t.Action() != "" && t.Action() == failed.Action() && len(t.Env) == 0 && t.Dir == ""
}

// isUsedID reports whether an id is that of the failed task, or of one that an earlier repair added.
func isUsedID(id string, incident *scheduler.Incident) bool {
	return id == incident.Task.ID || slices.ContainsFunc(incident.Earlier, func(earlier *plan.Patch) bool {
		return slices.ContainsFunc(earlier.Tasks, func(t plan.Task) bool { return t.ID == id })
	})
}
