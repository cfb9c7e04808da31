// Package fresh says whether a task is up to date. In any doubt, it is not.
package fresh

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"example.com/dagrun/internal/history"
	"example.com/dagrun/plan"
)

// Checker compares the tasks of one plan with their last successes. It is safe for concurrent use.
type Checker struct {
	tree    *tree
	records *records
	quiet   quiet
	preload sync.WaitGroup
}

// Subject is a task with its references filled in, and what else its result depends on.
type Subject struct {
	Task *plan.Task
	// Upstream are its dependencies. What they generate counts as its input.
	Upstream []*plan.Task
	// Tool is the definition of the tool that it calls.
	Tool *plan.Tool
	// NeedOutput says that a success whose output was not kept is of no use.
	NeedOutput bool
}

// Verdict says that a task is up to date and what its output was, or why it must run.
type Verdict struct {
	Fresh     bool
	Reason    string
	Output    string
	HasOutput bool
}

// New returns a Checker for the plan that scope identifies. It reads nothing until a task has sources.
func New(db *history.DB, scope, planDir, stateDir string) *Checker {
	return &Checker{tree: newTree(absolute(planDir), absolute(stateDir)), records: newRecords(db, scope)}
}

// Preload is for a run whose tasks all run in this process. It starts to read the records in the background, so that
// the first Check need not wait for them; and until Disturb, what a task generates is looked at once for all that need it.
func (c *Checker) Preload() {
	c.quiet.begin()
	c.preload.Go(func() { c.records.get("") })
}

// Disturb is called before anything runs that could change a file.
func (c *Checker) Disturb() { c.quiet.end() }

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	return filepath.ToSlash(path)
}

// Check says whether a task is up to date. The only error is a malformed glob:
// a file that cannot be read is a reason to run.
func (c *Checker) Check(s Subject) (Verdict, error) {
	if reason, never := neverFresh(s.Task); never {
		return Verdict{Reason: reason}, nil
	}
	globs, err := c.globsOf(s)
	if err != nil {
		return Verdict{}, err
	}
	stored := c.records.get(s.Task.ID)
	last, known := decodeRecord(stored)
	if !known {
		return Verdict{Reason: c.records.whyMissing(s.Task.ID)}, nil
	}
	now, reason := c.compare(s, globs, &last)
	if reason != "" {
		return Verdict{Reason: reason}, nil
	}
	if c.namesExactly(globs.generates, now.outputs) {
		c.quiet.remember(s.Task.ID, now.outputs)
	}
	if !sameStamps(&last, &now) {
		c.records.refresh(s.Task.ID, stored, now.encode())
	}
	return Verdict{Fresh: true, Output: last.output, HasOutput: last.hasOutput}, nil
}

// namesExactly reports whether globs are just the names of these files, and so can match no other.
func (c *Checker) namesExactly(list []glob, files []file) bool {
	return !slices.ContainsFunc(list, func(g glob) bool {
		if g.excludes || len(g.patterns) != 1 || g.patterns[0].rest != "" {
			return true
		}
		_, isFile := slices.BinarySearchFunc(files, file{name: c.tree.name(g.patterns[0].root)}, byName)
		return !isFile
	})
}

func neverFresh(t *plan.Task) (reason string, never bool) {
	switch {
	case len(t.Sources) == 0 && len(t.Generates) == 0:
		return "", true
	case len(t.Sources) == 0:
		return "it has no sources", true
	case t.Cleanup != "":
		return "it has a cleanup", true
	case t.Secret:
		return "its output is secret", true
	}
	return "", false
}

// compare returns last with the files as they are now, or the first thing that differs.
func (c *Checker) compare(s Subject, g globs, last *record) (now record, reason string) {
	if reason := definitionChange(last.definition, definitionOf(s)); reason != "" {
		return now, reason
	}
	if last.flaw != "" {
		return now, last.flaw
	}
	if s.NeedOutput && !last.hasOutput {
		return now, "its output was not kept"
	}
	now = *last
	var err error
	if now.inputs, err = c.inputs(g, last.inputs); err != nil {
		return now, err.Error()
	}
	if reason := fileChange(last.inputs, now.inputs, "was removed"); reason != "" {
		return now, reason
	}
	if now.outputs, err = c.tree.examine(candidates(last.outputs), last.outputs); err != nil {
		return now, err.Error()
	}
	return now, fileChange(last.outputs, now.outputs, "is missing")
}

// Pending is a task whose action has begun.
type Pending struct {
	checker *Checker
	id      string
	globs   globs
	record  record
}

