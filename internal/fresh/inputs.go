package fresh

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/paths"
	"example.com/dagrun/plan"
)

// Inputs says which files can make a task invalid, whether they exist or not. Check decides whether one has.
// Its methods take and give absolute paths that are free of symbolic links, as git and the kernel report them.
type Inputs struct {
	tree  *tree
	globs globs
	// Files are the scripts, programs and recipes that its commands name, and its dotenv files. A link stands beside what it leads to.
	Files []string
	// Dotenv are the dotenv files among them.
	Dotenv []string
	// links are those that Walk has followed. outputLinks lead to the roots of "generates".
	links, outputLinks []alias
}

// alias is a file or a folder, and the path by which a glob reaches it.
type alias struct{ physical, logical string }

// InputsOf returns the inputs of a task that has been filled in. The only error is a malformed glob.
func (c *Checker) InputsOf(t *plan.Task) (*Inputs, error) {
	g, err := c.globsOf(t)
	if err != nil {
		return nil, err
	}
	in := &Inputs{tree: c.tree, globs: g}
	add := func(file string) { in.Files = fields.Union(in.Files, Names(filepath.ToSlash(file))) }
	c.EachScript(t, add)
	action := c.actionUses(t)
	for _, program := range slices.Concat(action.Programs, action.Recipes) {
		add(program.Path)
	}
	for _, file := range t.Dotenv {
		in.Dotenv = fields.Union(in.Dotenv, Names(resolve(c.tree.dir, filepath.ToSlash(fields.Unanchor(file)))))
	}
	in.Files = fields.Union(in.Files, in.Dotenv)
	for _, list := range g.generates {
		for _, p := range list.patterns {
			in.outputLinks = withAlias(in.outputLinks, alias{Physical(p.root), p.root})
		}
	}
	return in, nil
}

// Physical returns an absolute path with its links followed, as far as it exists.
func Physical(full string) string {
	resolved, err := filepath.EvalSymlinks(full)
	if err != nil && full != path.Dir(full) {
		return path.Join(Physical(path.Dir(full)), path.Base(full))
	}
	return cmp.Or(filepath.ToSlash(resolved), full)
}

// Names returns where a file is and, if it is a link, where that leads.
func Names(file string) []string {
	return slices.Compact([]string{path.Join(Physical(path.Dir(file)), path.Base(file)), Physical(file)})
}

func withAlias(aliases []alias, a alias) []alias {
	if a.physical == a.logical || slices.Contains(aliases, a) {
		return aliases
	}
	return append(aliases, a)
}

// Walk visits each file that the task's sources match, and each folder in which one could appear, before it lists that folder.
// For a glob whose root is a file or is missing, that is the folder above, which may be missing too.
// The other methods know of the links below a glob's root only after a Walk.
func (in *Inputs) Walk(visit func(physical string, isFolder bool)) {
	in.links = nil
	state := Physical(in.tree.stateDir)
	for i, g := range in.globs.sources {
		for _, p := range g.patterns {
			if !g.excludes {
				w := folderWalk{Inputs: in, filter: filter{pattern: p, later: in.globs.sources[i+1:]}, visit: visit, seen: map[string]bool{state: true}}
				visit(Physical(path.Dir(p.root)), true)
				w.follow(p.root)
			}
		}
	}
}

// folderWalk is a walk that keeps track of where its paths really lead.
type folderWalk struct {
	*Inputs
	filter
	visit func(physical string, isFolder bool)
	seen  map[string]bool
}

// follow takes in the root of a glob, or a link below it.
func (w *folderWalk) follow(logical string) {
	physical := Physical(logical)
	info, err := os.Stat(physical)
	switch isRoot := logical == w.pattern.root; {
	case err == nil && info.IsDir():
		if isRoot || w.enters(logical) {
			w.links = withAlias(w.links, alias{physical, logical})
			w.list(logical, physical)
		}
	case isRoot || w.wants(logical):
		w.links = withAlias(w.links, alias{physical, logical})
		w.visit(path.Dir(physical), true)
		if err == nil && w.wants(logical) {
			w.visit(physical, false)
		}
	}
}

