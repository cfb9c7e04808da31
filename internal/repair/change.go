package repair

import (
	"path/filepath"
	"strings"
	"time"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/plan"
)

// Write applies the diff of a patch to the project in dir, and drops the records of the tasks that it names as causes.
func Write(dir string, patch *plan.Patch, records *fresh.Checker) error {
	root := RootOf(dir, patch)
	if err := filediff.Apply(root, patch.Files); err != nil {
		return err
	}
	records.Repaired(fullPaths(root, patch.Files))
	if len(patch.Causes) == 0 {
		return nil
	}
	return records.Forget(patch.Causes...)
}

// Revert takes the diff of a patch back. The error may be a LeftAlone.
func Revert(dir string, patch *plan.Patch, records *fresh.Checker) error {
	root := RootOf(dir, patch)
	left, err := filediff.Revert(root, patch.Files)
	records.Repaired(fullPaths(root, patch.Files))
	if err == nil && left != nil {
		return LeftAlone(left)
	}
	return err
}

// LeftAlone are the files that a Revert did not restore.
type LeftAlone []string

func (paths LeftAlone) Error() string {
	return "left alone, as changed since the repair: " + strings.Join(paths, ", ")
}

// Stands reports whether a change that was observed at a moment is still as it was then.
func Stands(root string, c *filediff.Change, observed time.Time) bool {
	if c.After != (filediff.State{}) {
		return StateOf(root, c.Path) == c.After
	}
	return !fresh.ChangedAt(filepath.Join(root, c.Path)).After(observed)
}
