package decompose

import (
	"reflect"
	"slices"
	"testing"

	"example.com/dagrun/internal/fields"
)

func TestThePlannerIsOfferedWhatTheTableAllows(t *testing.T) {
	for _, scripts := range []bool{false, true} {
		planner, server := saying(t, Settings{}, graph("a"))
		must(planner.Plan(t.Context(), Request{Goal: "Go", Scripts: scripts}))(t)
		request := server.Requests()[0]
		for _, f := range fields.Where(func(f *fields.Field) bool { return !slices.Contains(ownForm, f.Key) }).List() {
			want := wantNone
			if (f.Model == fields.Free || f.Model == fields.WithShell && scripts) && !slices.Contains(unoffered, f.Key) {
				want = wantParts
			}
			want(t, request.Text(), "\n- "+f.Key+" (")
			want(t, string(request.Schema), `"required":["`+f.Key+`"]`)
		}
		if scripts {
			wantParts(t, request.Text(), "- matrix", "- sources", "- generates", "- stateless", "- check", "- confirm", "- undo", "- service")
		}
	}
}

func TestEveryOfferedFieldHasAFormThatCanBeRead(t *testing.T) {
	samples := map[string]string{"boolean": "true", "integer": "2", "array": `["x"]`, "string": `"1s"`, "": `"true"`}
	for _, f := range optionalFields(true, false) {
		form, _ := formOf(f)
		value := samples[form.Type]
		if f.Key == "matrix" {
			value = `[{"name":"X","values":["1"]}]`
		}
		task, err := new(Planner).readTask([]byte(`{"id":"a","with":[{"`+f.Key+`":`+value+`}]}`), 1)
		if err != nil || f.Of(&task).IsZero() || form.Type == "string" && f.Type().Kind() != reflect.String && f.Type().Kind() != reflect.Int64 {
			t.Errorf("%s, a %s, as %s: %v", f.Key, f.Type(), value, err)
		}
	}
}

func TestListedFieldsBecomeTheTasksOwn(t *testing.T) {
	planner, _ := saying(t, Settings{}, `{"tasks":[{"id":"a","run":"x","with":[{"stateless":true},
		{"matrix":[{"name":"Z","values":["1","2"]},{"name":"A","values":"${{ tasks.b.output }}"}]}]}],"impossible":null}`)
	wantJSON(t, must(planner.Plan(t.Context(), goal()))(t).Tasks,
		`[{"id":"a","run":"x","matrix":{"Z":["1","2"],"A":"${{ tasks.b.output }}"},"stateless":true}]`)
	for with, want := range map[string]string{
		`"soon"`:                       "list of objects",
		`[{"run":"y"}]`:                `"run" is given twice`,
		`[{"origin":{"model":false}}]`: `unknown field "origin"`,
		`[{"matrix":["linux"]}]`:       `"matrix" must be a list`,
		`[{"matrix":[{"name":"A","values":["1"]},{"name":"A","values":["2"]}]}]`: "one name",
	} {
		_, err := planner.readTask([]byte(`{"id":"a","run":"x","with":`+with+`}`), 1)
		wantError(t, err, want)
	}
}

func TestReasoningAndDescriptionsAreAskedForOnlyOnRequest(t *testing.T) {
	for reasoning, want := range map[bool]func(*testing.T, string, ...string){false: wantNone, true: wantParts} {
		planner, server := saying(t, Settings{Reasoning: reasoning}, graph("a"))
		must(planner.Plan(t.Context(), goal()))(t)
		want(t, server.Requests()[0].Text(), `"reasoning"`, `"description"`)
		want(t, string(server.Requests()[0].Schema), `"reasoning"`, `["id","description"`)
	}
}
