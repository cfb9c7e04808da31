package decompose

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

func parsed(t *testing.T, text string) *plan.Plan {
	t.Helper()
	return must(plan.Parse([]byte(text), "plan.json"))(t)
}

func TestSplitKeepsGuardsAndEdges(t *testing.T) {
	whole := parsed(t, `{"goal":"Ship it","pools":{"p":1},"tasks":[
		{"id":"version","run":"echo 1"},
		{"id":"ship","run":["ship","${{ tasks.version.output }}"],"pool":"p","confirm":"Sure?","timeout":"1m","check":"ok","undo":"back","once":true},
		{"id":"tell","run":["echo","${{ tasks.ship.output }}"]}]}`)
	before := asJSON(whole)
	planner, server := saying(t, Settings{}, graph("a", "b:a"))
	split := must(planner.Split(t.Context(), whole, "ship", Request{Scripts: true}))(t)
	wantJSON(t, split.Tasks[1], `{"id":"ship","dependencies":["version"],"subtasks":[`+
		`{"id":"a","run":"true"},{"id":"b","dependencies":["a"],"run":"true"}],`+
		`"pool":"p","confirm":"Sure?","timeout":60,"check":{"run":"ok"},"undo":"back","once":true}`)
	wantJSON(t, whole, before)
	report := validate.Plan(split, validate.Options{})
	if err := report.Err(); err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{"ship/a", "ship/b"} {
		if sub := report.Plan.Tasks[report.Index[id]]; !sub.Once || sub.Timeout != whole.Tasks[1].Timeout {
			t.Errorf("%s lost a guard: %s", id, asJSON(sub))
		}
	}
	wantParts(t, server.Requests(modeltest.Split)[0].Last().Content, "Ship it", `"id":"version"`, `"id":"ship"`, `"id":"tell"`)
}

func TestSplitMovesInteractiveToTheCommands(t *testing.T) {
	planner, _ := saying(t, Settings{}, graph("a"))
	whole := parsed(t, `{"tasks":[{"id":"login","run":"x","interactive":true}]}`)
	wantJSON(t, must(planner.Split(t.Context(), whole, "login", Request{Scripts: true}))(t).Tasks,
		`[{"id":"login","subtasks":[{"id":"a","run":"true","interactive":true}]}]`)
}

func TestSplitNestedTaskIntoACycle(t *testing.T) {
	planner, _ := saying(t, Settings{Strategy: Iterative, Rounds: 5}, graph("work"))
	whole := parsed(t, `{"tasks":[{"id":"p","subtasks":[{"id":"c","prompt":"Polish","check":"ok"}]}]}`)
	wantJSON(t, must(planner.Split(t.Context(), whole, "p/c", Request{}))(t).Tasks[0].Subtasks,
		`[{"id":"c","description":"Polish","subtasks":[{"id":"work","run":"true"}],"check":{"run":"ok"},"rounds":5}]`)
}

func TestSplitRefusesBeforeAsking(t *testing.T) {
	whole := parsed(t, `{"tasks":[{"id":"p","subtasks":[{"id":"c","run":"x"}]},{"id":"g","group":true},
		{"id":"cached","run":"x","sources":["*.go"]},{"id":"pay","run":"x","once":true}]}`)
	planner, _ := saying(t, Settings{Strategy: Iterative})
	for id, want := range map[string]string{"nope": "no such task", "p": `"p/c"`, "g": "group", "cached": "sources", "pay": "once"} {
		_, err := planner.Split(t.Context(), whole, id, Request{})
		if _, ok := errors.AsType[*SplitError](err); !ok {
			t.Errorf("%s: %v", id, err)
		}
		wantError(t, err, want)
	}
}

func TestSiblingsSplitTogetherDownToDepth(t *testing.T) {
	var siblings sync.WaitGroup
	siblings.Add(2)
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		if r.Kind == modeltest.Plan {
			return modeltest.Text(`{"tasks":[{"id":"a","description":"Big"},{"id":"b","description":"Big"},{"id":"c","run":"true"},{"id":"d","description":"Small","complexity":2}]}`)
		}
		if strings.HasSuffix(r.Last().Content, `"Big"}`) {
			siblings.Done()
			siblings.Wait()
		}
		return modeltest.Text(`{"tasks":[{"id":"x","description":"Part"},{"id":"y","run":"true"}]}`)
	})
	draft := must(plannerFor(t, server, Settings{Depth: 3}).Plan(t.Context(), Request{Goal: "Do much", Steps: true}))(t)
	if splits, deepest := len(server.Requests(modeltest.Split)), draft.Tasks[1].Subtasks[0].Subtasks; splits != 4 || len(deepest) != 2 || countTasks(draft.Tasks) != 8 {
		t.Errorf("%d splits gave %s", splits, asJSON(draft.Tasks))
	}
}

func TestRecursionKeepsToMaxTasks(t *testing.T) {
	server := modeltest.New(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Text(`{"tasks":[{"id":"a","description":"Big"},{"id":"b","description":"Big"}]}`)
	})
	draft := must(plannerFor(t, server, Settings{Depth: 8, MaxTasks: 7}).Plan(t.Context(), Request{Goal: "Do much", Steps: true}))(t)
	if count := countTasks(draft.Tasks); count != 7 {
		t.Errorf("%d tasks", count)
	}
}
