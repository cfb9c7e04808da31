package fields

import (
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

func everyText(edit func(string) string) *rewriter {
	return &rewriter{edit: func(_ Piece, text string) string { return edit(text) }}
}

// everyValue edits the texts that may hold references.
func everyValue(edit func(string) string) *rewriter {
	return &rewriter{valuesOnly: true, edit: func(piece Piece, text string) string {
		if piece.Kind != Value {
			return text
		}
		return edit(text)
	}}
}

// EachText visits the task's own texts, not those of its subtasks and fallbacks.
func EachText(t *plan.Task, visit func(Piece, string)) {
	r := rewriter{edit: func(piece Piece, text string) string { visit(piece, text); return text }}
	r.task(t)
}

// EachRef visits the references in the task's own values.
func EachRef(t *plan.Task, visit func(Piece, refs.Ref)) {
	if t.Origin == nil && !valueFields.AnyIn(t) {
		return
	}
	r := rewriter{valuesOnly: true, edit: func(piece Piece, text string) string {
		if piece.Kind == Value {
			for _, ref := range refs.In(text) {
				visit(piece, ref)
			}
		}
		return text
	}}
	r.task(t)
}

// RewriteTasks returns tasks with edit applied to all their free text, at every depth. Names stay as they are.
func RewriteTasks(tasks []plan.Task, edit func(string) string) []plan.Task {
	return everyText(edit).tasks(tasks)
}

// RewriteTask is RewriteTasks for one task.
func RewriteTask(t *plan.Task, edit func(string) string) *plan.Task {
	return &RewriteTasks([]plan.Task{*t}, edit)[0]
}

// RewriteList returns list with edit applied to each item.
func RewriteList(list []string, edit func(string) string) []string {
	return everyText(edit).list(Prose, "", list)
}

// RewriteMap returns values with edit applied to each.
func RewriteMap(values map[string]string, edit func(string) string) map[string]string {
	return everyText(edit).env(Prose, "", values)
}

// RewritePlan returns a copy of p with edit applied to all its free text.
func RewritePlan(p *plan.Plan, edit func(string) string) *plan.Plan {
	r, out := everyText(edit), *p
	out.Goal, out.Tasks = edit(p.Goal), r.tasks(p.Tasks)
	out.Env, out.Params = r.env(Value, "env", p.Env), r.params(p.Params)
	out.Dotenv = r.list(Value, "dotenv", p.Dotenv)
	out.Hosts, out.Extra = r.list(Prose, "hosts", p.Hosts), r.extra(p.Extra)
	out.Editable, out.Protected = r.list(Prose, "editable", p.Editable), r.list(Prose, "protected", p.Protected)
	out.Tools = rewriteMap(r, p.Tools, func(_ string, t plan.Tool) plan.Tool { return r.tool(t) })
	out.MCP = rewriteMap(r, p.MCP, func(_ string, s plan.Server) plan.Server {
		s.Run, s.Env, s.Extra = r.command(s.Run), r.env(Value, "env", s.Env), r.extra(s.Extra)
		return s
	})
	return &out
}
