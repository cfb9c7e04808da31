package decompose

import (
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
}

func repeats(t, failed *plan.Task) bool {
	return t.Action() != "" && t.Action() == failed.Action() && len(t.Env) == 0 && t.Dir == ""
}
