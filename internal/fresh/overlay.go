package fresh

import (
	"path"
	"slices"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// A dry run restores nothing, so the tasks behind a restore must be shown the files that it would put in place.

// AssumeRestored stands in for Restore in a dry run. proviso is empty unless the key rests on a guess.
func (c *Checker) AssumeRestored(hit *Hit) (success *record.Success, proviso string) {
	hit.inputs.outputs = c.filesOf(hit.Result)
	c.guesses.restored = append(c.guesses.restored, restoredFiles{hit.job.Task.ID, hit.unpacking.globs.generates, hit.inputs.outputs})
	success = hit.record(c)
	for _, dep := range hit.job.Upstream {
		if dep.Assumed != "" && len(c.guesses.generates) > 0 { // a task that generates nothing counts by its inputs, which are known
			success.Assumed, proviso = true, ", unless "+dep.Assumed+" changes its result"
		}
	}
	return success, proviso
}

// filesOf returns a stored result's files as a record has them.
func (c *Checker) filesOf(result *cache.Result) (files []file) {
	for _, f := range slices.Concat(result.Files, result.Found) {
		if !f.Mode.IsDir() {
			files = append(files, file{name: c.tree.name(path.Join(c.tree.dir, f.Name)), hash: hashOf(&f)})
		}
	}
	return sortFiles(files)
}

// restoredFiles are those that a dry run has found a task would get from the cache.
type restoredFiles struct {
	task      string
	generates []glob
	files     []file
}

// overlay makes a task's inputs what they would be after the restores that a dry run has found.
func (g *guesses) overlay(t *tree, job *scheduler.Job, own globs, now, last *state) {
	if g == nil || len(g.restored) == 0 || len(own.sources) == 0 {
		return
	}
	for _, r := range g.restored {
		replaced := func(f file) bool { return selects(r.generates, t.path(f.name)) }
		now.sources = slices.DeleteFunc(slices.Clone(now.sources), replaced)
		now.produced = slices.DeleteFunc(slices.Clone(now.produced), replaced)
		now.parts = slices.DeleteFunc(now.parts, func(p part) bool { return p.kind == programPart && replaced(file{name: p.name}) })
		for _, p := range last.parts {
			if f, comesBack := findFile(r.files, p.name); comesBack && p.kind == programPart {
				now.parts = append(now.parts, part{p.name, programPart, f.content()})
			}
		}
		isProducer := slices.ContainsFunc(job.Producers, func(p *plan.Task) bool { return p.ID == r.task })
		for _, f := range r.files {
			if full := t.path(f.name); selects(own.sources, full) {
				now.sources = append(now.sources, f)
			} else if isProducer && !selects(own.generates, full) {
				now.produced = append(now.produced, f)
			}
		}
	}
	now.sources, now.produced = sortFiles(now.sources), sortFiles(now.produced)
	if len(now.sources) > 0 && !now.doubt {
		now.flaw = ""
	}
}
