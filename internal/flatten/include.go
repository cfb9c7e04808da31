package flatten

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

// includedFile is the plan file that a scope's tasks were written in.
type includedFile struct {
	outer *includedFile
	// path is the file, and folder where its own includes are looked for.
	path, folder string
	// home is its folder as seen from the root plan's.
	home string
	// given holds the values that the including task gave, which may hold references.
	given fields.Params
	// tools maps the names of its tools to their names in the flat plan.
	tools map[string]string
}

func folder(p *plan.Plan) string {
	if p.Path != "" {
		return filepath.Dir(p.Path)
	}
	return p.Dir
}

// localise applies the include's parameter values and tool names to one of its tasks.
func (file *includedFile) localise(t *plan.Task) {
	if len(file.given) > 0 {
		*t = *file.given.InTask(t)
		t.Params = file.open(t.Params)
	}
	if name, ok := file.tools[t.Tool]; ok {
		t.Tool = name
	}
}

// planFiles holds the plans that a plan includes, at any depth, by path.
type planFiles map[string]*planFile

type planFile struct {
	plan   *plan.Plan
	err    error
	folder string
	// outerNames is known once searched is set: see flattener.outerNames.
	outerNames []string
	searched   bool
}

// read adds the files that tasks include. It goes depth first, in the order that the root's Digest depends on.
func (files planFiles) read(root *plan.Plan, tasks []plan.Task, folder string) {
	for i := range tasks {
		tasks[i].Walk(func(t *plan.Task) {
			if t.Plan == "" || len(files) > plan.MaxIncludes {
				return
			}
			path := under(folder, t.Plan)
			if files[path] != nil {
				return
			}
			file := &planFile{folder: filepath.Dir(path)}
			files[path] = file
			if file.plan, file.err = root.Include(path); file.plan != nil {
				files.read(root, file.plan.Tasks, file.folder)
			}
		})
	}
}

// include turns a task's "plan" into subtasks, unless another task already has the same ones.
func (f *flattener) include(in *includer) {
	t, s := in.task, in.scope
	file := &includedFile{outer: s.file, path: under(s.file.folder, t.Plan), home: under(s.file.home, filepath.Dir(t.Plan))}
	file.folder = filepath.Dir(file.path)
	p := f.load(t, file)
	t.Plan = ""
	if p == nil {
		t.Group = true
		return
	}
	// from is what the included tasks inherit.
	from := *t.With(func(o *plan.Origin) {
		o.Home = under(o.Home, t.Dir)
		if t.Dir == "" {
			o.Home = file.home
		}
	})
	from.Dir, from.Secrets = "", fields.Union(t.Secrets, p.Secrets)
	from.EnvInputs = fields.Union(t.EnvInputs, p.EnvInputs)
	if p.Cache != nil && (t.Cache == nil || !*p.Cache) { // a "false" on either side wins
		from.Cache = p.Cache
	}
	f.bindParams(&from, p, in.written.Params, file, s)
	env := maps.Clone(file.given.InTask(&plan.Task{Env: p.Env}).Env)
	maps.DeleteFunc(env, func(name, _ string) bool {
		_, own := from.Params[name]
		_, root := f.flat.Params[name]
		return own || root
	})
	from.Env = maputil.Overlay(maputil.Overlay(env, t.Env), map[string]string(file.given))
	from.Dotenv = fields.Union(t.Dotenv, fields.Anchor(file.given.InTask(&plan.Task{Dotenv: p.Dotenv}).Dotenv, file.home))
	if f.join(in, &from, p, file) {
		return
	}
	f.adopt(&from, p, file)
	for _, glob := range p.Protected {
		f.flat.Protected = fields.Union(f.flat.Protected, []string{filepath.ToSlash(filepath.Join(file.home, glob))})
	}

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

func (f *flattener) load(t *plan.Task, file *includedFile) *plan.Plan {
	chain := []string{file.path}
	for outer := file.outer; outer != nil; outer = outer.outer {
		chain = append(chain, outer.path)
		if filepath.Clean(outer.path) == file.path {
			slices.Reverse(chain)
			f.fail("cycle", t.At("plan"), "plans include each other: %s", strings.Join(chain, " -> "))
			return nil
		}
	}
	if len(f.queue) > plan.MaxIncludes || len(f.files) > plan.MaxIncludes {
		f.limit(t.At("plan"), "the plan has more than %d includes", plan.MaxIncludes)
		return nil
	}
	p := f.files[file.path].plan
	problems, _ := errors.AsType[plan.Diagnostics](f.files[file.path].err)
	switch {
	case f.reported[file.path]:
	case p == nil && len(problems) == 1 && problems[0].Line == 0:
		f.fail(problems[0].Code, t.At("plan"), "task %q includes %s", t.ID, problems[0])
	case p != nil && len(p.Tasks) == 0:
		f.fail("invalid_plan", t.At("plan"), "task %q includes %s, which has no tasks", t.ID, file.path)
	default:
		f.flat.Problems = append(f.flat.Problems, problems...)
	}
	f.reported[file.path] = true
	if p == nil || len(p.Tasks) == 0 {
		return nil
	}
	return p
}

// bindParams fixes the parameters that the including task gives. The rest become parameters of each included task.
func (f *flattener) bindParams(from *plan.Task, p *plan.Plan, given map[string]plan.Param, file *includedFile, s *scope) {
	declared := maps.Clone(p.Params)
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *plan.Task) {
			if t.Plan == "" {
				declared = maputil.Overlay(t.Params, declared)
			}
		})
	}
	file.given = fields.Params{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		param, known := declared[name]
		if !known || given[name].Default == nil {
			f.fail("invalid_task", from.At("params", name), "task %q must give %s a value, and %s must declare it%s",
				from.ID, name, file.path, spell.Suggest(name, slices.Sorted(maps.Keys(declared))))
			continue
		}
		holder := fields.Relink(&plan.Task{Dir: *given[name].Default}, s.resolve)
		s.file.localise(&holder)
		value := holder.Dir
		file.given[name] = value
		if refs.Has(value) && len(param.Enum) > 0 {
			from.Origin.Given = append(slices.Clip(from.Origin.Given), plan.Given{Name: name, Value: value, Enum: param.Enum})
		} else if err := param.Allows(name, value); err != nil {
			f.fail("invalid_task", from.At("params", name), "task %q: %v", from.ID, err)
		}
	}
	open := file.open(p.Params)
	for name, param := range open {
		// The including plan may have a default for a parameter that the included one requires.
		param.Default = cmp.Or(param.Default, from.Params[name].Default, f.flat.Params[name].Default)
		open[name] = param
	}
	from.Params = maputil.Overlay(from.Params, open)
}

