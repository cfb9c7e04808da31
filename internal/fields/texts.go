package fields

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/plan"
)

// Piece names one piece of a task's text: a field, and the key or index within it.
type Piece struct {
	Kind      Text
	Name, Key string
}

// rewriter maps texts, and copies only what holds a changed one.
type rewriter struct {
	edit    func(Piece, string) string
	changes int
	// valuesOnly passes over the fields that cannot hold a reference.
	valuesOnly bool
}

func (r *rewriter) text(kind Text, name, key, text string) string {
	if text == "" {
		return text
	}
	edited := r.edit(Piece{kind, name, key}, text)
	if edited != text {
		r.changes++
	}
	return edited
}

func (r *rewriter) list(kind Text, name string, list []string) []string {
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

func (r *rewriter) env(kind Text, name string, env map[string]string) map[string]string {
	return rewriteMap(r, env, func(key, value string) string { return r.text(kind, name, key, value) })
}

func (r *rewriter) arg(key string, value any) any {
	switch value := value.(type) {
	case string:
		return r.text(Value, "args", key, value)
	case []string:
		return r.list(Value, "args", value)
	case plan.Args:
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

func (r *rewriter) command(c plan.Command) plan.Command {
	return plan.Command{Script: r.text(Script, "run", "", c.Script), Argv: r.list(Value, "run", c.Argv)}
}

func (r *rewriter) params(params map[string]plan.Param) map[string]plan.Param {
	return rewriteMap(r, params, func(key string, param plan.Param) plan.Param {
		if param.Default != nil {
			param.Default = new(r.text(Prose, "params", key, *param.Default))
		}
		param.Description, param.Enum = r.text(Prose, "params", key, param.Description), r.list(Prose, "params", param.Enum)
		param.Extra = r.extra(param.Extra)
		return param
	})
}

// extra blanks an ignored value that the edit would change. It is often the anchor that an env was written in.
func (r *rewriter) extra(extra plan.Extra) plan.Extra {
	return rewriteMap(r, extra, func(key string, value jsontext.Value) jsontext.Value {
		r.text(Prose, key, "", string(value))
		return jsontext.Value("null")
	})
}

// schema edits the strings of a JSON value, such as the defaults of a tool's arguments.
func (r *rewriter) schema(name string, schema jsontext.Value) jsontext.Value {
	var out bytes.Buffer
	before := r.changes
	dec, enc := jsontext.NewDecoder(bytes.NewReader(schema)), jsontext.NewEncoder(&out, jsontext.AllowDuplicateNames(true))
	for token, err := dec.ReadToken(); err == nil; token, err = dec.ReadToken() {
		if token.Kind() == '"' {
			token = jsontext.String(r.text(Prose, name, "", token.String()))
		}
		_ = enc.WriteToken(token) // it has just been read
	}
	if r.changes == before {
		return schema
	}
	return out.Bytes()
}

func (r *rewriter) matrix(m *plan.Matrix) *plan.Matrix {
	out := &plan.Matrix{Axes: slices.Clone(m.Axes), Exclude: slices.Clone(m.Exclude)}
	for i, axis := range m.Axes {
		out.Axes[i].Values, out.Axes[i].From = r.list(Value, "matrix", axis.Values), r.text(Value, "matrix", axis.Name, axis.From)
	}
	for i, entry := range m.Exclude {
		out.Exclude[i] = r.env(Prose, "matrix", entry)
	}
	return out
}

func (r *rewriter) origin(o *plan.Origin) *plan.Origin {
	if o == nil || o.Home == "" && o.Args == nil && o.Given == nil && o.Matrix == nil && o.Cleared == nil && (o.Code == "" || r.valuesOnly) {
		return o
	}
	origin := *o
	origin.Home = r.text(Value, "dir", "", o.Home)
	origin.Code = r.text(Prose, "code", "", o.Code)
	origin.Args = r.list(Prose, "run", o.Args)
	origin.Cleared = r.list(Prose, "cleared", o.Cleared)
	origin.Matrix = r.env(Prose, "matrix", o.Matrix)
	origin.Given = slices.Clone(o.Given)
	for i, given := range o.Given {
		origin.Given[i].Value = r.text(Value, "params", given.Name, given.Value)
		origin.Given[i].Enum = r.list(Prose, "params", given.Enum)
	}
	return &origin
}

// field returns the edited value of a field, or nil if the edit changes nothing.
func (r *rewriter) field(f *Field, t *plan.Task) any {
	before := r.changes
	switch old := f.Of(t).Addr().Interface().(type) {
	case *string:
		return ifChanged(r, before, r.textOrCall(f, "", *old))
	case *[]string:
		return ifChanged(r, before, r.list(f.Text, f.Key, *old))
	case *map[string]string:
		return ifChanged(r, before, r.env(f.Text, f.Key, *old))
	case *plan.Command:
		return ifChanged(r, before, r.command(*old))
	case *plan.Args:
		return ifChanged(r, before, rewriteMap(r, *old, r.arg))
	case *map[string]plan.Param:
		return ifChanged(r, before, r.params(*old))
	case **plan.Matrix:
		return ifChanged(r, before, r.matrix(*old))
	case **plan.Check:
		check := **old
		check.Run, check.Extra = r.textOrCall(f, "run", check.Run), r.extra(check.Extra)
		return ifChanged(r, before, &check)
	case **plan.Retry:
		retry := **old
		retry.Extra = r.extra(retry.Extra)
		return ifChanged(r, before, &retry)
	}
	panic("the text of the field " + f.Key + " has a type that cannot be rewritten")
}

func ifChanged[T any](r *rewriter, before int, value T) any {
	if r.changes == before {
		return nil
	}
	return value
}

// task returns t with its own texts edited: t itself if nothing changes, and otherwise a copy.
func (r *rewriter) task(t *plan.Task) *plan.Task {
	out, among := t, textFields
	if r.valuesOnly {
		among = valueFields
	}
	writable := func() *plan.Task {
		if out == t {
			out = new(*t)
		}
		return out
	}
	for f := range among.In(t) {
		if edited := r.field(f, t); edited != nil {
			f.Of(writable()).Set(reflect.ValueOf(edited))
		}
	}
	before := r.changes
	if origin, extra := r.origin(t.Origin), r.extra(t.Extra); r.changes != before {
		edited := writable()
		edited.Origin, edited.Extra = origin, extra
	}
	return out
}

// tasks also reaches subtasks and fallbacks.
func (r *rewriter) tasks(tasks []plan.Task) []plan.Task {
	out, before := tasks, r.changes
	for i := range tasks {
		known := r.changes
		t := r.task(&tasks[i])
		subtasks, fallback := r.tasks(t.Subtasks), r.tasks(t.Fallback)
		if r.changes == known {
			continue
		}
		if known == before {
			out = slices.Clone(tasks)
		}
		out[i] = *t
		out[i].Subtasks, out[i].Fallback = subtasks, fallback
	}
	return out
}

func (r *rewriter) tool(t plan.Tool) plan.Tool {
	t.Run, t.Env, t.Dir = r.command(t.Run), r.env(Value, "env", t.Env), r.text(Value, "dir", "", t.Dir)
	if !r.valuesOnly {
		t.Description, t.Extra = r.text(Prose, "description", "", t.Description), r.extra(t.Extra)
		t.Parameters, t.Returns = r.schema("parameters", t.Parameters), r.schema("returns", t.Returns)
	}
	return t
}
