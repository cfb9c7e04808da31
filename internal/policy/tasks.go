package policy

import (
	"fmt"
	"strings"
	"time"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/plan"
)

// A field that the table does not open to a model is forbidden.
var (
	forbiddenFields = fields.Where(func(f *fields.Field) bool { return f.Model == fields.Never })
	shellFields     = fields.Where(func(f *fields.Field) bool { return f.Model == fields.WithShell })
	confiningFields = fields.With(fields.Confines)
	updatableFields = fields.With(fields.Updatable)
	fixedFields     = fields.Where(func(f *fields.Field) bool { return !f.Has(fields.Updatable) })
	patientFields   = fields.Where(func(f *fields.Field) bool { return !f.Has(fields.Eager) })
)

func keysIn(set fields.Set, t *plan.Task) string { return strings.Join(set.KeysIn(t), ", ") }

// Adopt returns a copy of tasks, marked at every depth as written by a model.
func Adopt(tasks []plan.Task) []plan.Task {
	adopted := make([]plan.Task, len(tasks))
	for i := range tasks {
		adopted[i] = fields.Rename(&tasks[i], func(id string) string { return id })
		adopted[i].Walk(func(t *plan.Task) {
			t.Origin = &plan.Origin{Model: true, Confined: confiningFields.KeysIn(t) != nil}
		})
	}
	return adopted
}

// Vet judges what a model's own tasks ask for. Nothing allows the problems; a person's yes allows the rest.
func Vet(tasks []plan.Task, allowShell bool) (problems, needsYes []string) {
	for i := range tasks {
		tasks[i].Walk(func(t *plan.Task) {
			if forbidden := keysIn(forbiddenFields, t); forbidden != "" {
				problems = append(problems, fmt.Sprintf("task %q has %s, which only a person's task may have", t.ID, forbidden))
			}
			if problem := neverSeen(t); problem != "" && !allowShell {
				problems = append(problems, problem)
			}
			if powers := keysIn(shellFields, t); powers != "" && !allowShell {
				needsYes = append(needsYes, fmt.Sprintf("task %q has its own %s (%s allows this)", t.ID, powers, option.AllowShell))
			}
		})
	}
	return problems, needsYes
}

// VetSplit judges a person's tasks after a model has split one. It must come before
// validation, which would read an included file and show its problems to the model.
func VetSplit(before, after []plan.Task) (problems []string) {
	includes := func(tasks []plan.Task) (n int) {
		(&plan.Task{Subtasks: tasks}).Walk(func(t *plan.Task) {
			if t.Plan != "" {
				n++
			}
		})
		return n
	}
	if includes(after) > includes(before) {
		return []string{`a subtask has "plan", which only a person's task may have`}
	}
	return nil
}

// MayPlanScripts reports whether a planner is invited to write scripts. They still need what Vet says.
func MayPlanScripts(tools int, allowShell bool) bool { return tools == 0 || allowShell }

// MayStartEarly reports whether a task may start while its plan is still being written: a plain call of a read-only tool.
func MayStartEarly(t *plan.Task, tool plan.Tool) bool {
	return tool.ReadOnly && patientFields.KeysIn(t) == nil
}

// MayChange reports whether a model may replace, skip, remove or rewrite a task unasked.
func MayChange(t *plan.Task) bool { return !isPersons(t) || t.Replaceable }

func isPersons(t *plan.Task) bool { return !t.From().Model || t.From().Guarded }

// defaultTimeLimit bounds a model's task that has no timeout, since nobody has read it for a loop without an end.
const defaultTimeLimit = plan.Duration(10 * time.Minute)

// TimeLimit is how long one script or call of a task may take. Zero means no limit.
func TimeLimit(t *plan.Task) plan.Duration {
	if t.Timeout == 0 && t.From().Model && !t.IsStep() {
		return defaultTimeLimit
	}
	return t.Timeout
}