// Begin is called just before a task's action. It removes the record of the last success,
// and notes the inputs as they are now. After an error the action must not start.
func (c *Checker) Begin(s Subject) (*Pending, error) {
	c.Disturb()
	if len(s.Task.Sources) == 0 {
		return &Pending{}, nil
	}
	globs, err := c.globsOf(s)
	if err != nil {
		return nil, err
	}
	last, _ := decodeRecord(c.records.get(s.Task.ID))
	if err := c.records.drop(s.Task.ID); err != nil {
		return nil, err
	}
	if _, never := neverFresh(s.Task); never {
		return &Pending{}, nil
	}
	p := &Pending{checker: c, id: s.Task.ID, globs: globs, record: record{definition: definitionOf(s)}}
	if p.record.inputs, err = c.inputs(globs, last.inputs); err != nil {
		p.record.flaw = err.Error()
	}
	return p, nil
}

// Commit records that the task succeeded. The record is saved within a second, or by Close.
// A success that cannot vouch for the next run is recorded as such, and is no error.
func (p *Pending) Commit(output string, hasOutput bool) error {
	if p.checker == nil {
		return nil
	}
	r := p.record
	if r.hasOutput = hasOutput; hasOutput {
		r.output = output
	}
	if r.flaw == "" {
		r.flaw = p.settle(&r)
	}
	p.checker.records.put(p.id, r.encode())
	return nil
}

// settle adds the generated files to r, or says why r cannot make the task up to date.
func (p *Pending) settle(r *record) (flaw string) {
	// Nobody knows which version of such a file the action read, so putting the old one back must not count.
	after, err := p.checker.inputs(p.globs, r.inputs)
	if err != nil {
		return err.Error()
	}
	if change := fileChange(r.inputs, after, "was removed"); change != "" {
		return change + " since its last run began"
	}
	r.inputs = after
	if r.outputs, err = p.checker.outputs(p.globs); err != nil {
		return err.Error()
	}
	return ""
}

// Forget removes the records of tasks, as when they are undone.
func (c *Checker) Forget(ids ...string) error { return c.records.drop(ids...) }

// Close saves the records that are waiting. It comes before the Close of the DB.
func (c *Checker) Close() {
	c.preload.Wait()
	c.records.flush()
}

// globs are all the patterns that a Subject brings.
type globs struct {
	sources, generates []glob
	upstream           []*plan.Task
}

func (c *Checker) globsOf(s Subject) (g globs, err error) {
	if g.sources, err = c.tree.parse(s.Task.Dir, s.Task.Sources); err != nil {
		return g, err
	}
	g.upstream = s.Upstream
	g.generates, err = c.tree.parse(s.Task.Dir, s.Task.Generates)
	return g, err
}

// generatedBy returns the files that a dependency's globs match now.
func (c *Checker) generatedBy(t *plan.Task, known []file) ([]file, error) {
	if generated, ok := c.quiet.recall(t.ID); ok {
		return generated, nil
	}
	list, err := c.tree.parse(t.Dir, t.Generates)
	if err != nil {
		return nil, err
	}
	generated, err := c.tree.files(list, nil, known)
	if err == nil {
		c.quiet.remember(t.ID, generated)
	}
	return generated, err
}

// inputs returns the sources and what the dependencies generate, less what the task itself generates.
func (c *Checker) inputs(g globs, known []file) ([]file, error) {
	sources, err := c.tree.files(g.sources, g.generates, known)
	if err != nil {
		return nil, err
	}
	if len(sources) == 0 {
		return nil, errors.New("no file matches sources")
	}
	if len(g.upstream) == 0 {
		return sources, nil
	}
	for _, t := range g.upstream {
		generated, err := c.generatedBy(t, known)
		if err != nil {
			return nil, err
		}
		sources = slices.Grow(sources, max(len(generated), len(g.upstream)))
		for _, f := range generated {
			if !selects(g.generates, c.tree.path(f.name)) {
				sources = append(sources, f)
			}
		}
	}
	return sortFiles(sources), nil
}

// outputs returns the generated files. Every glob must match one.
func (c *Checker) outputs(g globs) ([]file, error) {
	var all []file
	for i, one := range g.generates {
		if one.excludes {
			continue
		}
		matched, err := c.tree.expand(nil, g.generates, i, nil)
		if err != nil {
			return nil, err
		}
		found, err := c.tree.examine(matched, nil)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, errors.New(one.text + " was missing after its last run")
		}
		all = append(all, found...)
	}
	return sortFiles(all), nil
}
