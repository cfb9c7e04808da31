package fresh

import (
	"os"
	"slices"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// globs are the patterns of a task.
type globs struct {
	sources, generates []glob
	// untouched says that the sources are known to be as they were.
	untouched bool
}

func (c *Checker) globsOf(t *plan.Task) (g globs, err error) {
	if len(t.Sources)+len(t.Generates) == 0 {
		return g, nil
	}
	if g.sources, err = c.tree.parse(t.Dir, t.Sources); err != nil {
		return g, err
	}
	g.generates, err = c.tree.parseGenerates(t)
	return g, err
}

// observe returns a task's inputs as they are now. known may spare reading files. What cannot be read is a flaw.
func (c *Checker) observe(job *scheduler.Job, g globs, known *state) (now state) {
	var err error
	if now.parts, err = c.partsOf(job); err == nil && len(g.sources) > 0 {
		if err = c.observeSources(g, known, &now); err == nil {
			now.produced, err = c.produced(job, g, now.sources, known.produced)
		}
	}
	switch {
	case err != nil:
		now.flaw, now.doubt = err.Error(), true
	case len(g.sources) > 0 && len(now.sources) == 0:
		now.flaw = "no file matches sources"
	}
	c.guesses.overlay(c.tree, job, g, &now, known)
	return now
}

// linksPart stands for the paths that the links among the sources hold, which a task may copy or pack.
const linksPart = "a link among its sources"

func (s *state) links() []part {
	return slices.DeleteFunc(slices.Clone(s.parts), func(p part) bool { return p.name != linksPart })
}

func (c *Checker) observeSources(g globs, known, now *state) error {
	if g.untouched {
		now.sources, now.parts = known.sources, append(now.parts, known.links()...)
		return nil
	}
	found, err := c.tree.expandAll(g.sources)
	if err != nil {
		return err
	}
	var sum record.Hash
	for _, one := range found {
		if full := c.tree.path(one.name); one.isLink && !selects(g.generates, full) {
			target, _ := os.Readlink(full) // one that has just gone holds none
			sum += record.Of(c.relative(full), c.portable(target))
		}
	}
	if sum != 0 {
		now.parts = append(now.parts, part{linksPart, definitionPart, sum})
	}
	now.sources, err = c.tree.examine(found, known.sources)
	return err
}

// produced returns what a task's dependencies have generated, less its own sources and outputs.
func (c *Checker) produced(job *scheduler.Job, g globs, sources, known []file) (files []file, _ error) {
	for _, t := range job.Producers {
		generated, err := c.generatedBy(t, known)
		if err != nil {
			return nil, err
		}
		files = slices.Grow(files, len(generated))
		for _, f := range generated {
			if _, isSource := findFile(sources, f.name); !isSource && !selects(g.generates, c.tree.path(f.name)) {
				files = append(files, f)
			}
		}
	}
	return sortFiles(files), nil
}

func (c *Checker) generatedBy(t *plan.Task, known []file) ([]file, error) {
	seen := c.quiet.recall(t.ID)
	if seen.whole {
		return seen.files, nil
	}
	list, err := c.tree.parseGenerates(t)
	if err != nil {
		return nil, err
	}
	found, err := c.tree.expandAll(list)
	if err != nil {
		return nil, err
	}
	unseen := func(one candidate) bool { _, ok := findFile(seen.files, one.name); return !ok }
	if len(found) != len(seen.files) || slices.ContainsFunc(found, unseen) {
		if seen.files, err = c.tree.examine(found, known); err != nil {
			return nil, err
		}
	}
	c.quiet.remember(t.ID, sighting{seen.files, true})
	return seen.files, nil
}

// outputs returns the generated files, and the globs that match none.
func (c *Checker) outputs(g globs) (all []file, unmatched []string, err error) {
	for i, one := range g.generates {
		if one.excludes {
			continue
		}
		matched, err := c.tree.expand(nil, g.generates, i)
		if err != nil {
			return nil, nil, err
		}
		found, err := c.tree.examine(matched, nil)
		if err != nil {
			return nil, nil, err
		}
		if len(found) == 0 {
			unmatched = append(unmatched, one.text)
		}
		all = append(all, found...)
	}
	return sortFiles(all), unmatched, nil
}

// namesExactly reports whether globs are just the names of these files, and so can match no other.
func (c *Checker) namesExactly(list []glob, files []file) bool {
	return !slices.ContainsFunc(list, func(g glob) bool {
		if !g.isName() {
			return true
		}
		_, isFile := findFile(files, c.tree.name(g.patterns[0].root))
		return !isFile
	})
}
