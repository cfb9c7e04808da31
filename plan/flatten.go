package plan

import (
	"cmp"
	"slices"
)

// Flatten returns p as one list of tasks with absolute ids: includes are read, subtasks
// become PARENT/CHILD and matrices are expanded. p is not changed. The diagnostics include
// those from reading the files; the plan is nil only if a limit is passed.
func Flatten(p *Plan) (*Plan, Diagnostics) {
	if p.Flat {
		return p, p.problems
	}
	flat := *p
	flat.Flat, flat.problems = true, slices.Clone(p.problems)
	for i := range p.Tasks {
		if t := &p.Tasks[i]; t.isContainer() || t.Matrix != nil || len(t.Fallback) > 0 {
			f := flattener{flat: &flat, loaded: map[string]*Plan{}}
			if !f.run() {
				return nil, flat.problems
			}
			break
		}
	}
	return &flat, flat.problems
}

// flattener is the first pass: it makes every id absolute, and hands down what is inherited.
type flattener struct {
	flat     *Plan
	loaded   map[string]*Plan
	includes int
	size     float64
	overflow bool
}

// scope is where a list of tasks stands.
type scope struct {
	outer  *scope
	prefix string
	ids    idSet
	depth  int
	// parent is the task that they inherit from.
	parent *Task
	file   *includedFile
}

func (f *flattener) run() bool {
	root := &scope{parent: &Task{}, file: &includedFile{path: f.flat.path, folder: f.flat.folder()}}
	tasks := f.qualifyAll(f.flat.Tasks, root)
	size, links := 0.0, 0.0
	for i := 0; i < len(tasks) && !f.overflow; i++ {
		size, links = size+tasks[i].size(), links+tasks[i].links()
		if err := checkGrowth(size, links); err != nil {
			f.limit(tasks[i].At(), "the plan is too large: %v", err)
		}
	}
	if !f.overflow {
		f.flat.Tasks = expandAll(tasks, "")
	}
	return !f.overflow
}

func (f *flattener) fail(code string, at Place, format string, args ...any) {
	f.flat.problems.Add(Error, code, at, format, args...)
}

func (f *flattener) limit(at Place, format string, args ...any) {
	if !f.overflow {
		f.fail("limit", at, format, args...)
	}
	f.overflow = true
}

// enter returns the scope of the tasks nested in parent.
func (s *scope) enter(parent *Task, tasks []Task) *scope {
	inner := &scope{outer: s, prefix: parent.ID + "/", ids: idSet{}, depth: s.depth + 1, parent: parent, file: s.file}
	var declare func([]Task)
	declare = func(tasks []Task) {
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
		if s.ids.covers(id) {
			return s.prefix + id
		}
	}
	return id
}

func (f *flattener) qualifyAll(tasks []Task, s *scope) []Task {
	if len(tasks) == 0 {
		return nil
	}
	if s.depth > MaxNesting {
		f.limit(tasks[0].At(), "tasks nest more than %d deep", MaxNesting)
	}
	f.size += float64(len(tasks))
	if err := checkGrowth(f.size, 0); err != nil {
		f.limit(tasks[0].At(), "the plan is too large: %v", err)
	}
	if f.overflow {
		return nil
	}
	out := make([]Task, len(tasks))
	for i := range tasks {
		out[i] = f.qualify(&tasks[i], s)
	}
	return out
}

func (f *flattener) qualify(written *Task, s *scope) Task {
	t := *written
	if s.outer != nil {
		t = written.relink(s.resolve)
		if t.ID != "" {
			t.ID = s.prefix + t.ID
		}
	}
	var given map[string]Param
	if t.Plan != "" {
		given, t.Params = t.Params, nil
	}
	s.file.localise(&t)
	if t.Matrix != nil {
		f.checkMatrix(&t)
		for _, axis := range t.Matrix.Axes {
			if IsEnvName(axis.Name) {
				t.Env = Overlay(map[string]string{axis.Name: Ref{Root: "matrix", Name: axis.Name}.String()}, t.Env)
			}
		}
	}
	t.Inherit(s.parent)

	switch {
	case t.Plan != "" && len(t.Subtasks) > 0:
		f.fail("invalid_task", t.At("plan").Key(), `task %q has both "plan" and "subtasks"; a task has one action`, t.ID)
		t.Plan, t.Subtasks, t.Group = "", nil, true
	case t.Plan != "":
		f.include(&t, given, s)
	case len(t.Subtasks) > 0:
		t.Subtasks = f.qualifyAll(t.Subtasks, s.enter(&t, t.Subtasks))
	}
	if len(t.Fallback) > 0 {
		beside := *s
		beside.parent, beside.depth = &t, s.depth+1
		t.Fallback = f.qualifyAll(t.Fallback, &beside)
	}
	return t
}

// Inherit gives t the settings of parent that it has none of its own for.
func (t *Task) Inherit(parent *Task) {
	t.Env, t.Params, t.Secrets = Overlay(parent.Env, t.Env), Overlay(parent.Params, t.Params), union(t.Secrets, parent.Secrets)
	t.Dir, t.Shell = cmp.Or(t.Dir, parent.Dir), cmp.Or(t.Shell, parent.Shell)
	t.Pool, t.Queue = cmp.Or(t.Pool, parent.Pool), cmp.Or(t.Queue, parent.Queue)
	t.Replaceable = t.Replaceable || parent.Replaceable
	if from := parent.From(); from.Home != "" || from.Given != nil || from.Matrix != nil || from.Model {
		*t = *t.With(func(o *Origin) {
			o.Home, o.Given, o.Matrix, o.Model = from.Home, from.Given, Overlay(from.Matrix, o.Matrix), o.Model || from.Model
		})
	}
}

func (f *flattener) checkMatrix(t *Task) {
	m := t.Matrix
	if err := m.checkSize(); err != nil {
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
				f.fail("invalid_task", t.At("matrix", "exclude"), "the matrix of task %q has no %q to exclude by%s", t.ID, name, Suggest(name, names))
			} else if values := m.Axes[i].Values; !m.dynamic() && !slices.Contains(values, value) {
				f.fail("invalid_task", t.At("matrix", "exclude"), "matrix.%s of task %q has no value %q to exclude%s", name, t.ID, value, Suggest(value, values))
			}
		}
	}
}
