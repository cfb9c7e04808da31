package fields

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func TestEveryTaskFieldIsClassified(t *testing.T) {
	var keys []string
	for field := range taskType.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" || field.Tag.Get("plan") == "internal" {
			continue
		}
		keys = append(keys, key)
		if !slices.ContainsFunc(table, func(f Field) bool { return f.Key == key && f.Text != 0 }) {
			t.Errorf("the field %q has no row in the table", key)
		}
	}
	must.Equal(t, len(table), len(keys))
}

// names are the fields that identify something, and so cannot be masked.
var names = []string{
	"Plan.Secrets", "Plan.Targets", "Plan.Builtins", "Axis.Name", "Given.Name",
	"Task.ID", "Task.Dependencies", "Task.After", "Task.Tool", "Task.Pool", "Task.Secrets", "Task.EnvInputs", "Plan.EnvInputs",
	"Origin.Join", "Origin.Members", "Origin.Same", "Origin.Sharers", "Origin.Owner", "Origin.Fixes", "Origin.Reads", "Origin.Gate", "Origin.Key",
}

// populate sets everything that can be reached from v, with text in every string but the names.
func populate(v reflect.Value, text string, depth int) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1)
	case reflect.Interface:
		v.Set(reflect.ValueOf([]any{text, map[string]any{"key": text}}))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem(), text, depth)
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		populate(item, text, depth)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("x-key"), item)
	case reflect.Slice:
		if v.Type() == reflect.TypeFor[jsontext.Value]() {
			v.SetBytes([]byte(`{"default": "` + text + `"}`))
		} else if v.Type().Elem() != taskType || depth < 2 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			populate(v.Index(0), text, depth+1)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if slices.Contains(names, v.Type().Name()+"."+field.Name) {
				populate(value, "name", depth)
			} else if field.IsExported() && field.Tag.Get("json") != "-" {
				populate(value, text, depth)
			}
		}
	}
}

func TestARewriteReachesEveryTextAndLeavesTheOriginal(t *testing.T) {
	var p plan.Plan
	populate(reflect.ValueOf(&p).Elem(), "SECRET", 0)
	p.Tools["script"] = plan.Tool{Run: plan.Command{Script: "SECRET"}}
	p.Tasks = append(p.Tasks, plan.Task{Run: plan.Command{Script: "SECRET"}, Matrix: &plan.Matrix{Axes: []plan.Axis{{Name: "A", Values: []string{"SECRET"}}}}})
	before := string(must.Get(plan.Marshal(&p, false)))
	masked := RewritePlan(&p, func(text string) string { return strings.ReplaceAll(text, "SECRET", "***") })
	for line := range strings.Lines(string(must.Get(plan.Marshal(masked, false)))) {
		if strings.Contains(line, "SECRET") {
			t.Errorf("not masked: %s", line)
		}
	}
	must.Equal(t, string(must.Get(plan.Marshal(&p, false))), before)
}

func TestASetSeesExactlyTheFieldsThatAreSet(t *testing.T) {
	every := Where(func(*Field) bool { return true })
	for _, f := range table {
		var task plan.Task
		populate(f.Of(&task), "x", 0)
		must.Equal(t, strings.Join(every.KeysIn(&task), " "), f.Key)
		every.Clear(&task)
		must.Equal(t, every.AnyIn(&task), false)
	}
}

func BenchmarkIsPlain(b *testing.B) {
	task := &plan.Task{ID: "a", Dependencies: []string{"b"}, Run: plan.Command{Script: "true"}}
	b.Run("probes", func(b *testing.B) {
		for b.Loop() {
			IsPlain(task)
		}
	})
	b.Run("reflection", func(b *testing.B) {
		for b.Loop() {
			for _, p := range detailFields.probes {
				p.field.Of(task).IsZero()
			}
		}
	})
}
