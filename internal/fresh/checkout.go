package fresh

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Manifest holds the content of a checkout's source files, by their path from the plan's folder.
type Manifest map[string]record.Hash

// Expected is what a run means the files of a task to be, for a machine that has a checkout of its own.
type Expected struct {
	// Sources holds at least the task's, as they were when the run was submitted. With nil, they are not compared.
	Sources Manifest `json:"sources,omitzero"`
	// Generated are the tasks of the run that have made files which the task may read.
	Generated []Generated `json:"generated,omitempty"`
	// AllowMissing accepts a checkout that has none of a dependency's files, since what is not there cannot be stale.
	AllowMissing bool `json:"allow_missing,omitzero"`
	// Fetch, if set, gets the files of a task that made them on another machine.
	Fetch func(Generated) error `json:"-"`
}

// Generated is a task that has succeeded, with the record of what it made.
type Generated struct {
	// Task needs only its ID, Dir and Generates.
	Task   *plan.Task      `json:"task"`
	Record *record.Success `json:"record"`
	// Dependency says that the task which is being checked depends on it.
	Dependency bool `json:"dependency,omitzero"`
	// Cached says that its files are meant to reach other machines, so that no dependent may go without them.
	Cached bool `json:"cached,omitzero"`
	// Rewritten says that a later task has changed its files, so that those in the shared cache are out of date.
	Rewritten bool `json:"rewritten,omitzero"`
}

// Activity is what a run has done in this checkout.
type Activity interface {
	// Busy reports whether one of its tasks was running here at some moment from start to end.
	Busy(start, end time.Time) bool
	// Made returns when a task succeeded here, if it did.
	Made(task string) (at time.Time, here bool)
}

// AddSources adds a task's source files to m. A glob that still holds a reference stands for the whole folder before it.
func (c *Checker) AddSources(m Manifest, t *plan.Task) error {
	var exact []string
	var list []glob
	for _, text := range relativeGlobs(t.Dir, t.Sources) {
		if !refs.Has(text) && !refs.Has(t.Dir) {
			exact = append(exact, text)
		} else if !strings.HasPrefix(text, "!") {
			list = append(list, glob{patterns: []pattern{{root: resolve(c.tree.dir, rootOf(t.Dir, text))}}})
		}
	}
	parsed, err := c.tree.parse(t.Dir, exact)
	if err != nil {
		return err
	}
	files, err := c.tree.files(append(parsed, list...), nil)
	for _, f := range files {
		m[c.relative(f.name)] = f.content()
	}
	return err
}

// relativeGlobs leaves out those that name a place on the machine, which is no part of a checkout.
func relativeGlobs(dir string, texts []string) []string {
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return filepath.IsAbs(dir) || filepath.IsAbs(text) })
}

func (c *Checker) relative(name string) string {
	if rel, inside := paths.Below(c.tree.dir, name); inside && rel != "" {
		return rel
	}
	if rel, err := filepath.Rel(c.tree.dir, name); err == nil {
		return filepath.ToSlash(rel)
	}
	return name
}

func rootOf(dir, text string) string {
	base, _ := doublestar.SplitPattern(path.Join(filepath.ToSlash(dir), text) + "/.")
	return base
}

// Prefixes returns texts, one of which begins "PATH/" for every path that globs can match. It reads no file.
func Prefixes(dir string, globs []string) (prefixes []string) {
	for _, text := range globs {
		switch root := rootOf(dir, text); {
		case strings.HasPrefix(text, "!"):
		case root == "." || strings.HasPrefix(root, ".."):
			return []string{""}
		default:
			prefixes = append(prefixes, root+"/")
		}
	}
	return prefixes
}

