package watch

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/paths"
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
		wasFolder := w.folders.drop(path) || w.isFollowedLink(path)
		if info, err := os.Lstat(path); wasFolder || err == nil && (info.IsDir() || info.Mode()&fs.ModeSymlink != 0) {
			moved = append(moved, path)
		}
	}
	causes = w.changedSetup(changes)
	reload = len(causes) > 0
	if w.survey != nil {
		j := judgement{watcher: w, changes: changes, causes: causes, checked: map[*follower]bool{}}
		defer j.close()
		j.enter(moved)
		j.judgeFiles()
	}
	if looping := w.loops.cut(causes, changes); len(looping) > 0 {
		w.tell(scheduler.Notice, "each run changes "+w.list(looping)+`, so that no longer starts the next; list it in "generates", or leave it out of "sources"`)
	}
	return causes, reload
}

func (w *watcher) isFollowedLink(path string) bool {
	for _, f := range w.followers {
		if f.inputs.Follows(path) {
			return true
		}
	}
	return false
}

// isEditorFile reports whether a name is that of an editor's swap, lock or backup file.
func isEditorFile(path string) bool {
	name := filepath.Base(path)
	return slices.ContainsFunc([]string{"*~", ".*.sw[a-px]", "4913", ".#*", "#*#", "*___jb_*___", ".DS_Store"}, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name) // the patterns are well formed
		return matches
	})
}

// judgement is one call of judge.
type judgement struct {
	*watcher
	changes map[string]change
	causes  map[string]bool
	// checker is nil until it is needed, which it is not for an ordinary save.
	checker *fresh.Checker
	// checked says, of each task that was asked about, whether its sources differ from those that it saw.
	checked map[*follower]bool
}

func (j *judgement) close() {
	if j.checker != nil {
		j.checker.DB.Close()
	}
}

// enter watches the folders and links that have come. The files in them, and in those that have gone, count as changed.
func (j *judgement) enter(moved []string) {
	for _, f := range j.followers {
		concerning := slices.DeleteFunc(slices.Clone(moved), func(folder string) bool { return !f.inputs.ReadsBelow(folder) })
		if len(concerning) > 0 {
			j.watchInputs(f)
		}
		for _, folder := range concerning {
			for _, file := range f.inputs.Files {
				if paths.Within(folder, file) && f.stamps[file] != stampOf(file) {
					j.changes[file] = j.changes[folder]
				}
			}
			if len(f.task.Sources) > 0 && j.sourcesChanged(f) {
				j.due[f.owner] = true
				if j.changes[folder].idle || !j.isOutputFolder(folder) { // as for a file
					j.causes[folder] = true
				}
			}
		}
	}
	for _, folder := range moved {
		c := j.changes[folder]
		if paths.Within(folder, j.root) {
			folder = j.root
		}
		if j.project == nil || !paths.Within(j.root, folder) {
			continue
		}
		for _, file := range j.project.rescan(folder, j.watchFolder) {
			if _, known := j.changes[file]; !known {
				j.changes[file] = c
			}
		}
	}
}

// isOutputFolder reports whether a task of the last run generates what is in a folder, and reads none of it.
func (j *judgement) isOutputFolder(folder string) bool {
	for _, f := range j.followers {
		if f.ran && f.inputs.GeneratesBelow(folder) && !f.inputs.ReadsBelow(folder) {
			return true
		}
	}
	return false
}

func (j *judgement) sourcesChanged(f *follower) bool {
	if j.checker == nil {
		db := history.Open(j.store.Dir, history.Options{ReadOnly: true, Warn: func(string) {}}) // the runs have warned
		j.checker = fresh.New(fresh.Config{DB: db, Store: j.store, Scope: j.store.Scope(j.dir, j.file), Dir: j.dir, ReadOnly: true})
	}
	if _, asked := j.checked[f]; !asked {
		j.checked[f] = j.checker.SourcesChanged(f.task, f.end)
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
			if reads {
				readers = append(readers, f)
			}
			// A file that a task both reads and writes, as a formatter does, is a person's too.
			generated, edited = generated || generates, edited || generates && reads
			written = written || generates && f.ran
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
	return !isDotenv && f.ran && j.project != nil && (j.project.outputs[path] != 0 || j.project.ignored([]string{path})[path])
}

// judgeProject makes the tasks with no sources due, if a file that no task generates has changed.
func (j *judgement) judgeProject(changes map[string]change) {
	if j.project == nil {
		return
	}
	changed, appeared := j.project.judge(changes, j.causes, j.serviceStarted)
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
