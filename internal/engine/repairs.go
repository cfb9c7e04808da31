package engine

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/repair"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// reversible returns the diffs of a run's repairs that are still in the project, oldest first.
func reversible(run *journal.Run) (patches []*plan.Patch) {
	for _, change := range run.Changes {
		if change.Reversible() {
			patches = append(patches, flatten.DiffOf(change.Patch))
		}
	}
	return patches
}

// revertRepairs takes diffs back, the latest first. A file that has changed since is named, and is no failure.
func (s *session) revertRepairs(patches []*plan.Patch) (failures error) {
	for _, patch := range slices.Backward(patches) {
		e := scheduler.Event{Type: scheduler.RepairReverted, Task: patch.Task, Patch: patch, Reason: "the run is undone"}
		err := repair.Revert(s.dir, patch, s.fresh)
		if _, left := errors.AsType[repair.LeftAlone](err); left {
			e.Error = err.Error()
		} else if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		s.emit(e)
	}
	return failures
}

// leftByRepair reports whether a file has the content that one of a run's repairs gave it, or put back.
func leftByRepair(run *journal.Run, dir, file string) bool {
	info, _ := os.Stat(file)
	for _, change := range run.Changes {
		root := repair.RootOf(dir, change.Patch)
		for _, c := range change.Patch.Files {
			other, _ := os.Stat(filepath.Join(root, c.Path))
			if c.Observed || info == nil || other == nil || !os.SameFile(info, other) {
				continue
			}
			if now := repair.StateOf(root, c.Path); now == c.After && change.Reverted.IsZero() || now == c.Before && !change.Reverted.IsZero() {
				return true
			}
		}
	}
	return false
}

// checkUnapproved refuses to go on over files that a repair's task changed without approval, and that nobody has touched since.
func (s *session) checkUnapproved(run *journal.Run) error {
	for _, change := range run.Changes {
		if change.Unapproved == "" || change.Time.Before(run.Resumed) || s.Keep {
			continue
		}
		root := repair.RootOf(s.dir, change.Patch)
		standing := slices.DeleteFunc(slices.Clone(change.Patch.Expected), func(c filediff.Change) bool { return !repair.Stands(root, &c, change.Time) })
		if len(standing) > 0 {
			return usage("the repair's task %q changed %s without approval; put them back and resume with %s, or accept them by resuming with %s",
				change.Patch.Task, strings.Join(filediff.Paths(standing), ", "), option.Skip.With(change.Patch.Task), option.Keep)
		}
	}
	return nil
}