// open returns the parameters that the including task gave no value for.
func (file *includedFile) open(params map[string]plan.Param) map[string]plan.Param {
	params = maps.Clone(params)
	maps.DeleteFunc(params, func(name string, _ plan.Param) bool { _, fixed := file.given[name]; return fixed })
	return params
}

// adopt adds the included plan's pools and tools to the flat plan. A pool is shared by name, at its smallest size.
func (f *flattener) adopt(from *plan.Task, p *plan.Plan, file *includedFile) {
	for name, size := range p.Pools {
		if known, ok := f.flat.Pools[name]; !ok || size < known {
			f.flat.Pools = maputil.Overlay(f.flat.Pools, map[string]int{name: size})
		}
	}
	file.tools = map[string]string{}
	for name, tool := range p.Tools {
		tool = file.given.InTool(tool)
		tool.Dir = under(file.home, tool.Dir)
		file.tools[name] = from.ID + "/" + name
		f.flat.Tools = maputil.Overlay(f.flat.Tools, map[string]plan.Tool{file.tools[name]: tool})
	}
	if len(p.Builtins)+len(p.Hosts)+len(p.MCP) > 0 {
		f.fail("invalid_plan", from.At("plan"), `%s has "builtins", "hosts" or "mcp", which only the root plan may grant; move them there`, file.path)
	}
}

func (f *flattener) keepTargets(t *plan.Task, p *plan.Plan, inner *scope) {
	if len(p.Targets) == 0 {
		return
	}
	targets := fields.IDSet{}
	for _, target := range p.Targets {
		if head := inner.ids.Head(target); head != "" {
			targets[inner.prefix+head] = true
			continue
		}
		first, _, _ := strings.Cut(target, "/")
		first, _, _ = strings.Cut(first, "[")
		matched := false
		for id := range inner.ids {
			if IsPattern(first) && Matches(first, id) {
				targets[inner.prefix+id], matched = true, true
			}
		}
		if !matched {
			f.fail("missing_dependency", p.At("targets", target), "the target %q is not a task%s", target, spell.Suggest(target, slices.Sorted(maps.Keys(inner.ids))))
		}
	}
	for i := range t.Subtasks {
		if sub := &t.Subtasks[i]; !targets[sub.ID] {
			*sub = *sub.With(func(o *plan.Origin) { o.Idle = true })
		}
	}
}
