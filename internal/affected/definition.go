package affected

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// earlierPlan returns the plan as it was at the revision, or why no task can be compared with it.
func (f *finder) earlierPlan() (_ *validate.Report, doubt string) {
	file := f.Report.Plan.File
	if file == "" {
		return nil, "the plan has no file to compare"
	}
	if ch, changed := f.changes.to(fresh.Physical(f.Toolbox)); changed {
		return nil, f.describe(ch)
	}
	loaded, err := plan.LoadFS(f.changes, file)
	var earlier *validate.Report
	if err == nil {
		loaded.Dir = f.Report.Plan.Dir
		earlier = f.Validate(loaded)
		err = earlier.Err()
	}
	if problems, _ := errors.AsType[plan.Diagnostics](err); len(problems) > 0 {
		first := problems[slices.IndexFunc(problems, func(d plan.Diagnostic) bool { return d.Severity == plan.Error })]
		return nil, fmt.Sprintf("%s cannot be compared with %s: %s", filepath.Base(file), f.Revision, first.Message)
	}
	return earlier, ""
}

// compared are the fields that can change what a task does. Its parameters count by their values, in its env.
var compared = fields.Where(func(f *fields.Field) bool {
	return !slices.Contains([]string{"description", "estimate", "complexity", "params"}, f.Key)
})

// definitionChange says how a task's definition differs from that at the revision, or returns "".
func (f *finder) definitionChange(t *plan.Task) string {
	earlier := f.earlier.Index.Finder(f.earlier.Plan.Tasks)(t.ID)
	if earlier == nil {
		return "it is a new task"
	}
	now, then := f.definition(f.Report.Plan, t), f.definition(f.earlier.Plan, earlier)
	for _, pair := range [][2]definition{{now, then}, {then, now}} {
		for _, part := range pair[0] {
			if !slices.Contains(pair[1], part) {
				return part.name + " changed"
			}
		}
	}
	return ""
}

// definition is all that a plan says of a task, each part as JSON.
type definition []struct{ name, value string }

func (f *finder) definition(p *plan.Plan, t *plan.Task) (d definition) {
	add := func(name string, values ...any) {
		text, _ := json.Marshal(values, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // they are parts of a plan, which is JSON
		d = append(d, struct{ name, value string }{name, string(text)})
	}
	filled := *f.fill(p, t)
	filled.Matrix = t.Matrix
	if !runsAnything(t) {
		filled.Env, filled.Dotenv = nil, nil
	} else {
		filled.Secrets, filled.EnvInputs = fields.Union(t.Secrets, p.Secrets), fields.Union(t.EnvInputs, p.EnvInputs)
	}
	for field := range compared.In(&filled) {
		add(fmt.Sprintf("its %q", field.Key), field.Of(&filled).Interface())
	}
	add("its place in the plan", t.From().Members, t.From().Gate)
	t.Walk(func(t *plan.Task) {
		_, declared := p.Tools[t.Tool]
		switch {
		case declared:
			add("its tool", fields.ToolsWithParams(map[string]plan.Tool{t.Tool: p.Tools[t.Tool]}, f.paramsOf(p)))
		case t.Tool != "":
			add("its tool", p.MCP, p.Hosts)
		case t.IsStep():
			add("its step", t.Description, p.Goal, p.Tools, p.MCP, p.Builtins, p.Hosts)
		}
	})
	return d
}
