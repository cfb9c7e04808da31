package repair

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/worktree"
	"example.com/dagrun/plan"
)

// Watch compares the project's files before and after a task that a repair runs for real.
type Watch struct {
	*Project
	task   *plan.Task
	before map[string]seen
	// makers are the tasks that may write what they generate meanwhile.
	makers []*plan.Task
}

// seen is how a file stood. The content of a large or ignored one is not read.
type seen struct {
	stamp   stamp
	content filediff.State
}

// stamp has the time of change, since the time of modification can be set back.
type stamp struct {
	size, modified, changed int64
	mode                    fs.FileMode
}

const maxComparedBytes = 4 << 20

// Track notes that a person's task is at work, so that what it generates is not taken for a repair's change.
func (p *Project) Track(t *plan.Task) (done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = append(p.running, t)
	for _, w := range p.watches {
		w.makers = append(w.makers, t)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.running = slices.DeleteFunc(p.running, func(other *plan.Task) bool { return other == t })
	}
}

// Watch notes how the files stand before t runs.
func (p *Project) Watch(t *plan.Task) *Watch {
	w := &Watch{Project: p, task: t}
	// It may make what a person said that it, or the task that it stands in for, generates.
	own := slices.DeleteFunc(slices.Clone(p.layout().tasks), func(maker *plan.Task) bool { return maker.ID != t.ID && maker.ID != t.From().Owner })
	p.mu.Lock()
	w.makers, p.watches = slices.Concat(own, p.running), append(p.watches, w)
	p.mu.Unlock()

	w.before = w.stamps()
	var ignored map[string]bool
	if l := p.layout(); l.gitDir != "" {
		ignored = worktree.Ignored(l.root, maputil.SortedKeys(w.before))
	}
	for name, was := range w.before {
		if !ignored[name] && !inFolder(name, dependencyFolders) && !inFolder(name, cacheFolders) && was.stamp.size <= maxComparedBytes {
			w.before[name] = seen{was.stamp, StateOf(p.layout().root, name)}
		}
	}
	return w
}

func (w *Watch) stamps() map[string]seen {
	l, files := w.layout(), map[string]seen{}
	note := func(name string, entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil && entry.Type()&^fs.ModeSymlink == 0 {
			s := stamp{size: info.Size(), modified: info.ModTime().UnixNano(), mode: info.Mode()}
			if entry.Type().IsRegular() {
				s.changed = fresh.ChangedAt(filepath.Join(l.root, name)).UnixNano()
			}
			files[name] = seen{stamp: s}
		}
	}
	w.walk(note)
	if l.gitDir == "" {
		return files
	}
	// Of git's files, these can run a program or hide a change.
	for _, part := range []string{"hooks", "config", "info"} {
		_ = filepath.WalkDir(filepath.Join(l.gitDir, part), func(full string, entry fs.DirEntry, err error) error {
			if name, unrelated := filepath.Rel(l.root, full); err == nil && unrelated == nil {
				note(filepath.ToSlash(name), entry)
			}
			return nil
		})
	}
	return files
}

// StateOf identifies a file as it is now. It is zero for one that is missing or cannot be read.
func StateOf(root, name string) filediff.State {
	full := filepath.Join(root, name)
	folder, err := os.OpenRoot(filepath.Dir(full))
	if err != nil {
		return filediff.State{}
	}
	defer folder.Close()
	file, _ := filediff.Read(folder, filepath.Base(full))
	return file.State()
}

// End returns what has changed since Watch, or nil. The error says what of it lacks approval. Nothing is rolled back,
// since another task or a person may have made a change. ownTool says that the task calls a tool which a person wrote.
func (w *Watch) End(ownTool bool) (*plan.Patch, error) {
	l, after := w.layout(), w.stamps()
	w.mu.Lock()
	w.watches = slices.DeleteFunc(w.watches, func(other *Watch) bool { return other == w })
	w.mu.Unlock()

	var changes []filediff.Change
	for _, name := range maputil.SortedKeys(maputil.Overlay(w.before, after)) {
		was, existed := w.before[name]
		now, exists := after[name]
		if was.stamp == now.stamp || w.generatedBy(w.makers, name) {
			continue
		}
		if inFolder(name, cacheFolders) {
			gone := dropCached(l.root, name)
			if gone {
				continue
			}
		}
		c := filediff.Change{Path: name, Observed: true}
		if exists && now.stamp.size <= maxComparedBytes && !inFolder(name, dependencyFolders) {
			c.After = StateOf(l.root, name)
		}
		if !existed || !exists || c.After != was.content || c.After == (filediff.State{}) {
			changes = append(changes, c)
		}
	}
	w.classify(changes, func(c *filediff.Change) bool { _, existed := w.before[c.Path]; return existed })
	if ownTool {
		// To keep its own files, such as a log or a token, is what it was given for.
		changes = slices.DeleteFunc(changes, func(c filediff.Change) bool {
			tracked := c.Role == filediff.Source && l.gitDir != "" && worktree.Tracks(l.root, c.Path)
			return c.Role != filediff.Protected && !tracked && !w.isDeclared(c.Path)
		})
	}
	if len(changes) == 0 {
		return nil, nil
	}
	w.Fresh.Repaired(fullPaths(l.root, changes))
	patch := &plan.Patch{Author: plan.Model, Cause: plan.CauseRepair, Task: w.task.ID, Root: w.relativeRoot(), Files: summarize(changes)}
	uncovered := policy.Uncovered(w.task, changes)
	if len(uncovered) == 0 {
		return patch, nil
	}
	patch.Expected = summarize(uncovered)
	return patch, fmt.Errorf("files changed without approval while the repair's task %q ran, and are left as they are: %s",
		w.task.ID, strings.Join(policy.DescribeChanges(uncovered), "; "))
}

// dropCached removes a file that a repair's task wrote in a cache, and reports whether it is gone.
// Any test run writes such files, so they cannot need approval; but Python would run one in place of its source.
func dropCached(root, name string) bool {
	err := os.Remove(filepath.Join(root, name))
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

// isDeclared reports whether a task of the plan rests on a file.
func (p *Project) isDeclared(name string) bool {
	full := []string{filepath.Join(p.layout().root, name)}
	return slices.ContainsFunc(p.Plan.Tasks, func(t plan.Task) bool { return p.Fresh.RestsOn(fields.Placed(&t), full) })
}

// summarize keeps a list of changes short enough to store: installing packages changes thousands of files.
func summarize(changes []filediff.Change) []filediff.Change {
	const ofEachRole = 200
	counts := map[filediff.Role]int{}
	return slices.DeleteFunc(slices.Clone(changes), func(c filediff.Change) bool {
		counts[c.Role]++
		return counts[c.Role] > ofEachRole && c.Role != filediff.Protected
	})
}