// Mismatch says how this checkout differs from what a run means a task to read, or "".
// A file that changed while a task of the run was running here is the run's own doing.
func (c *Checker) Mismatch(t *plan.Task, want Expected, run Activity) string {
	g, err := c.globsOf(&plan.Task{Dir: t.Dir, Sources: relativeGlobs(t.Dir, t.Sources), Generates: t.Generates})
	if err != nil {
		return "" // the task itself fails on a bad glob
	}
	var differing []change
	if want.Sources != nil {
		if differing, err = c.differences(g.sources, want.Sources); err != nil {
			return err.Error()
		}
	}
	for _, made := range want.Generated {
		theirs, _ := c.globsOf(made.Task) // it has succeeded with them
		count := len(differing)
		differing = slices.DeleteFunc(differing, func(d change) bool { return selects(theirs.generates, c.tree.path(d.name)) })
		reads := len(differing) < count || overlap(g.sources, theirs.generates)
		if !reads && !made.Dependency {
			continue
		}
		if why := c.notAsMade(made, theirs, want, run); why != "" {
			return why
		}
	}
	inPlace := slices.ContainsFunc(t.Generates, func(text string) bool { return slices.Contains(t.Sources, text) })
	for _, d := range differing {
		switch oneSided := d.last.name != d.now.name; {
		case oneSided && !inPlace && selects(g.generates, c.tree.path(d.name)): // its own result, from an earlier run
		case d.now.name == "":
			return d.name + " is missing"
		case c.explained(d.name, false, time.Time{}, run):
		case oneSided:
			return d.name + " is not among the submitter's files"
		default:
			return d.name + " differs from the submitter's"
		}
	}
	return ""
}

// differences compares the files that globs select with those of a manifest.
func (c *Checker) differences(list []glob, m Manifest) ([]change, error) {
	now, err := c.tree.files(list, nil)
	for i := range now {
		now[i].hash.Hi = 0 // a manifest has only the other half
	}
	var then []file
	for name, content := range m {
		if full := resolve(c.tree.dir, name); selects(list, full) {
			f := file{name: c.tree.name(full)}
			f.hash.Lo = uint64(content)
			then = append(then, f)
		}
	}
	return slices.Collect(changes(sortFiles(then), now)), err
}

// overlap reports whether sources name what generates does, going by the globs alone.
func overlap(sources, generates []glob) bool {
	for _, g := range generates {
		for _, p := range g.patterns {
			inside := func(source glob) bool {
				return !source.excludes && slices.ContainsFunc(source.patterns, func(s pattern) bool { return p.matches(s.root) })
			}
			if !g.excludes && (selects(sources, path.Join(p.root, p.rest)) || slices.ContainsFunc(sources, inside)) {
				return true
			}
		}
	}
	return false
}

// notAsMade says why the files of another task are not the ones that it made, or "".
func (c *Checker) notAsMade(made Generated, g globs, want Expected, run Activity) string {
	files, _, err := c.outputs(g)
	if err != nil {
		return err.Error()
	}
	asMade := made.matches(files)
	if asMade && !made.Rewritten || len(files) == 0 && want.AllowMissing && !made.Cached {
		return ""
	}
	at, here := run.Made(made.Task.ID)
	if !here || asMade {
		what := "are not the ones that it made on another worker"
		if len(files) == 0 {
			what = "were made on another worker, and are missing"
		} else if asMade {
			what = "are out of date"
		}
		if want.Fetch != nil {
			if err = c.obtain(made, g, want.Fetch); err == nil {
				return ""
			}
			what += " (" + err.Error() + ")"
		}
		return "the files of " + made.Task.ID + " (" + strings.Join(made.Task.Generates, ", ") + ") " + what
	}
	for _, f := range files {
		if !c.explained(f.name, true, at, run) {
			return f.name + " has changed since " + made.Task.ID + " made it"
		}
	}
	if !run.Busy(at.Add(time.Nanosecond), time.Now()) { // a file that was removed has no time to go by
		return "some of the files of " + made.Task.ID + " have been removed since it made them"
	}
	return ""
}

// explained reports whether a file last changed no later than before, or else while a task of the run was running.
func (c *Checker) explained(name string, keepsLink bool, before time.Time, run Activity) bool {
	changed, err := lastChange(c.tree.path(name), keepsLink)
	return err == nil && (!changed.After(before) || run.Busy(changed, changed.Add(clockLag)))
}
