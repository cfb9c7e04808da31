package resume

import (
	"cmp"
	"slices"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/scheduler"
)

// sinceRepairs notes in prior what repairs have done since a task ended. It returns why the task is invalid, if that is certain.
func (r *planner) sinceRepairs(t *journal.Task, prior *scheduler.Prior) (invalid string) {
	for _, change := range r.run.Changes {
		patch, reverted := change.Patch, !change.Reverted.IsZero()
		prior.MayRepeat = prior.MayRepeat || patch.Approved && slices.Contains(patch.Repeats, t.Def.ID)
		before := t.Ended.Before(change.Time)
		// The task ran on other files if it ended before a change that stands, or while one stood that has been taken back.
		if before && (!reverted || change.Left != "") || !before && t.Ended.Before(change.Reverted) {
			prior.Suspect = cmp.Or(policy.WhySuspect(patch.Files), prior.Suspect)
		}
		if before && !reverted && slices.Contains(patch.Causes, t.Def.ID) {
			invalid = policy.NamedAsCause
		}
	}
	return invalid
}
