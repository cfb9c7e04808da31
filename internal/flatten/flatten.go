// Package flatten turns subtasks, includes and matrices into one list of tasks, before a run and as patches during it.
package flatten

import (
	"cmp"
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

// Plan returns p as one list of tasks with absolute ids: includes are read, subtasks
// become PARENT/CHILD and matrices are expanded. p is not changed. The diagnostics include
// those from reading the files; the plan is nil only if a limit is passed.
func Plan(p *plan.Plan) (*plan.Plan, plan.Diagnostics) {
	if p.Flat {
		return p, p.Problems
	}
	flat := *p
	flat.Flat, flat.Problems = true, slices.Clone(p.Problems)
	for i := range p.Tasks {
		if t := &p.Tasks[i]; len(t.Subtasks) > 0 || t.Plan != "" || t.Matrix != nil || len(t.Fallback) > 0 || t.Dotenv != nil {
			return expandPlan(&flat)
		}
	}
	return &flat, flat.Problems
}

func expandPlan(header *plan.Plan) (*plan.Plan, plan.Diagnostics) {
	files, apart := planFiles{}, map[string]int{}
	files.read(header, header.Tasks, folder(header))
	for {
		flat := *header
		flat.Problems = slices.Clone(header.Problems)
		f := flattener{
			flat: &flat, files: files, apart: apart,
			reported: map[string]bool{}, groups: map[string]*sharing{}, includers: map[string]*includer{},
		}
		tasks := f.qualifyTree()
		if f.overflow {
			return nil, flat.Problems
		}
		if f.connect(tasks) {
			flat.Tasks = expandAll(tasks, "")
			return &flat, flat.Problems
		}
	}
}

// flattener is the first pass: it makes every id absolute, and hands down what is inherited.
type flattener struct {
	flat  *plan.Plan
	files planFiles
	// reported holds the files whose problems are among the plan's.
	reported map[string]bool
	// queue holds every includer, nearest to the root first.
	queue []*includer
	// includers, by id, are those whose plan could be read. groups finds sharings by what their includers have in common.
	includers map[string]*includer
	sharings  []*sharing
	groups    map[string]*sharing
	// apart counts, by id, how often an includer has been found unable to share: see admit.
	apart map[string]int

	size     float64
	overflow bool
}

// scope resolves the ids in one list of sibling tasks.
type scope struct {
	outer  *scope
	prefix string
	ids    fields.IDSet
	depth  int
	// parent is the task that they inherit from.
	parent *plan.Task
	file   *includedFile
	// frame is as from frameWithin. standsIn says that they are, or are part of, a fallback.
	frame    string
	standsIn bool
}

// qualifyTree returns the plan's tasks, with those of its includes as their subtasks.
func (f *flattener) qualifyTree() []plan.Task {
	root := &scope{parent: &plan.Task{}, file: &includedFile{path: f.flat.Path, folder: folder(f.flat)}}
	tasks := f.qualifyAll(f.flat.Tasks, root)
	for head := 0; head < len(f.queue) && !f.overflow; head++ { // the queue grows
		f.include(f.queue[head])
	}
	size, links := 0.0, 0.0
	for i := 0; i < len(tasks) && !f.overflow; i++ {
		size, links = size+sizeOf(&tasks[i]), links+linksOf(&tasks[i])
		if err := checkGrowth(size, links); err != nil {
			f.limit(tasks[i].At(), "the plan is too large: %v", err)
		}
	}
	return tasks
}

func (f *flattener) fail(code string, at plan.Place, format string, args ...any) {
	f.flat.Problems.Add(plan.Error, code, at, format, args...)
}

func (f *flattener) limit(at plan.Place, format string, args ...any) {
	if !f.overflow {
		f.fail("limit", at, format, args...)
	}
	f.overflow = true
}

// enter returns the scope of the tasks nested in parent.
func (s *scope) enter(parent *plan.Task, tasks []plan.Task) *scope {
	inner := &scope{outer: s, prefix: parent.ID + "/", ids: fields.IDSet{}, depth: s.depth + 1, parent: parent, file: s.file}
	inner.frame, inner.standsIn = frameWithin(parent, s.frame), s.standsIn
	var declare func([]plan.Task)
	declare = func(tasks []plan.Task) {
		for i := range tasks {
			inner.ids[tasks[i].ID] = true
			declare(tasks[i].Fallback)
		}
	}
	declare(tasks)
	return inner
}

// resolve finds the nearest task of that name: siblings first, then outwards.
func (s *scope) resolve(id string) string {
	for ; s != nil; s = s.outer {
		if s.ids.Covers(id) {
			return s.prefix + id
		}
	}
	return id
}

// linker returns the function that resolves the ids which a task names.
// One that starts with a matrix value, as "${{ matrix.P }}/build" does, is looked up by the first value of its axis.
func (s *scope) linker(t *plan.Task) func(id string) string {
	return func(id string) string {
		if !refs.Has(id) {
			return s.resolve(id)
		}
		first := map[string]string{}
		for owner, outer := t, s; outer != nil; owner, outer = outer.parent, outer.outer {
			for _, axis := range cmp.Or(owner.Matrix, &plan.Matrix{}).Axes {
				if _, hidden := first[axis.Name]; !hidden && len(axis.Values) > 0 {
					first[axis.Name] = axis.Values[0]
				}
			}
		}
		example := fillID(id, first)
		return strings.TrimSuffix(s.resolve(example), example) + id
	}
}

func (f *flattener) qualifyAll(tasks []plan.Task, s *scope) []plan.Task {
	if len(tasks) == 0 {
		return nil
	}
	if s.depth > plan.MaxNesting {
		f.limit(tasks[0].At(), "tasks nest more than %d deep", plan.MaxNesting)
	}
	f.size += float64(len(tasks))
	if err := checkGrowth(f.size, 0); err != nil {
		f.limit(tasks[0].At(), "the plan is too large: %v", err)
	}
	if f.overflow {
		return nil
	}
	out := make([]plan.Task, len(tasks))
	for i := range tasks {
		out[i] = f.qualify(&tasks[i], s)
		if t := &out[i]; t.Plan != "" {
			f.queue = append(f.queue, &includer{task: t, written: &tasks[i], scope: s})
		}
	}
	return out
}

func (f *flattener) qualify(written *plan.Task, s *scope) plan.Task {
	t := *written
	if s.outer != nil {
		t = fields.Relink(written, s.linker(written))
		if t.ID != "" {
			t.ID = s.prefix + t.ID
		}
	}
	if t.Plan != "" { // they are values for the included plan
		t.Params = nil
	}
	s.file.localise(&t)
	if t.Dotenv != nil {
		t.Dotenv = fields.Anchor(t.Dotenv, s.parent.From().Home, cmp.Or(t.Dir, s.parent.Dir))
	}
	if t.Matrix != nil {
		f.checkMatrix(&t)
		exportMatrix(&t)
	}
	Inherit(&t, s.parent, nestedFields)

	switch {
	case t.Plan != "" && len(t.Subtasks) > 0:
		f.fail("invalid_task", t.At("plan").Key(), `task %q has both "plan" and "subtasks"; a task has one action`, t.ID)
		t.Plan, t.Subtasks, t.Group = "", nil, true
	case len(t.Subtasks) > 0:
		t.Subtasks = f.qualifyAll(t.Subtasks, s.enter(&t, t.Subtasks))
	}
	if len(t.Fallback) > 0 {
		beside := *s
		beside.parent, beside.depth = &t, s.depth+1
		beside.frame, beside.standsIn = "the fallback of "+t.ID, true
		t.Fallback = f.qualifyAll(t.Fallback, &beside)
		t.After = fields.Union(t.After, afterOfFallback(&t))
	}
	return t
}

// afterOfFallback returns the outside tasks that t's fallback comes after. t waits for them too, so that a cycle through them shows.
func afterOfFallback(t *plan.Task) (ids []string) {
	for i := range t.Fallback {
		t.Fallback[i].Walk(func(standIn *plan.Task) { ids = fields.Union(ids, standIn.After) })
	}
	if ids == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(ids), fields.NestedIDs(t).Covers)
}

