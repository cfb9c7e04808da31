package decompose

import (
	"strings"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/plan"
)

const restartWeb = `{"id":"a","tool":"restart","args":{"name":"web"}}`

func afterRestart(goal string) Request {
	tasks := []plan.Task{{ID: "proven", Tool: "restart", Args: plan.Args{"name": "api"}, Origin: &plan.Origin{Model: true}}}
	return Request{Goal: goal, Example: &Example{Goal: "Restart the api", Tasks: tasks}}
}

func TestAnExampleShortensThePrompt(t *testing.T) {
	planner, server := saying(t, Settings{}, `{"tasks":[`+restartWeb+`]}`, `{"tasks":[`+restartWeb+`]}`)
	draft := must(planner.Plan(t.Context(), afterRestart("Restart the web")))(t)
	must(planner.Plan(t.Context(), Request{Goal: "Restart the web"}))(t)
	short, full := server.Requests()[0], server.Requests()[1]
	wantParts(t, short.Text(), `{"tasks":[{"id":"proven","dependencies":[],"tool":"restart","args":{"name":"api"}}]}`, "Restart one service", "git.log")
	wantNone(t, short.Text(), "Show commits", prompt("example-tool"), "reasoning")
	wantNone(t, string(short.Schema), "git.log", "reasoning")
	wantParts(t, draft.Reasoning.Understanding, "Restart the api")
	wantParts(t, full.Text(), "Show commits")
}

func TestAnExampleKeepsTheToolsThatNewWordsSuggest(t *testing.T) {
	planner, server := saying(t, Settings{}, `{"tasks":[`+restartWeb+`,{"id":"b","tool":"git.log"}]}`)
	must(planner.Plan(t.Context(), afterRestart("Restart the web, and list its commits")))(t)
	wantParts(t, string(server.Requests()[0].Schema), "git.log")
}

func TestAnExampleRulesOutNoTool(t *testing.T) {
	planner, _ := saying(t, Settings{}, `{"tasks":[{"id":"b","tool":"git.log"}]}`)
	if draft := must(planner.Plan(t.Context(), afterRestart("Restart the web")))(t); draft.Corrections != 0 {
		t.Errorf("%d corrections", draft.Corrections)
	}
}

func TestAllToolsFollowWhenAnExampleDoesNotDo(t *testing.T) {
	const both = `{"tasks":[` + restartWeb + `,{"id":"b","tool":"git.log"}]}`
	for name, first := range map[string]modeltest.Reply{
		"no tasks":     modeltest.Text(`{"tasks":[]}`),
		"impossible":   modeltest.Text(`{"tasks":[],"reason":"a tool is missing"}`),
		"no such tool": modeltest.Text(`{"tasks":[` + restartWeb + `,{"id":"c","tool":"diff"}]}`),
		"prose":        modeltest.Text("Sorry."),
		"cut off":      {Text: `{"tasks":[` + restartWeb, Finish: "length"},
	} {
		server := modeltest.Sequence(t, first, modeltest.Text(both))
		request, seen := afterRestart("Restart the web, and say what changed"), 0
		request.OnTask = func(task plan.Task) {
			if task.ID == "a" {
				seen++
			}
		}
		draft := must(plannerFor(t, server, Settings{}).Plan(t.Context(), request))(t)
		if len(draft.Tasks) != 2 || draft.Corrections != 1 || seen != 1 {
			t.Errorf("%s: %d tasks, the first seen %d times, after %d corrections", name, len(draft.Tasks), seen, draft.Corrections)
		}
		wantParts(t, server.Requests()[1].Text(), "Show commits")
	}
}

func TestAnExampleThatIsTooLongIsLeftOut(t *testing.T) {
	planner, server := saying(t, Settings{}, `{"tasks":[`+restartWeb+`]}`)
	request := afterRestart("Restart the web")
	request.Example.Tasks[0].Args["name"] = strings.Repeat("x", 2*listBytes)
	must(planner.Plan(t.Context(), request))(t)
	wantNone(t, server.Requests()[0].Text(), "proven")
}
