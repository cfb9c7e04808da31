package fresh

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/internal/worktree"
	"example.com/dagrun/plan"
)

// territory is the part of a checkout that a cached task's "generates" claims, and that a restore may therefore change.
type territory struct {
	*Checker
	globs globs
	// dir is where the task runs.
	dir string
	// inputs are the task's, and rivals the globs of other tasks, by their ids.
	inputs *state
	rivals map[string][]glob
	// own returns the names of the files that the task is known to have written in this checkout.
	own func() map[string]bool
	// exclusive reports whether the task's last result here accounted for every file.
	exclusive func() bool
	// strangers are the files that clear has deleted, and that were not among own.
	strangers []string
}

// newTerritory returns a territory with no rivals. last is the task's record, if any.
func (c *Checker) newTerritory(task *plan.Task, g globs, inputs, last *state) *territory {
	return &territory{
		Checker: c, globs: g, dir: c.dirOf(task), inputs: inputs, rivals: map[string][]glob{},
		own:       sync.OnceValue(func() map[string]bool { return c.ownNames(task, last) }),
		exclusive: sync.OnceValue(func() bool { result := c.resultOf(last); return result != nil && len(result.Found) == 0 }),
	}
}

// survey is what stands in a territory, by full path.
type survey map[string]status

func (t *territory) survey() (survey, error) {
	found := survey{}
	for _, g := range t.globs.generates {
		for _, p := range g.patterns {
			if g.excludes {
				break
			}
			if err := t.visit(found, p, p.root, p.rest == "" && !strings.HasSuffix(g.text, "/")); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

func (t *territory) visit(found survey, p pattern, full string, keepsLink bool) error {
	s, err := stat(full, keepsLink)
	switch {
	case absent(err):
		return nil
	case err != nil:
		return t.tree.readError(full, err)
	case !s.folder && (!p.matches(full) || !selects(t.globs.generates, full)):
		return nil
	case !s.folder:
		found[full] = s
		return t.admit(full, s.regular || s.link)
	case full != p.root && !p.reaches(full):
		return nil
	case t.holds(full):
		found[full] = s
	case t.isForbidden(full), p.covers(full) && t.excludes(full):
		return nil
	}
	entries, err := os.ReadDir(full)
	if err != nil && !absent(err) {
		return t.tree.readError(full, err)
	}
	for _, entry := range entries {
		if child := path.Join(full, entry.Name()); entry.IsDir() || p.matches(child) {
			if err := t.visit(found, p, child, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// holds reports whether a folder as such is generated, as it is when a glob takes everything in it.
func (t *territory) holds(folder string) bool {
	for _, g := range slices.Backward(t.globs.generates) {
		if g.any(pattern.covers, folder) {
			return !g.excludes
		}
	}
	return false
}

// excludes reports whether all of a folder is left out, with no later glob that could add some of it back.
func (t *territory) excludes(folder string) bool {
	for _, g := range slices.Backward(t.globs.generates) {
		if !g.excludes || g.any(pattern.covers, folder) {
			return g.excludes
		}
	}
	return false
}

func (t *territory) isForbidden(full string) bool {
	_, inState := paths.Below(t.tree.stateDir, full)
	_, inCache := paths.Below(t.CacheDir, full)
	return inState || inCache && t.CacheDir != "" || strings.Contains("/"+t.relative(full)+"/", "/.git/")
}

// admit says why a task that generates this file cannot be cached, if it cannot. storable is false for a socket or the like.
func (t *territory) admit(full string, storable bool) error {
	name := t.tree.name(full)
	switch {
	case !storable || t.isForbidden(full):
		return fmt.Errorf("its generates match %s, which a cache cannot hold", name)
	case selects(t.globs.sources, full):
		return fmt.Errorf("its sources and its generates both match %s", name)
	}
	if len(t.rivals) == 0 {
		return nil
	}
	for _, id := range maputil.SortedKeys(t.rivals) {
		if selects(t.rivals[id], full) {
			return fmt.Errorf("its generates and those of %s both match %s", id, name)
		}
	}
	return nil
}

// standing is what git says of a file that is never deleted. It is zero for any other.
type standing int

const (
	trackedFile standing = iota + 1
	untrackedFile
	ignoredFile
)

// sourcesAmong returns those of the files that a person may have written, and that are therefore never deleted. Git's tracked files are.
// So is one that the task has not made, if git would show it, if any task's sources name it, or if it lies among the task's inputs and not in a folder for outputs.
// Outside git, a folder is for outputs once the task has had it to itself.
func (t *territory) sourcesAmong(files []string) map[string]standing {
	if len(files) == 0 {
		return nil
	}
	var ignored, tracked map[string]bool
	top, _ := worktree.Find(t.dir)
	if top != "" {
		ignored, tracked = t.askGit(top, files)
	}
	mixed, sources := t.mixedPatterns(), map[string]standing{}
	for _, full := range files {
		name := t.tree.name(full)
		isScript := slices.ContainsFunc(t.inputs.parts, func(p part) bool {
			return p.kind == programPart && (p.name == name || p.name == "the program "+path.Base(name))
		})
		doubtful := !ignored[full] && (top != "" || !t.exclusive()) || isScript || t.namedSources()[full] || mixed.any(pattern.matches, full) || t.leadsToOutputs(full)
		switch {
		case tracked[full]:
			sources[full] = trackedFile
		case !doubtful || t.own()[t.relative(full)]:
		case ignored[full]:
			sources[full] = ignoredFile
		default:
			sources[full] = untrackedFile
		}
	}
	return sources
}

func (c *Checker) findNamedSources() map[string]bool {
	named := map[string]bool{}
	for i := range c.Tasks {
		t := fields.Placed(&c.Tasks[i])
		list, _ := c.tree.parse(t.Dir, t.Sources) // a task with a bad glob never runs
		for _, g := range list {
			if g.isName() {
				named[g.patterns[0].root] = true
			}
		}
	}
	return named
}

// leadsToOutputs reports whether a file is a link to a folder, where a glob starts. A person makes one to have the files put elsewhere.
func (t *territory) leadsToOutputs(full string) bool {
	if !t.isNamed(full) {
		return false
	}
	s, err := stat(full, false)
	return err == nil && s.folder
}

// askGit counts a file outside the work tree as ignored, and every file that is not ignored as tracked if git cannot tell.
func (t *territory) askGit(top string, files []string) (ignored, tracked map[string]bool) {
	ignored, tracked = map[string]bool{}, map[string]bool{}
	fullOf, folders := map[string]string{}, map[string]string{}
	for _, full := range files {
		folder := path.Dir(full)
		if _, known := folders[folder]; !known {
			folders[folder] = worktree.Resolve(folder)
		}
		if name, inside := paths.Below(top, path.Join(folders[folder], path.Base(full))); inside {
			fullOf["./"+name] = full // the dot keeps a name from being read as a pathspec's magic
		} else {
			ignored[full] = true
		}
	}
	for name := range worktree.Ignored(top, maputil.SortedKeys(fullOf)) {
		ignored[fullOf[name]] = true
		delete(fullOf, name)
	}
	if len(fullOf) == 0 {
		return ignored, tracked
	}
	listed, err := worktree.Paths(top, "ls-files", "-z", "--recurse-submodules")
	for _, name := range listed {
		if full, wanted := fullOf["./"+name]; wanted {
			tracked[full] = true
		}
	}
	for _, full := range fullOf {
		tracked[full] = tracked[full] || err != nil
	}
	return ignored, tracked
}

// mixedPatterns returns the patterns that look into a folder which also holds the plan or a source of the task.
func (t *territory) mixedPatterns() (mixed glob) {
	for _, g := range t.globs.generates {
		for _, p := range g.patterns {
			inside := func(f file) bool { return p.encloses(t.tree.path(f.name)) }
			if !g.excludes && (p.encloses(t.tree.dir) || slices.ContainsFunc(t.inputs.sources, inside)) {
				mixed.patterns = append(mixed.patterns, p)
			}
		}
	}
	return mixed
}

// clear deletes these files of a survey, and then the folders that are empty and not wanted.
func (t *territory) clear(found survey, files []string, wanted func(folder string) bool) error {
	var folders []string
	for full, s := range found {
		if !s.folder {
			continue
		}
		if s.mode&0o700 != 0o700 {
			if err := os.Chmod(full, s.mode|0o700); err != nil {
				return err
			}
			s.mode |= 0o700
			found[full] = s
		}
		if !wanted(full) && !t.isShared(full) {
			folders = append(folders, full)
		}
	}
	for _, full := range files {
		if err := os.Remove(full); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(found, full)
		if !t.own()[t.relative(full)] {
			t.strangers = append(t.strangers, t.tree.name(full))
		}
	}
	slices.SortFunc(folders, func(a, b string) int { return cmp.Compare(b, a) })
	for _, full := range folders {
		if info, err := os.Lstat(full); err == nil && info.IsDir() && os.Remove(full) == nil { // one that holds something stays
			delete(found, full)
		}
	}
	return nil
}

// notices tell of the deleted files that the task is not known to have written.
func (t *territory) notices() []string {
	if len(t.strangers) == 0 {
		return nil
	}
	what := phrase.List(slices.Sorted(slices.Values(t.strangers)), 3)
	return []string{fmt.Sprintf(`deleted %s, as left by another build; to keep such a file, take it out of "generates" with "!"`, what)}
}

// isNamed reports whether a glob starts from this folder.
func (t *territory) isNamed(folder string) bool {
	return slices.ContainsFunc(t.globs.generates, func(g glob) bool {
		return !g.excludes && g.any(func(p pattern, full string) bool { return p.root == full }, folder)
	})
}

// isShared reports whether another task may be about to write in a folder.
func (t *territory) isShared(folder string) bool {
	leadsTo := func(p pattern, folder string) bool {
		_, above := paths.Below(folder, p.root)
		return above || p.encloses(folder) && p.reaches(folder)
	}
	for _, list := range t.rivals {
		if slices.ContainsFunc(list, func(g glob) bool { return !g.excludes && g.any(leadsTo, folder) }) {
			return true
		}
	}
	return false
}

// encloses reports whether a path is p's root, or below it.
func (p pattern) encloses(full string) bool {
	_, ok := paths.Below(p.root, full)
	return ok
}
