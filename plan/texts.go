package plan

import (
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// TextKind says how a piece of a task's text is used.
type TextKind int

// The kinds of text. Only a Value may hold references.
const (
	Value TextKind = iota
	Script
	Prose
)

// Field names a piece of a task's text: a field, and the key or index within it.
type Field struct {
	Kind      TextKind
	Name, Key string
}

// rewriter maps texts, and copies only what holds a changed one.
type rewriter struct {
	edit    func(Field, string) string
	changes int
}

func (r *rewriter) text(kind TextKind, name, key, text string) string {
	if text == "" {
		return text
	}
	edited := r.edit(Field{kind, name, key}, text)
	if edited != text {
		r.changes++
	}
	return edited
}

func (r *rewriter) list(kind TextKind, name string, list []string) []string {
	out, before := list, r.changes
	for i, item := range list {
		first := r.changes == before
		if edited := r.text(kind, name, strconv.Itoa(i), item); edited != item {
			if first {
				out = slices.Clone(list)
			}
			out[i] = edited
		}
	}
	return out
}

// rewriteMap goes in key order, so that the first error of a task is always the same one.
func rewriteMap[M ~map[string]V, V any](r *rewriter, m M, edit func(key string, value V) V) M {
	if len(m) == 0 {
		return m
	}
	out, before := m, r.changes
	for _, key := range slices.Sorted(maps.Keys(m)) {
		known := r.changes
		if edited := edit(key, m[key]); r.changes != known {
			if known == before {
				out = maps.Clone(m)
			}
			out[key] = edited
		}
	}
	return out
}

func (r *rewriter) env(kind TextKind, name string, env map[string]string) map[string]string {
	return rewriteMap(r, env, func(key, value string) string { return r.text(kind, name, key, value) })
}

func (r *rewriter) arg(key string, value any) any {
	switch value := value.(type) {
	case string:
		return r.text(Value, "args", key, value)
	case []string:
		return r.list(Value, "args", value)
	case Args:
		return r.arg(key, map[string]any(value))
	case map[string]string:
		return r.env(Value, "args", value)
	case map[string]any:
		return rewriteMap(r, value, func(_ string, item any) any { return r.arg(key, item) })
	case []any:
		out := slices.Clone(value)
		for i := range out {
			out[i] = r.arg(key, out[i])
		}
		return out
	}
	return value
}

func (r *rewriter) command(c Command) Command {
	return Command{r.text(Script, "run", "", c.Script), r.list(Value, "run", c.Argv)}
}

func (r *rewriter) params(params map[string]Param) map[string]Param {
	return rewriteMap(r, params, func(key string, param Param) Param {
		if param.Default != nil {
			param.Default = new(r.text(Prose, "params", key, *param.Default))
		}
		param.Description, param.Enum = r.text(Prose, "params", key, param.Description), r.list(Prose, "params", param.Enum)
		param.Extra = r.extra(param.Extra)
		return param
	})
}

// extra blanks an ignored value that the edit would change. It is often the anchor that an env was written in.
func (r *rewriter) extra(extra Extra) Extra {
	return rewriteMap(r, extra, func(key string, value jsontext.Value) jsontext.Value {
		r.text(Prose, key, "", string(value))
		return jsontext.Value("null")
	})
}

// task edits the texts of t in place, but never writes through its maps, slices and pointers.
func (r *rewriter) task(t *Task) {
	t.Description = r.text(Prose, "description", "", t.Description)
	t.Expect = r.text(Prose, "expect", "", t.Expect)
	t.Params, t.Extra = r.params(t.Params), r.extra(t.Extra)
	t.Run = r.command(t.Run)
	t.Args = rewriteMap(r, t.Args, r.arg)
	t.Prompt = r.text(Value, "prompt", "", t.Prompt)
	t.Env = r.env(Value, "env", t.Env)
	t.Dir = r.text(Value, "dir", "", t.Dir)
	t.Confirm = r.text(Value, "confirm", "", t.Confirm)
	t.Sources = r.list(Value, "sources", t.Sources)
	t.Generates = r.list(Value, "generates", t.Generates)
	t.When = r.text(Script, "when", "", t.When)
	t.Cleanup = r.text(Script, "cleanup", "", t.Cleanup)
	t.Undo = r.text(Script, "undo", "", t.Undo)
	if t.Check != nil {
		check := *t.Check
		check.Run = r.text(Script, "check", "run", check.Run)
		t.Check = &check
	}
	if t.Matrix != nil {
		t.Matrix = &Matrix{slices.Clone(t.Matrix.Axes), t.Matrix.Exclude}
		for i, axis := range t.Matrix.Axes {
			t.Matrix.Axes[i] = Axis{axis.Name, r.list(Value, "matrix", axis.Values), r.text(Value, "matrix", axis.Name, axis.From)}
		}
	}
	if o := t.Origin; o != nil && (o.Home != "" || o.Args != nil || o.Given != nil || o.Matrix != nil) {
		origin := *o
		origin.Home = r.text(Value, "dir", "", o.Home)
		origin.Args = r.list(Prose, "run", o.Args)
		origin.Matrix = r.env(Prose, "matrix", o.Matrix)
		origin.Given = slices.Clone(o.Given)
		for i, given := range o.Given {
			origin.Given[i].Value = r.text(Value, "params", given.Name, given.Value)
		}
		t.Origin = &origin
	}
}

// tasks also reaches subtasks and fallbacks.
func (r *rewriter) tasks(tasks []Task) []Task {
	out, before := tasks, r.changes
	for i, t := range tasks {
		known := r.changes
		r.task(&t)
		t.Subtasks, t.Fallback = r.tasks(t.Subtasks), r.tasks(t.Fallback)
		if r.changes != known {
			if known == before {
				out = slices.Clone(tasks)
			}
			out[i] = t
		}
	}
	return out
}

func (r *rewriter) tool(t Tool) Tool {
	t.Run, t.Env, t.Dir = r.command(t.Run), r.env(Value, "env", t.Env), r.text(Value, "dir", "", t.Dir)
	t.Description, t.Extra = r.text(Prose, "description", "", t.Description), r.extra(t.Extra)
	return t
}

// IsPlain reports whether t is no more than an id, dependencies and an estimate, with a script or as a group, as most
// tasks of a huge plan are. A task is large, so whoever must look at every one does better to ask this once.
func (t *Task) IsPlain() bool {
	return t.isBare() && len(t.Subtasks)+len(t.Fallback)+len(t.Secrets) == 0 && !t.Interactive
}

// EachText visits the task's own texts, not those of its subtasks and fallbacks.
func (t *Task) EachText(visit func(Field, string)) {
	if t.isBare() {
		if t.Run.Script != "" {
			visit(Field{Kind: Script, Name: "run"}, t.Run.Script)
		}
		return
	}
	scratch := *t
	r := rewriter{edit: func(field Field, text string) string { visit(field, text); return text }}
	r.task(&scratch)
}

// isBare reports whether a script is the task's only text, as in most tasks of a huge plan.
func (t *Task) isBare() bool {
	return t.Origin == nil && t.Matrix == nil && t.Check == nil && t.Args == nil && t.Env == nil && t.Params == nil &&
		len(t.Run.Argv)+len(t.Sources)+len(t.Generates)+len(t.Description)+len(t.Expect)+len(t.Prompt)+
			len(t.Dir)+len(t.Confirm)+len(t.When)+len(t.Cleanup)+len(t.Undo) == 0
}

// EachRef visits the references in the task's own values.
func (t *Task) EachRef(visit func(Field, Ref)) {
	if t.isBare() {
		return
	}
	t.EachText(func(field Field, text string) {
		if field.Kind == Value {
			for _, ref := range Refs(text) {
				visit(field, ref)
			}
		}
	})
}

func everyText(edit func(string) string) *rewriter {
	return &rewriter{edit: func(_ Field, text string) string { return edit(text) }}
}

// Rewrite returns tasks with edit applied to all their free text, at every depth. Ids stay as they are.
func Rewrite(tasks []Task, edit func(string) string) []Task { return everyText(edit).tasks(tasks) }

// Rewrite returns a copy of the plan with edit applied to all its free text.
func (p *Plan) Rewrite(edit func(string) string) *Plan {
	r, out := everyText(edit), *p
	out.Goal, out.Tasks = edit(p.Goal), r.tasks(p.Tasks)
	out.Env, out.Params = r.env(Value, "env", p.Env), r.params(p.Params)
	out.Extra = r.extra(p.Extra)
	out.Tools = rewriteMap(r, p.Tools, func(_ string, t Tool) Tool { return r.tool(t) })
	out.MCP = rewriteMap(r, p.MCP, func(_ string, s Server) Server {
		s.Run, s.Env = r.command(s.Run), r.env(Value, "env", s.Env)
		return s
	})
	return &out
}
