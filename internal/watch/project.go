package watch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/worktree"
)

// project is the inputs of a task that has no sources, and so may read anything: the files in the plan's folder that git does not ignore.
type project struct {
	root, state string
	inGit       bool
	// files has the content of each, if it has been read. outputs are those that appeared during a run.
	files   map[string]uint64
	outputs map[string]writer
}

// writer is who is taken to write a file that appeared during a run.
type writer uint8

const (
	byTask    writer = iota + 1 // a change between runs shows it to be a person's after all
	byService                   // as a log is, which changes at any time
)

// followProject starts to follow the project's files, or looks for them again, if any task needs that.
func (w *watcher) followProject() {
	needed := false
	for _, f := range w.followers {
		needed = needed || f.sourceless
	}
	if !needed {
		w.project = nil
		return
	}
	if w.project == nil {
		top, _ := worktree.Find(w.root)
		// Where git ignores the whole folder, it says nothing of the files in it.
		inGit := top != "" && !worktree.Ignored(top, []string{w.root})[w.root]
		w.project = &project{root: w.root, state: w.folders.state, inGit: inGit, files: map[string]uint64{}, outputs: map[string]writer{}}
	}
	for _, file := range w.project.rescan(w.root, w.watchFolder) {
		if _, known := w.project.files[file]; !known && w.project.outputs[file] == 0 {
			w.project.files[file] = 0
		}
	}
}

// rescan watches a folder and those below it. It returns the files that are there, and those that were.
func (p *project) rescan(folder string, watch func(folder string)) (files []string) {
	for file := range p.files {
		if paths.Within(folder, file) {
			files = append(files, file)
		}
	}
	if info, err := os.Lstat(folder); err != nil || !info.IsDir() || p.ignored([]string{folder})[folder] {
		return files
	}
	for level := []string{folder}; len(level) > 0; { // level by level, so as to ask git seldom
		var listed []string
		isFolder := map[string]bool{}
		for _, parent := range level {
			watch(parent)
			entries, _ := os.ReadDir(parent) // no task can read it either
			for _, entry := range entries {
				path := filepath.Join(parent, entry.Name())
				listed, isFolder[path] = append(listed, path), entry.IsDir()
			}
		}
		ignored := p.ignored(listed)
		level = nil
		for _, path := range listed {
			if isFolder[path] && !ignored[path] {
				level = append(level, path)
			} else if !ignored[path] {
				files = append(files, path)
			}
		}
	}
	return files
}

// ignored returns those of some paths that are no part of the project. Without git, those are hidden files and fetched packages.
func (p *project) ignored(names []string) map[string]bool {
	ignored, byRepository, tops := map[string]bool{}, map[string][]string{}, map[string]string{}
	isLitter := func(name string) bool {
		return name == ".git" || !p.inGit && (strings.HasPrefix(name, ".") || name == "node_modules" || name == "__pycache__")
	}
	for _, path := range names {
		switch parent := filepath.Dir(path); {
		case path == p.root:
		case !paths.Within(p.root, path), paths.Within(p.state, path), slices.ContainsFunc(strings.Split(path[len(p.root):], "/"), isLitter):
			ignored[path] = true
		case p.inGit:
			if tops[parent] == "" { // a submodule has its own rules
				tops[parent], _ = worktree.Find(parent)
			}
			byRepository[tops[parent]] = append(byRepository[tops[parent]], path)
		}
	}
	for top, names := range byRepository {
		for path := range worktree.Ignored(top, names) {
			ignored[path] = true
		}
	}
	return ignored
}

// judge returns the files of the project among some changes, and the new outputs.
// certain are files that are known to be inputs, and serviceStarted says that the run started one.
func (p *project) judge(changes map[string]change, certain map[string]bool, serviceStarted bool) (changed, appeared map[string]bool) {
	changed, appeared = map[string]bool{}, map[string]bool{}
	var unknown []string
	for path, c := range changes {
		was, known := p.files[path]
		info, err := os.Lstat(path)
		switch exists := err == nil && !info.IsDir(); {
		case !exists:
			delete(p.files, path)
			delete(p.outputs, path)
			changed[path] = known
		case known:
			p.files[path] = contentOf(path)
			changed[path] = c.idle || was == 0 || was != p.files[path]
		case p.outputs[path] == 0, c.idle && p.outputs[path] == byTask:
			unknown = append(unknown, path)
		}
		if !changed[path] {
			delete(changed, path)
		}
	}
	ignored := p.ignored(unknown)
	tracked := p.tracked(slices.ContainsFunc(unknown, func(path string) bool { return !ignored[path] && !changes[path].idle }))
	for _, path := range unknown {
		switch {
		case ignored[path]:
		case changes[path].idle || certain[path] || tracked[path]:
			delete(p.outputs, path)
			p.files[path], changed[path] = contentOf(path), true
		case serviceStarted:
			p.outputs[path], appeared[path] = byService, true
		default:
			p.outputs[path], appeared[path] = byTask, true
		}
	}
	return changed, appeared
}

// tracked returns the files that git tracks, if they are needed: a checkout during a run makes such files appear.
func (p *project) tracked(needed bool) map[string]bool {
	tracked := map[string]bool{}
	if needed && p.inGit {
		names, _ := worktree.Paths(p.root, "ls-files", "-z", "--recurse-submodules") // without them, a new file counts as output
		for _, name := range names {
			tracked[filepath.Join(p.root, name)] = true
		}
	}
	return tracked
}
