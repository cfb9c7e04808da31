package decompose

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// Strict mode requires every key of an object, and twenty nulls in each task would cost more than the plan.
// So a task lists the optional fields that it uses under this key, each as an object of its own.
const optionsKey = "with"

var (
	// ownForm are the fields that the menu's kinds of task cover.
	ownForm = []string{"id", "dependencies", "run", "env", "tool", "args", "prompt", "subtasks"}
	// unoffered are accepted, but not suggested. Pools and rounds come from the caller, repairs do what a fallback would,
	// "optional" would let a run pass with part of its goal undone, and the rest change little in a model's plan.
	unoffered = []string{"pool", "rounds", "fallback", "optional", "group", "replaceable", "estimate", "complexity"}
)

// optionalFields returns the other fields that a model may set. Those that need a yes come only with scripts.
func optionalFields(scripts, described bool) []*fields.Field {
	return fields.Where(func(f *fields.Field) bool {
		allowed := f.Model == fields.Free || f.Model == fields.WithShell && scripts
		return allowed && !slices.Contains(ownForm, f.Key) && !slices.Contains(unoffered, f.Key) && (f.Key != "description" || !described)
	}).List()
}

// formOf returns the schema of a field's value, and the same in words.
func formOf(f *fields.Field) (*schema, string) {
	switch f.Type() {
	case reflect.TypeFor[bool]():
		return typed("boolean"), "true"
	case reflect.TypeFor[*plan.Retry]():
		return typed("integer"), "attempts in all"
	case reflect.TypeFor[int]():
		return typed("integer"), "a number"
	case reflect.TypeFor[[]string]():
		return listOf(text()), "a list"
	case reflect.TypeFor[plan.Duration]():
		return text(), `such as "90s"`
	case reflect.TypeFor[*plan.Check]():
		return either(text(), record(field{"run", text()}, field{"every", text()})), `text, or {"run":...,"every":"1s"} to poll`
	case reflect.TypeFor[*plan.Matrix]():
		return listOf(record(field{"name", text()}, field{"values", either(listOf(text()), text())})), prompt("form-matrix")
	}
	return text(), "text"
}

func optionSchema(options []*fields.Field) *schema {
	var choices []*schema
	for _, f := range options {
		form, _ := formOf(f)
		choices = append(choices, record(field{f.Key, form}))
	}
	return atMost(len(options), either(choices...))
}

func describeOptions(options []*fields.Field) string {
	var lines []string
	for _, f := range options {
		_, form := formOf(f)
		lines = append(lines, fmt.Sprintf("%s (%s): %s", f.Key, form, f.Help()))
	}
	return section(prompt("task-options"), bullets(lines))
}

// liftOptions moves a task's listed fields to where a plan file has them.
func liftOptions(task map[string]jsontext.Value) error {
	listed := task[optionsKey]
	delete(task, optionsKey)
	if listed.Kind() == '{' {
		listed = jsontext.Value("[" + string(listed) + "]")
	}
	var options []map[string]jsontext.Value
	if listed != nil && listed.Kind() != 'n' && json.Unmarshal(listed, &options) != nil {
		return errors.New(`"with" must be a list of objects, such as [{"timeout":"5m"}]`)
	}
	for _, option := range options {
		for _, key := range slices.Sorted(maps.Keys(option)) {
			if earlier, given := task[key]; given && string(earlier) != string(option[key]) {
				return fmt.Errorf("%q is given twice", key)
			}
			task[key] = option[key]
		}
	}
	if task["matrix"].Kind() != '[' {
		return nil
	}
	var axes []struct {
		Name   string         `json:"name"`
		Values jsontext.Value `json:"values"`
	}
	if json.Unmarshal(task["matrix"], &axes, json.RejectUnknownMembers(true)) != nil {
		return errors.New(`"matrix" must be a list of {"name":...,"values":[...]}`)
	}
	// Written out, since a map would lose the order of the axes.
	members := make([]string, len(axes))
	for i, axis := range axes {
		members[i] = asJSON(axis.Name) + ":" + asJSON(axis.Values)
	}
	task["matrix"] = jsontext.Value("{" + strings.Join(members, ",") + "}")
	if !task["matrix"].IsValid() {
		return errors.New(`two axes of "matrix" have one name`)
	}
	return nil
}
