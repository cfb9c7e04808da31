package fresh

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/worktree"
)

// A task with no sources may have read any file. So in a git work tree, its success holds only until a tracked file changes.

// snapshot returns the commit that is checked out, and the tracked files that differ from it.
func (c *Checker) snapshot() (commit string, dirty map[string]record.Hash) {
	top, _ := worktree.Find(c.Dir)
	if top == "" {
		return "", nil
	}
	commit, err := worktree.Head(top)
	if err == nil {
		dirty, err = c.dirtySince(top, commit)
	}
	if err != nil {
		return "", nil
	}
	return commit, dirty
}

func (c *Checker) dirtySince(top, commit string) (map[string]record.Hash, error) {
	names, err := worktree.Differing(top, commit)
	dirty := make(map[string]record.Hash, len(names))
	for _, name := range names {
		f, _ := c.tree.look(candidate{name: filepath.ToSlash(filepath.Join(top, name))}, file{}) // what is gone has no content
		dirty[name] = f.content()
	}
	return dirty, err
}

// TrackedChange names a file that git tracks and that has changed since a run stopped, or returns "". After a crash there is no
// stop, and files are judged by their times. ignored holds the absolute paths of files that do not count.
func (c *Checker) TrackedChange(stop *record.Stop, stopped time.Time, ignored map[string]bool) string {
	top, _ := worktree.Find(c.Dir)
	if top == "" || stop != nil && stop.Commit == "" {
		return ""
	}
	var changed []string
	if stop == nil {
		changed = changedAfter(top, stopped.Add(-clockLag))
	} else {
		dirty, err := c.dirtySince(top, stop.Commit)
		if err != nil {
			return "git cannot say what has changed since the run stopped (" + err.Error() + ")"
		}
		for name := range maputil.Overlay(dirty, stop.Dirty) {
			now, differs := dirty[name]
			if then, differed := stop.Dirty[name]; now != then || differs != differed {
				changed = append(changed, name)
			}
		}
	}
	slices.Sort(changed)
	passedOver := make(map[string]bool, len(ignored))
	for path := range ignored {
		passedOver[worktree.Resolve(path)] = true
	}
	for _, name := range changed {
		if full := filepath.Join(top, name); !passedOver[worktree.Resolve(full)] {
			name, _ = filepath.Rel(worktree.Resolve(c.Dir), full) // both are absolute
			return filepath.ToSlash(name) + " has changed since the run stopped"
		}
	}
	return ""
}

// changedAfter returns the tracked files whose time of change is after a moment, and those that have been removed since.
func changedAfter(top string, moment time.Time) []string {
	// Without git, or without a log of where HEAD was, there is less to go by.
	tracked, _ := worktree.Paths(top, "ls-files", "-z")
	differing, _ := worktree.Differing(top, fmt.Sprintf("HEAD@{%s}", moment.UTC().Format("2006-01-02 15:04:05 -0700")))
	return slices.DeleteFunc(slices.Concat(tracked, differing), func(name string) bool {
		changed, err := lastChange(filepath.ToSlash(filepath.Join(top, name)), false)
		return err == nil && !changed.After(moment)
	})
}
