// Package affected finds the tasks whose sources, definitions or dependencies differ from a git revision. In any doubt, a task counts.
package affected

import (
	"cmp"
	"path/filepath"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Config is a valid plan, and what to compare it with.
type Config struct {
	Report   *validate.Report
	Revision string
	// Dir is the plan's folder and StateDir its state folder. Both are absolute.
	Dir, StateDir string
	Params        map[string]string
	Environ       []string
	// Validate treats the plan as it was at the revision as Report's has been treated. Toolbox is a file that this adds to it.
	Validate func(*plan.Plan) *validate.Report
	Toolbox  string
}

// Find returns why each affected task is, by id. A task that only stands for others is left out, unless all of those count.
func Find(cfg Config) (map[string]string, error) {
	changes, err := changesSince(cfg.Dir, cfg.Revision)
	if err != nil {
		return nil, err
	}
	count := len(cfg.Report.Plan.Tasks)
	f := &finder{Config: cfg, changes: changes, verdicts: make([]verdict, count), followsChange: make([]bool, count)}
	f.earlier, f.doubt = f.earlierPlan()
	tools := fields.ToolsWithParams(cfg.Report.Plan.Tools, f.paramsOf(cfg.Report.Plan))
	for name, tool := range tools {
		if tool.Dir != "" {
			tool.Dir = f.path(tool.Dir)
			tools[name] = tool
		}
	}
	// From the top of the work tree, so that the scripts which a script names are found above the plan's folder too.
	f.checker = fresh.New(fresh.Config{Dir: changes.top, Store: journal.Store{Dir: cfg.StateDir}, Environ: cfg.Environ, Tools: tools, ReadOnly: true})

	reasons := map[string]string{}
	for _, i := range cfg.Report.Graph.Order() {
		f.followsChange[i] = slices.ContainsFunc(cfg.Report.Graph.Deps(i), func(dep int32) bool {
			return f.followsChange[dep] || f.verdicts[dep].reason != ""
		})
		f.verdicts[i] = f.judge(i)
		if t := &cfg.Report.Plan.Tasks[i]; f.verdicts[i].reason != "" && !flatten.OnlyNames(t) && !isPassage(t) {
			reasons[t.ID] = f.verdicts[i].reason
		}
	}
	f.addNewlyNamed(reasons)
	return reasons, nil
}

type finder struct {
	Config
	changes *changes
	checker *fresh.Checker
	// earlier is the plan at the revision. If it is nil, doubt says why.
	earlier  *validate.Report
	doubt    string
	verdicts []verdict
	// followsChange says which tasks wait for an affected one, in any way and however far behind.
	followsChange []bool
}

// verdict is why a task counts, if it does.
type verdict struct {
	reason string
	// contained says that nothing of it is known to differ, and that it leaves nothing behind: only its output can affect others.
	contained bool
	// origin is the task with an action that the reason goes back to.
	origin string
}

func isPassage(t *plan.Task) bool { return flatten.IsGate(t) || flatten.IsEntry(t) }

func runsAnything(t *plan.Task) bool {
	return t.HasAction() || t.When != "" || t.Check != nil || t.Cleanup != "" || t.Undo != ""
}

// judge needs the verdicts on a task's dependencies.
func (f *finder) judge(i int32) verdict {
	t := &f.Report.Plan.Tasks[i]
	if f.doubt != "" {
		return verdict{reason: f.doubt, origin: t.ID}
	}
	if reason := cmp.Or(f.definitionChange(t), f.fileChange(t, f.buildsOnFiles(i))); reason != "" {
		return verdict{reason: reason, origin: t.ID}
	}
	var contained verdict
	for _, dep := range f.Report.Graph.Deps(i) {
		d, from := &f.Report.Plan.Tasks[dep], f.verdicts[dep]
		if from.reason == "" || slices.Contains(t.After, d.ID) && !slices.Contains(fields.Needs(t), d.ID) {
			continue
		}
		passed := verdict{reason: "it depends on " + from.origin, origin: from.origin}
		if t.HasAction() {
			passed.origin = t.ID
		}
		switch {
		case !from.contained || !d.Secret && fields.Reads(t, d.ID):
			return passed
		case d.From().Owner == t.ID || slices.Contains(t.From().Members, d.ID):
			contained, contained.contained = passed, true
		}
	}
	if reason := f.readsChangedOutput(i); reason != "" {
		return verdict{reason: reason, origin: t.ID}
	}
	if lacking := withoutSources(t); lacking != nil {
		return verdict{reason: "it has no sources", contained: lacking.Stateless || lacking.Group, origin: t.ID}
	}
	return contained
}

// withoutSources returns a task that may read anything: t, or a part of a matrix that has yet to fan out. A stateless one comes last.
func withoutSources(t *plan.Task) (lacking *plan.Task) {
	if t.Matrix == nil || len(t.Subtasks) == 0 {
		if len(t.Sources) == 0 && (t.HasAction() || t.Group && t.Check != nil) && t.From().Same == "" {
			return t
		}
		return nil
	}
	for i := range t.Subtasks {
		sub := t.Subtasks[i]
		sub.Matrix = t.Matrix
		if found := withoutSources(&sub); found != nil && (lacking == nil || lacking.Stateless) {
			lacking = found
		}
	}
	return lacking
}

// buildsOnFiles reports whether anything before a task generates files, which may be its sources.
func (f *finder) buildsOnFiles(i int32) func() bool {
	return func() bool {
		g := f.Report.Graph
		return slices.ContainsFunc(dag.Reach(g.Len(), g.Deps, i), func(dep int32) (generates bool) {
			f.Report.Plan.Tasks[dep].Walk(func(t *plan.Task) { generates = generates || len(t.Generates) > 0 })
			return generates
		})
	}
}

// addNewlyNamed counts the tasks that a group or the plan's targets did not name at the revision, since no run of those has covered them.
func (f *finder) addNewlyNamed(reasons map[string]string) {
	if f.earlier == nil {
		return
	}
	add := func(now, then []string, reason string) {
		for _, name := range now {
			if slices.Contains(then, name) {
				continue
			}
			for _, match := range flatten.Select(name, f.Report.Plan.Tasks, f.Report.Index) {
				if t := &f.Report.Plan.Tasks[match.Node]; !isPassage(t) {
					reasons[t.ID] = cmp.Or(reasons[t.ID], reason)
				}
			}
		}
	}
	if then := f.earlier.Plan.Targets; len(then) > 0 {
		now := f.Report.Plan.Targets
		if len(now) == 0 {
			now = []string{"*"}
		}
		add(now, then, "it is new among the targets")
	}
	for i := range f.Report.Plan.Tasks {
		t := &f.Report.Plan.Tasks[i]
		if !flatten.OnlyNames(t) {
			continue
		}
		was := cmp.Or(f.earlier.Index.Finder(f.earlier.Plan.Tasks)(t.ID), &plan.Task{})
		if t.Group {
			add(t.Dependencies, was.Dependencies, "it is new in "+t.ID)
		} else if t.From().Same == "" {
			add(t.From().Members, was.From().Members, "it is new in "+t.ID)
		}
	}
}

func (f *finder) paramsOf(p *plan.Plan) map[string]string {
	values := map[string]string{}
	for name := range p.Params {
		values[name], _ = p.Param(&plan.Task{}, name, f.Params)
	}
	return values
}

// fill gives a task the values that are known before a run, and the plan's dotenv files.
func (f *finder) fill(p *plan.Plan, t *plan.Task) *plan.Task {
	whole := *t
	whole.Dotenv = fields.Union(t.Dotenv, p.Dotenv)
	return fields.FillKnown(p, &whole, f.Params, func(name string) (string, bool) { return environ.Lookup(f.Environ, name) })
}

// path makes absolute a path from the plan's folder.
func (f *finder) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(fresh.Physical(f.Dir), name)
}