// Inherit gives t these fields of parent, and parent's include folder, matrix values and authorship.
func Inherit(t, parent *plan.Task, inherited fields.Set) {
	inherited.Inherit(t, parent)
	if cache := cmp.Or(parent.Cache, parent.From().Cache); cache != nil {
		*t = *t.With(func(o *plan.Origin) { o.Cache = cache })
	}
	if from := parent.From(); from.Home != "" || from.Given != nil || from.Matrix != nil || from.Model {
		*t = *t.With(func(o *plan.Origin) {
			o.Home, o.Given, o.Matrix, o.Model = from.Home, from.Given, maputil.Overlay(from.Matrix, o.Matrix), o.Model || from.Model
			o.Confined = o.Confined || from.Confined
		})
	}
}

func (f *flattener) checkMatrix(t *plan.Task) {
	m := t.Matrix
	if err := checkSize(m); err != nil {
		f.limit(t.At("matrix"), "task %q: %v", t.ID, err)
	}
	if len(m.Axes) == 0 {
		f.fail("invalid_task", t.At("matrix"), "the matrix of task %q is empty; write it like {GOOS: [linux, darwin]}", t.ID)
	}
	var names []string
	for _, axis := range m.Axes {
		names = append(names, axis.Name)
		if axis.From == "" && len(axis.Values) == 0 {
			f.fail("invalid_task", t.At("matrix", axis.Name), "matrix.%s of task %q has no values", axis.Name, t.ID)
		}
	}
	for _, entry := range m.Exclude {
		if len(entry) == 0 {
			f.fail("invalid_task", t.At("matrix", "exclude"), "an empty entry would exclude every combination of task %q", t.ID)
		}
		for name, value := range entry {
			if i := slices.Index(names, name); i < 0 {
				f.fail("invalid_task", t.At("matrix", "exclude"), "the matrix of task %q has no %q to exclude by%s", t.ID, name, spell.Suggest(name, names))
			} else if values := m.Axes[i].Values; !dynamic(m) && !slices.Contains(values, value) {
				f.fail("invalid_task", t.At("matrix", "exclude"), "matrix.%s of task %q has no value %q to exclude%s", name, t.ID, value, spell.Suggest(value, values))
			}
		}
	}
}
