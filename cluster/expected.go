package cluster

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// This file works out which files a run means each task to read: the submitter's sources, and what earlier tasks generated.

// sourceFile is one of the submitter's. Its name is armoured.
type sourceFile struct {
	Name    string      `json:"n"`
	Content record.Hash `json:"c"`
}

// hashSources reads the sources of every task that the run may come to do, and returns them sorted by name.
func hashSources(p *plan.Plan, core *scheduler.Core, opts *engine.Options) (files []sourceFile, _ error) {
	dir, err := filepath.Abs(cmp.Or(p.Dir, opts.Dir))
	if err != nil {
		return nil, err
	}
	checker := fresh.New(fresh.Config{Dir: dir, Store: journal.Store{Dir: opts.StateFolder(dir)}, ReadOnly: true})
	manifest, given, seen := fresh.Manifest{}, opts.ParamsFor(p), map[string]bool{}
	visit := func(t *plan.Task) {
		if len(t.Sources) == 0 || err != nil {
			return
		}
		filled := fields.FillKnown(p, t, given, func(string) (string, bool) { return "", false })
		key := fmt.Sprintf("%q %q", filled.Dir, filled.Sources)
		if seen[key] {
			return
		}
		seen[key] = true
		if unreadable := checker.AddSources(manifest, filled); unreadable != nil {
			err = usage("cannot read the sources of task %q, to compare the workers' with: %w", t.ID, unreadable)
		}
	}
	for t := range core.Pending {
		t.Walk(visit)
	}
	for _, name := range maputil.SortedKeys(manifest) {
		files = append(files, sourceFile{armour(name), manifest[name]})
	}
	return files, err
}

// generator is a task that has made files in this run. prefixes are as from fresh.Prefixes.
type generator struct {
	fresh.Generated
	prefixes []string
}

// trackFiles notes the files that a job has made, or has found up to date.
func (l *ledger) trackFiles(job *openJob, r *result) {
	l.trackRewrites(r)
	t, out := job.Task, &r.Outcome
	if len(t.Generates) == 0 || job.Kind != scheduler.JobAttempt && !out.Cached {
		return
	}
	l.generators = slices.DeleteFunc(l.generators, func(g generator) bool { return g.Task.ID == t.ID })
	if r.Error == "" && out.Record != nil {
		made := fresh.Generated{
			Task:   fields.RewriteTask(&plan.Task{ID: t.ID, Dir: t.Dir, Generates: t.Generates}, armour),
			Record: &record.Success{Execution: out.Record.Execution, Files: out.Record.Files},
			Cached: job.Cache != nil,
		}
		l.generators = append(l.generators, generator{made, fresh.Prefixes(t.Dir, t.Generates)})
	}
}

// expected returns what the worker of a job must have, or nil if there is nothing to compare.
func (l *ledger) expected(job *openJob) *fresh.Expected {
	t := job.Task
	works := job.Kind == scheduler.JobProbe || job.Kind == scheduler.JobAttempt
	if !l.Config.Remote || !works || len(t.Sources)+len(job.Producers) == 0 {
		return nil
	}
	want, prefixes := &fresh.Expected{AllowMissing: job.allowMissing}, fresh.Prefixes(t.Dir, t.Sources)
	if len(t.Sources) > 0 && !t.From().Model { // the submitter never saw a model's task
		want.Sources = fresh.Manifest{}
		for _, prefix := range prefixes {
			for _, f := range l.sourcesFrom(strings.TrimSuffix(prefix, "/")) {
				want.Sources[f.Name] = f.Content
			}
		}
	}
	direct := map[string]bool{}
	for _, producer := range job.Producers {
		direct[producer.ID] = true
	}
	for _, g := range l.generators {
		g.Dependency = direct[g.Task.ID]
		if g.Dependency || slices.ContainsFunc(g.prefixes, func(prefix string) bool { return nests(prefixes, prefix) }) {
			want.Generated = append(want.Generated, g.Generated)
		}
	}
	return want
}

// sourcesFrom returns the submitter's files whose names start with prefix.
func (l *ledger) sourcesFrom(prefix string) []sourceFile {
	start := sort.Search(len(l.Sources), func(i int) bool { return unarmour(l.Sources[i].Name) >= prefix })
	files := l.Sources[start:]
	return files[:sort.Search(len(files), func(i int) bool { return !strings.HasPrefix(unarmour(files[i].Name), prefix) })]
}

// nests reports whether a path lies inside one of prefixes, or holds one.
func nests(prefixes []string, path string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		return strings.HasPrefix(path, prefix) || strings.HasPrefix(prefix, path)
	})
}

func unarmourExpected(want *fresh.Expected) fresh.Expected {
	out := fresh.Expected{Generated: slices.Clone(want.Generated), AllowMissing: want.AllowMissing}
	if want.Sources != nil {
		out.Sources = fresh.Manifest{}
	}
	for name, content := range want.Sources {
		out.Sources[unarmour(name)] = content
	}
	for i := range out.Generated {
		out.Generated[i].Task = fields.RewriteTask(out.Generated[i].Task, unarmour)
	}
	return out
}