func (w *folderWalk) enters(folder string) bool {
	return w.pattern.reaches(folder) && !w.excluded(pattern.covers, folder)
}

func (w *folderWalk) list(logical, physical string) {
	if w.seen[physical] {
		return
	}
	w.seen[physical] = true
	w.visit(physical, true)
	entries, _ := os.ReadDir(physical) // Check reports a folder that cannot be read
	for _, entry := range entries {
		switch name, full := entry.Name(), path.Join(logical, entry.Name()); {
		case name == ".git" && !w.pattern.spells(name):
		case entry.Type() == fs.ModeSymlink:
			w.follow(full)
		case entry.IsDir() && w.enters(full):
			w.list(full, path.Join(physical, name))
		case !entry.IsDir() && w.wants(full):
			w.visit(path.Join(physical, name), false)
		}
	}
}

// anyName reports whether test accepts a path, or one by which a link leads to it.
func anyName(aliases []alias, physical string, test func(logical string) bool) bool {
	return test(physical) || slices.ContainsFunc(aliases, func(a alias) bool {
		rest, inside := paths.Below(a.physical, physical)
		return inside && test(path.Join(a.logical, rest))
	})
}

// Reads reports whether a file is one of the task's inputs.
func (in *Inputs) Reads(file string) bool {
	return slices.Contains(in.Files, file) || in.IsSource(file)
}

// IsSource reports whether the task's sources take in a file.
func (in *Inputs) IsSource(file string) bool {
	return anyName(in.links, file, func(name string) bool { return selects(in.globs.sources, name) })
}

// ReadsBelow reports whether an input can lie below a path, as when a folder, a link or a submodule comes or goes as a whole.
func (in *Inputs) ReadsBelow(folder string) bool {
	holds := func(full string) bool { _, inside := paths.Below(folder, full); return inside }
	if slices.ContainsFunc(in.Files, holds) || slices.ContainsFunc(in.links, func(a alias) bool { return holds(a.physical) }) {
		return true
	}
	return anyName(in.links, folder, func(name string) bool {
		for i, g := range in.globs.sources {
			f := filter{later: in.globs.sources[i+1:]}
			if !g.excludes && !f.excluded(pattern.covers, name) && g.any(pattern.leadsThrough, name) {
				return true
			}
		}
		return false
	})
}

// leadsThrough reports whether p can match anything below a folder, which may be above its root.
func (p pattern) leadsThrough(folder string) bool {
	if _, holdsRoot := paths.Below(folder, p.root); holdsRoot {
		return true
	}
	_, inside := paths.Below(p.root, folder)
	return inside && p.reaches(folder)
}

// Generates reports whether a file is one of the task's outputs.
func (in *Inputs) Generates(file string) bool {
	return anyName(in.outputLinks, file, func(name string) bool { return selects(in.globs.generates, name) })
}

// GeneratesBelow reports whether an output can lie below a path.
func (in *Inputs) GeneratesBelow(folder string) bool {
	return anyName(in.outputLinks, folder, func(name string) bool {
		return slices.ContainsFunc(in.globs.generates, func(g glob) bool { return !g.excludes && g.any(pattern.leadsThrough, name) })
	})
}

// ReadsOutputOf reports whether the task's sources can take in a file that another task generates.
func (in *Inputs) ReadsOutputOf(other *Inputs) bool {
	return overlap(in.globs.sources, other.globs.generates) || slices.ContainsFunc(other.globs.generates, func(g glob) bool {
		return !g.excludes && slices.ContainsFunc(g.patterns, func(p pattern) bool { return p.rest == "" && in.ReadsBelow(Physical(p.root)) })
	})
}

// Follows reports whether Walk went through a link that was at this path.
func (in *Inputs) Follows(link string) bool {
	return slices.ContainsFunc(in.links, func(a alias) bool {
		return path.Base(a.logical) == path.Base(link) && Names(a.logical)[0] == link
	})
}
