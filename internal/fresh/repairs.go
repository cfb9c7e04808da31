package fresh

import (
	"path/filepath"
	"slices"
	"time"

	"example.com/dagrun/plan"
)

// These tell a repair what a file is to a task. Their paths are absolute.

// Generates reports whether a task says that it writes a file.
func (c *Checker) Generates(t *plan.Task, path string) bool {
	g, _ := c.globsOf(t) // an attempt reports a bad glob
	return selects(g.generates, filepath.ToSlash(path))
}

// RestsOn reports whether one of the files is a source of a task, a script that it names, or what it generates.
func (c *Checker) RestsOn(t *plan.Task, paths []string) (found bool) {
	g, _ := c.globsOf(t)
	c.EachScript(t, func(script string) { found = found || slices.Contains(paths, script) })
	return found || slices.ContainsFunc(paths, func(path string) bool {
		return selects(g.sources, filepath.ToSlash(path)) || selects(g.generates, filepath.ToSlash(path))
	})
}

// Repaired notes that a repair has just changed files, so that the change is never taken for a later task's rewrite.
func (c *Checker) Repaired(paths []string) {
	c.Disturb()
	r := c.rewrites
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, path := range paths {
		r.repaired[filepath.ToSlash(path)] = time.Now()
	}
}

// ChangedAt returns a file's time of change. It is zero where the system keeps none, or the file is gone.
func ChangedAt(path string) time.Time {
	status, _ := stat(path, false)
	return status.changed
}
