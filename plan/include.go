package plan

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// includedFile is the plan file that a scope's tasks were written in.
type includedFile struct {
	outer *includedFile
	// path is the file, and folder where its own includes are looked for.
	path, folder string
	// home is its folder as seen from the root plan's.
	home string
	// given holds the values that the including task gave, which may hold references.
	given map[string]string
	// tools maps the names of its tools to their names in the flat plan.
	tools map[string]string
}

func (p *Plan) folder() string {
	if p.path != "" {
		return filepath.Dir(p.path)
	}
	return p.Dir
}

// localise puts the file's given values and tool names into one of its tasks.
func (file *includedFile) localise(t *Task) {
	if len(file.given) > 0 {
		file.substitution().task(t)
		t.Params = file.open(t.Params)
	}
	if name, ok := file.tools[t.Tool]; ok {
		t.Tool = name
	}
}

func (file *includedFile) substitution() *rewriter {
	return &rewriter{edit: func(field Field, text string) string {
		return substituteParams(field, text, func(name string) (string, bool) {
			value, ok := file.given[name]
			return value, ok
		})
	}}
}

// include turns t's "plan" into subtasks.
func (f *flattener) include(t *Task, given map[string]Param, s *scope) {
	file := &includedFile{outer: s.file, path: under(s.file.folder, t.Plan), home: under(s.file.home, filepath.Dir(t.Plan))}
	file.folder = filepath.Dir(file.path)
	p := f.load(t, file)
	t.Plan = ""
	if p == nil {
		t.Group = true
		return
	}
	// from is what the included tasks inherit.
	from := *t.With(func(o *Origin) {
		if o.Home = under(o.Home, t.Dir); t.Dir == "" {
			o.Home = file.home
		}
	})
	from.Dir, from.Secrets = "", union(t.Secrets, p.Secrets)
	f.bindParams(&from, p, given, file, s)
	env := maps.Clone(file.substitution().env(Value, "env", p.Env))
	maps.DeleteFunc(env, func(name, _ string) bool {
		_, own := from.Params[name]
		_, root := f.flat.Params[name]
		return own || root
	})
	from.Env = Overlay(Overlay(env, t.Env), file.given)
	f.share(&from, p, file)

	inner := s.enter(&from, p.Tasks)
	inner.file = file
	t.Subtasks = f.qualifyAll(p.Tasks, inner)
	f.keepTargets(t, p, inner)
}

func under(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

func (f *flattener) load(t *Task, file *includedFile) *Plan {
	chain := []string{file.path}
	for outer := file.outer; outer != nil; outer = outer.outer {
		if chain = append(chain, outer.path); filepath.Clean(outer.path) == file.path {
			slices.Reverse(chain)
			f.fail("cycle", t.At("plan"), "plans include each other: %s", strings.Join(chain, " -> "))
			return nil
		}
	}
	if f.includes++; f.includes > MaxIncludes {
		f.limit(t.At("plan"), "the plan has more than %d includes", MaxIncludes)
		return nil
	}
	if p, known := f.loaded[file.path]; known {
		return p
	}
	p, err := f.flat.files.load(file.path)
	problems, _ := errors.AsType[Diagnostics](err)
	switch {
	case p == nil && len(problems) == 1 && problems[0].Line == 0:
		f.fail(problems[0].Code, t.At("plan"), "task %q includes %s", t.ID, problems[0])
	case p != nil && len(p.Tasks) == 0:
		f.fail("invalid_plan", t.At("plan"), "task %q includes %s, which has no tasks", t.ID, file.path)
		p = nil
	default:
		f.flat.problems = append(f.flat.problems, problems...)
	}
	if p != nil {
		f.flat.sources = append(slices.Clip(f.flat.sources), p.sources...)
	}
	f.loaded[file.path] = p
	return p
}

// bindParams fixes the parameters that the including task gives. The rest become parameters of each included task.
func (f *flattener) bindParams(from *Task, p *Plan, given map[string]Param, file *includedFile, s *scope) {
	declared := maps.Clone(p.Params)
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *Task) {
			if t.Plan == "" {
				declared = Overlay(t.Params, declared)
			}
		})
	}
	file.given = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		param, known := declared[name]
		if !known || given[name].Default == nil {
			f.fail("invalid_task", from.At("params", name), "task %q must give %s a value, and %s must declare it%s",
				from.ID, name, file.path, Suggest(name, slices.Sorted(maps.Keys(declared))))
			continue
		}
		holder := (&Task{Dir: *given[name].Default}).relink(s.resolve)
		s.file.localise(&holder)
		value := holder.Dir
		file.given[name] = value
		if hasRef(value) && len(param.Enum) > 0 {
			from.Origin.Given = append(slices.Clip(from.Origin.Given), Given{name, value, param.Enum})
		} else if err := param.Allows(name, value); err != nil {
			f.fail("invalid_task", from.At("params", name), "task %q: %v", from.ID, err)
		}
	}
	open := file.open(p.Params)
	for name, param := range open {
		// What the included plan requires, the including one may have a default for.
		param.Default = cmp.Or(param.Default, from.Params[name].Default, f.flat.Params[name].Default)
		open[name] = param
	}
	from.Params = Overlay(from.Params, open)
}

// open returns the parameters that the including task gave no value for.
func (file *includedFile) open(params map[string]Param) map[string]Param {
	params = maps.Clone(params)
	maps.DeleteFunc(params, func(name string, _ Param) bool { _, fixed := file.given[name]; return fixed })
	return params
}

// share adds the included plan's pools and tools to the flat plan. A pool is shared by name, at its smallest size.
func (f *flattener) share(from *Task, p *Plan, file *includedFile) {
	for name, size := range p.Pools {
		if known, ok := f.flat.Pools[name]; !ok || size < known {
			f.flat.Pools = Overlay(f.flat.Pools, map[string]int{name: size})
		}
	}
	file.tools = map[string]string{}
	for name, tool := range p.Tools {
		tool = file.substitution().tool(tool)
		tool.Dir = under(file.home, tool.Dir)
		file.tools[name] = from.ID + "/" + name
		f.flat.Tools = Overlay(f.flat.Tools, map[string]Tool{file.tools[name]: tool})
	}
	if len(p.Builtins)+len(p.Hosts)+len(p.MCP) > 0 {
		f.fail("invalid_plan", from.At("plan"), `%s has "builtins", "hosts" or "mcp", which only the root plan may grant; move them there`, file.path)
	}
}

func (f *flattener) keepTargets(t *Task, p *Plan, inner *scope) {
	if len(p.Targets) == 0 {
		return
	}
	targets := idSet{}
	for _, target := range p.Targets {
		if head := inner.ids.head(target); head != "" {
			targets[inner.prefix+head] = true
		} else {
			f.fail("missing_dependency", p.At("targets", target), "the target %q is not a task%s", target, Suggest(target, slices.Sorted(maps.Keys(inner.ids))))
		}
	}
	for i := range t.Subtasks {
		if sub := &t.Subtasks[i]; !targets[sub.ID] {
			*sub = *sub.With(func(o *Origin) { o.Idle = true })
		}
	}
}
