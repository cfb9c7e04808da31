package fresh

import (
	"cmp"
	"slices"
	"strings"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/scheduler"
)

// comparison holds a task's last success against how things are now. It is the one validity check.
type comparison struct {
	*Checker
	job *scheduler.Job
	// resuming says that the success is of the same run.
	resuming  bool
	last, now state
	// assumed names a task whose result a dry run had to guess, for this comparison.
	assumed string
}

// compare returns why a success no longer holds, or "". It leaves the present state in now.
func (v *comparison) compare(g globs) (reason string) {
	v.now = v.observe(v.job, g, &v.last)
	var err error
	if v.now.outputs, err = v.tree.examine(asGenerated(v.last.outputs), v.last.outputs); err != nil {
		return err.Error()
	}
	if v.guessing() {
		v.guess()
	}
	for _, why := range [...]func() string{
		func() string { return v.partChange(definitionPart, guardPart, secretPart) },
		func() string { return v.flaw(&v.last) },
		func() string { return v.flaw(&v.now) },
		func() string { return v.fileChange(v.last.outputs, v.now.outputs, "is missing") },
		func() string { return v.fileChange(v.last.sources, v.now.sources, "was removed") },
		func() string { return v.fileChange(v.last.produced, v.now.produced, "was removed") },
		func() string { return v.partChange(programPart) },
		func() string { return v.partChange(dependencyPart) },
	} {
		if reason = why(); reason != "" && v.last.older {
			return "its record is from an older dagrun" // which kept other inputs, so that a difference need not be a change
		} else if reason != "" {
			return reason
		}
	}
	return ""
}

func (v *comparison) flaw(s *state) string {
	if v.resuming && !s.doubt {
		return ""
	}
	return s.flaw
}

func (v *comparison) fileChange(last, now []file, gone string) string {
	for change := range changes(last, now) {
		_, isSource := findFile(v.last.sources, change.name)
		_, isOutput := findFile(v.last.outputs, change.name)
		if !v.resuming || !v.rewrites.excuse(v.job.Task.ID, change.name, change.now.content(), isSource && !isOutput) {
			return change.describe(gone)
		}
	}
	return ""
}

// partChange names a part of one of these kinds that was changed, added or removed, or returns "".
func (v *comparison) partChange(kinds ...partKind) string {
	last, now := v.last.parts, v.now.parts
	if slices.Equal(last, now) {
		return ""
	}
	ignored := guardPart
	if v.resuming {
		ignored = secretPart
	}
	for _, pair := range [...][2][]part{{now, last}, {last, now}} {
		others := make(map[part]bool, len(pair[1]))
		for _, p := range pair[1] {
			others[p] = true
		}
		for _, p := range pair[0] {
			if others[p] || p.kind == ignored || !slices.Contains(kinds, p.kind) || v.resuming && v.isRewritten(p) {
				continue
			}
			return v.describe(p)
		}
	}
	return ""
}

func (v *comparison) isRewritten(p part) bool {
	if p.kind != programPart && p.kind != guardPart {
		return false
	}
	f, _ := v.tree.look(candidate{name: p.name}, file{})
	return !strings.HasPrefix(p.name, "the ") && v.rewrites.excuse(v.job.Task.ID, p.name, f.content(), true)
}

func (v *comparison) describe(p part) string {
	if p.kind != dependencyPart {
		return p.name + " changed"
	}
	if i := slices.IndexFunc(v.job.Upstream, func(dep record.Upstream) bool { return dep.Task == p.name }); i >= 0 && v.job.Upstream[i].Why != "" {
		return v.job.Upstream[i].Why
	}
	return "its dependency " + p.name + " changed"
}

func (v *comparison) guessing() bool { return v.job.Unfilled || v.guesses.any() }

// guess takes what cannot be known yet to be as it was: values that are not filled in, and files that a task is about to make.
func (v *comparison) guess() {
	for _, dep := range v.job.Upstream {
		v.assumed = cmp.Or(v.assumed, dep.Assumed)
	}
	isUnknown := func(p part) bool {
		if p.kind == programPart && v.guesses.maker(v.tree.path(p.name)) != "" {
			return true
		}
		if p.kind == dependencyPart && !v.resuming {
			return slices.ContainsFunc(v.job.Upstream, func(dep record.Upstream) bool { return dep.Task == p.name && dep.Unknown })
		}
		return slices.Contains(v.now.parts, part{name: strings.TrimPrefix(p.name, "a secret in "), kind: unknownPart})
	}
	asBefore := slices.DeleteFunc(slices.Clone(v.last.parts), func(p part) bool { return !isUnknown(p) })
	v.now.parts = append(slices.DeleteFunc(slices.Clone(v.now.parts), isUnknown), asBefore...)

	last := v.last.lists()
	for i, now := range v.now.lists() {
		files := slices.Clone(*now)
		for change := range changes(*last[i], *now) {
			maker := v.guesses.maker(v.tree.path(change.name))
			if maker == "" {
				continue
			}
			v.assumed = cmp.Or(v.assumed, maker)
			files = slices.DeleteFunc(files, func(f file) bool { return f.name == change.name })
			if change.last.name != "" {
				files = append(files, change.last)
			}
		}
		*now = sortFiles(files)
	}
	if len(v.now.sources) > 0 && !v.now.doubt {
		v.now.flaw = ""
	}
	if t := v.job.Task; v.job.Unfilled && slices.ContainsFunc(slices.Concat(t.Sources, t.Generates, []string{t.Dir}), refs.Has) {
		v.now.sources, v.now.produced, v.now.flaw = v.last.sources, v.last.produced, ""
	}
}

// guesses are the tasks that a dry run has found would run, with what they generate.
type guesses struct {
	made      bool
	tasks     []string
	generates [][]glob
	restored  []restoredFiles
}

func (g *guesses) any() bool { return g != nil && g.made }

// maker returns the task that would make a file, or "".
func (g *guesses) maker(full string) string {
	if g == nil {
		return ""
	}
	for i, list := range slices.Backward(g.generates) {
		if selects(list, full) {
			return g.tasks[i]
		}
	}
	return ""
}
