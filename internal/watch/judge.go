package watch

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/scheduler"
)

// judge marks as due the tasks that some changes may have made invalid, and returns the files that call for a run.
// reload says that the plan is among them.
func (w *watcher) judge(changes map[string]change) (causes map[string]bool, reload bool) {
	maps.DeleteFunc(changes, func(path string, _ change) bool { return isEditorFile(path) })
	var moved []string
	for path, c := range changes {
		if !c.replaced {
			continue
		}
		wasFolder := w.folders.drop(path)
		if info, err := os.Lstat(path); wasFolder || err == nil && (info.IsDir() || info.Mode()&fs.ModeSymlink != 0) {
			moved = append(moved, path)
		}
	}
	causes = w.changedSetup(changes)
	reload = len(causes) > 0
	if w.survey != nil {
		j := judgement{watcher: w, changes: changes, causes: causes, checked: map[*follower]bool{}}
		j.checker, j.closeChecker = w.checker()
		defer j.closeChecker()
		j.enter(moved)
		j.judgeFiles()
	}
	if looping := w.loops.cut(causes, changes, len(w.up) > 0); len(looping) > 0 {
		w.tell(scheduler.Notice, "each run changes "+w.list(looping)+`, so that no longer starts the next; list it in "generates", or leave it out of "sources"`)
	}
	return causes, reload
}

// isEditorFile reports whether a name is that of an editor's swap, lock or backup file.
func isEditorFile(path string) bool {
	name := filepath.Base(path)
	return slices.ContainsFunc([]string{"*~", ".*.sw[a-px]", "4913", ".#*", "#*#", "*___jb_*___", ".DS_Store"}, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name) // the patterns are well formed
		return matches
	})
}

// checker returns a function that gives the validity check, on history as it is now. Most changes do not need it.
func (w *watcher) checker() (get func() *fresh.Checker, closeIt func()) {
	var db *history.DB
	get = sync.OnceValue(func() *fresh.Checker {
		db = history.Open(w.store.Dir, history.Options{ReadOnly: true, Warn: func(string) {}}) // the runs have warned
		scope := w.store.Scope(w.dir, filepath.Join(w.dir, filepath.Base(w.File)))
		return fresh.New(fresh.Config{DB: db, Store: w.store, Scope: scope, Dir: w.dir, ReadOnly: true})
	})
	return get, func() {
		if db != nil {
			db.Close()
		}
	}
}

// judgement is one call of judge.
type judgement struct {
	*watcher
	changes      map[string]change
	causes       map[string]bool
	checker      func() *fresh.Checker
	closeChecker func()
	// checked says, of each task that was asked about, whether its sources differ from those that it saw.
	checked map[*follower]bool
}

// enter watches the folders and links that have come. The files in them, and in those that have gone, count as changed.
func (j *judgement) enter(moved []string) {
	for _, folder := range moved {
		c := j.changes[folder]
		for _, f := range j.followers {
			if !f.inputs.ReadsBelow(folder) {
				continue
			}
			j.watchInputs(f, func(string) {})
			for _, file := range f.inputs.Files {
				if isWithin(folder, file) {
					j.changes[file] = c
				}
			}
			if (c.idle || !j.isOutputFolder(folder)) && len(f.task.Sources) > 0 && j.sourcesChanged(f) {
				j.due[f.owner], j.causes[folder] = true, true
			}
		}
		if j.project != nil && isWithin(j.root, folder) {
			for _, file := range j.project.rescan(folder, j.watchFolder) {
				if _, known := j.changes[file]; !known {
					j.changes[file] = c
				}
			}
		}
	}
}

// isOutputFolder reports whether a task of the last run generates what is in a folder.
func (j *judgement) isOutputFolder(folder string) bool {
	for _, f := range j.followers {
		if f.ran && !f.task.Service && f.inputs.GeneratesBelow(folder) && !f.inputs.ReadsBelow(folder) {
			return true
		}
	}
	return false
}

func (j *judgement) sourcesChanged(f *follower) bool {
	if _, asked := j.checked[f]; !asked {
		j.checked[f] = j.checker().SourcesChanged(f.task, f.end)
	}
	return j.checked[f]
}

func (j *judgement) judgeFiles() {
	unclaimed := map[string]change{}
	for path, c := range j.changes {
		var readers []*follower
		generated, edited, written := false, false, false
		for _, f := range j.followers {
			reads, generates := f.inputs.Reads(path) || c.replaced && j.lacksScript(f, path), f.inputs.Generates(path)
			if reads && (!generates || !f.task.Service) {
				readers = append(readers, f)
			}
			// A file that a task both reads and writes, as a formatter does, is a person's too.
			generated, edited = generated || generates, edited || generates && reads && !f.task.Service
			written = written || generates && f.ran && !f.task.Service
		}
		for _, f := range readers {
			if j.outdates(f, path, c) {
				j.due[f.owner] = true
				if c.idle || !written || edited { // otherwise it does not wait for the task that writes the file, and the next run will do
					j.causes[path] = true
				}
			}
		}
		if !generated || edited && (c.idle || j.causes[path]) {
			unclaimed[path] = c
		}
	}
	j.judgeProject(unclaimed)
}

// lacksScript reports whether a new file may be a script that a task has failed for want of.
func (j *judgement) lacksScript(f *follower, path string) bool {
	if f.end == nil || !f.end.Failed || !j.changes[path].idle || !strings.Contains(f.task.Action(), filepath.Base(path)) {
		return false
	}
	inputs, err := j.survey.InputsOf(f.task)
	return err == nil && slices.Contains(inputs.Files, path)
}

// outdates reports whether a task is yet to see a change to one of its inputs.
func (j *judgement) outdates(f *follower, path string, c change) bool {
	if c.idle { // the run will look; and a save without a change is how people ask to try again
		return true
	}
	if slices.Contains(f.inputs.Files, path) && f.stamps[path] != stampOf(path) && !j.isBuilt(f, path) {
		return true
	}
	return f.inputs.IsSource(path) && j.sourcesChanged(f)
}

// isBuilt reports whether a program that has changed under a task is the task's own work, as in "cc -o app main.c && ./app".
func (j *judgement) isBuilt(f *follower, path string) bool {
	if f.inputs.Generates(path) || f.inputs.IsSource(path) { // its record tells
		return true
	}
	isDotenv := slices.Contains(f.inputs.Dotenv, path)
	return !isDotenv && f.ran && j.project != nil && (j.project.outputs[path] || j.project.ignored([]string{path})[path])
}

// judgeProject makes the tasks with no sources due, if a file that no task generates has changed.
func (j *judgement) judgeProject(changes map[string]change) {
	if j.project == nil {
		return
	}
	changed, appeared := j.project.judge(changes, j.causes, len(j.up) > 0)
	if len(appeared) > 0 {
		j.tell(scheduler.Notice, j.list(appeared)+` appeared during the run, and will count as output; "generates" or .gitignore says so for certain`)
	}
	for path := range changed {
		if filepath.Base(path) == ".gitignore" {
			j.followProject()
		}
		for _, f := range j.followers {
			if f.sourceless {
				j.due[f.owner], j.causes[path] = true, true
			}
		}
	}
}
