package decompose

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

func TestGoodRepliesTakeOneRequest(t *testing.T) {
	const restart = `[{"id":"a","tool":"restart","args":{"name":"api"}}]`
	for reply, want := range map[string]string{
		`{"tasks":` + restart + `}`: restart,
		"<think>{\"no\":1}</think>\n```json\n{\"tasks\":" + restart + "}\n```":                                                      restart,
		`{"reasoning":null,"tasks":[{"id":"a","run":null,"dependencies":null,"tool":"restart","args":{"name":"api","wait":null}}]}`: restart,
		`{"tasks":[{"id":"a","tool":"restart","args":"{\"name\":\"api\"}"}]}`:                                                       restart,
		`{"tasks":[{"id":1,"inputs":[{"name":"V","value":"$100"}],"run":"echo $V"}]}`:                                               `[{"id":"1","run":"echo $V","env":{"V":"$100"}}]`,
		`{"tasks":[{"id":"a","run":"x","dir":"d","when":"w","check":"c","undo":"u","fallback":[{"id":"b","run":"y"}]}]}`:            `[{"id":"a","run":"x","dir":"d","when":"w","check":{"run":"c"},"fallback":[{"id":"b","run":"y"}],"undo":"u"}]`,
	} {
		planner, _ := saying(t, Settings{}, reply)
		wantJSON(t, must(planner.Plan(t.Context(), goal()))(t).Tasks, want)
	}
}

func TestProblemsGoBackToTheModel(t *testing.T) {
	for reply, want := range map[string]string{
		"I cannot write JSON.":                             "no JSON object",
		`{"tasks":[{"id":"a","run":"true"},{"id":`:         "not valid JSON",
		`{"tasks":"soon"}`:                                 `"/tasks" has the wrong type`,
		`{"tasks":[]}`:                                     "no reason is given",
		`{"tasks":[{"run":"true"}]}`:                       `"id" is missing`,
		`{"tasks":[{"id":"a","tool":"reboot"}]}`:           `unknown tool "reboot"; the tools are: git.log, restart`,
		`{"tasks":[{"id":"a","tool":"restart","args":3}]}`: "must be a JSON object",
		`{"tasks":[{"id":"a","run":"x","confirm":false}]}`: "is no question",
		`{"tasks":[{"id":"a","cmd":"true"}]}`:              "cmd",
		`{"tasks":[{"id":"a","prompt":"Think"}]}`:          `has a "prompt"`,
		`{"tasks":[{"id":"a","description":"Think"}]}`:     "has no action",
		`{"tasks":[{"id":"a","run":"x","fallback":[{"id":"b","run":"y","origin":{"model":false}}]}]}`:    `unknown field "origin"`,
		`{"tasks":[{"id":"a","tool":"git.log"},{"id":"b","run":["echo","${{ tasks.a.output.tail }}"]}]}`: `the output fields of "a" are: head`,
		graph("a", "b", "c"): "limit of 2",
		graph("refused"):     "the caller's problem",
	} {
		planner, server := saying(t, Settings{MaxTasks: 2}, reply, graph("a"))
		request := goal()
		request.Check = func(tasks []plan.Task) []string {
			if tasks[0].ID == "refused" {
				return []string{"the caller's problem"}
			}
			return nil
		}
		if must(planner.Plan(t.Context(), request))(t); len(server.Requests()) != 2 {
			t.Fatalf("%s was accepted", reply)
		}
		wantParts(t, server.Requests()[1].Last().Content, want)
	}
}

func TestCorrectionsAreBounded(t *testing.T) {
	for want, reply := range map[int]modeltest.Reply{
		1 + maxCorrections: modeltest.Text("No."),
		2:                  {Text: graph("a"), Finish: "length"}, // a valid plan, had it not been cut off
	} {
		server := modeltest.New(t, func(modeltest.Request) modeltest.Reply { return reply })
		_, err := plannerFor(t, server, Settings{}).Plan(t.Context(), goal())
		requests := server.Requests()
		if _, unusable := errors.AsType[*UnusableError](err); !unusable || len(requests) != want || len(requests[want-1].Messages) > 4 {
			t.Errorf("%v after %d requests", err, len(requests))
		}
	}
}

func TestModelThatCopiesItsReplyStartsAfresh(t *testing.T) {
	const bad = `{"tasks":[{"id":"a","tool":"reboot"}]}`
	planner, server := saying(t, Settings{}, bad, bad, graph("a"))
	must(planner.Plan(t.Context(), goal()))(t)
	wantParts(t, server.Requests()[1].Text(), bad)
	wantParts(t, server.Requests()[2].Last().Content, "unknown tool", goal().Goal)
	wantNone(t, server.Requests()[2].Text(), bad)
}

func TestLoopingStreamIsEnded(t *testing.T) {
	ended := make(chan struct{})
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		if strings.Contains(r.Text(), "again and again") {
			close(ended)
			return modeltest.Text(graph("a"))
		}
		return modeltest.Reply{Text: graph("a", "a", "a"), Pause: func() string { <-ended; return "" }}
	})
	must(plannerFor(t, server, Settings{}).Plan(t.Context(), goal()))(t)
	wantJSON(t, len(server.Requests()), "2")
}

func TestDependencyThatNamesATool(t *testing.T) {
	for tasks, want := range map[string]string{
		`[{"id":"a","tool":"x"},{"id":"b","tool":"y","dependencies":["x","y"]}]`:                      `["a"]`,
		`[{"id":"a","tool":"x"},{"id":"b","dependencies":["x"]},{"id":"c","tool":"x"}]`:               `["x"]`,
		`[{"id":"a","tool":"x"},{"id":"b","tool":"y","dependencies":["x","b"]},{"id":"x","run":"z"}]`: `["x","b"]`,
	} {
		whole := parsed(t, `{"tasks":`+tasks+`}`)
		resolveToolNames(whole.Tasks)
		wantJSON(t, whole.Tasks[1].Dependencies, want)
	}
}

func TestImpossibleGoal(t *testing.T) {
	for _, reply := range []string{`{"reasoning":{"understanding":"no mail tool"},"tasks":[]}`, `{"tasks":[],"reason":"no mail tool"}`, `{"impossible":"no mail tool"}`} {
		planner, _ := saying(t, Settings{}, reply)
		_, err := planner.Plan(t.Context(), goal())
		if impossible, ok := errors.AsType[*Impossible](err); !ok || impossible.Reason != "no mail tool" {
			t.Errorf("%s: %v", reply, err)
		}
	}
}

func TestShapes(t *testing.T) {
	for _, test := range []struct {
		strategy  Strategy
		bad, good string
	}{
		{Sequential, graph("a", "b:a", "c:a"), graph("c:a,b", "a", "b:a")},
		{Parallel, graph("a", "b:a", "c:b"), graph("a", "b", "c:a,b")},
		{Parallel, graph("a", "b", "c:a"), graph("a", "b")},
		{Hierarchical, graph("a", "b"), `{"tasks":[{"id":"p","subtasks":[{"id":"a","run":"true"}]}]}`},
		{Iterative, graph("test:work", "work"), graph("work", "test:work")},
	} {
		planner, server := saying(t, Settings{Strategy: test.strategy}, test.bad, test.good)
		draft := must(planner.Plan(t.Context(), goal()))(t)
		if len(server.Requests()) != 2 {
			t.Errorf("%s accepted %s", test.strategy, test.bad)
		}
		if first := draft.Tasks[0]; test.strategy == Iterative && (first.Rounds != DefaultRounds || len(first.Subtasks) != 2) {
			t.Errorf("the cycle is %s", asJSON(draft.Tasks))
		}
	}
}

func TestTasksArriveWhileThePlanIsWritten(t *testing.T) {
	whole := graph("a", "b:missing")
	cut := strings.Index(whole, `{"id":"b"`)
	arrived := make(chan struct{})
	server := modeltest.Sequence(t,
		modeltest.Reply{Text: whole[:cut], Pause: func() string { <-arrived; return whole[cut:] }, Finish: "length"},
		modeltest.Text(graph("a", "c:a")))
	var seen []string
	request := goal()
	request.OnTask = func(task plan.Task) {
		if seen = append(seen, task.ID); len(seen) == 1 {
			close(arrived)
		}
	}
	must(plannerFor(t, server, Settings{}).Plan(t.Context(), request))(t)
	if !slices.Equal(seen, []string{"a", "b", "c"}) {
		t.Errorf("saw %v", seen)
	}
}

func TestPlanPrompt(t *testing.T) {
	planner, server := saying(t, Settings{Detail: "high"}, graph("a"), graph("a"))
	planner.Prompts = map[llm.Role]string{llm.Plan: "Plan like a pirate."}
	must(planner.Plan(t.Context(), goal()))(t)
	must(planner.Plan(t.Context(), Request{
		Goal: "Pay $100 with " + secret, Folder: "go.mod", Advice: []string{"Mind the lock."},
	}))(t)
	first, second := server.Requests()[0], server.Requests()[1]
	if first.Messages[0] != second.Messages[0] {
		t.Error("the first message changes with the goal, so it cannot be cached")
	}
	wantParts(t, second.Text(), "pirate", `"tasks"`, "Restart one service", `"enum":["api","web"]`, `"minimum":1`, "head",
		"Pay $100 with ***", "go.mod", "Mind the lock.", prompt("detail-high"))
	wantNone(t, second.Body, "bash", `"run"`, `"prompt"`)
}

func TestBadSettingsAndGoalsMakeNoRequest(t *testing.T) {
	for want, settings := range map[string]Settings{
		"Settings.Strategy": {Strategy: "fast"}, "Settings.Detail": {Detail: "max"}, "Settings.Depth": {Depth: 99},
		"Settings.Rounds": {Rounds: -1}, "Settings.MaxTasks": {MaxTasks: -1}, "Settings.MaxSubtasks": {MaxSubtasks: -1},
		"Settings.MaxSteps": {MaxSteps: -1},
	} {
		planner, _ := saying(t, settings)
		_, err := planner.Plan(t.Context(), goal())
		wantError(t, err, want)
	}
	planner, _ := saying(t, Settings{})
	for want, goal := range map[string]string{"empty": " ", "the limit is": strings.Repeat("x", goalBytes+1)} {
		_, err := planner.Plan(t.Context(), Request{Goal: goal})
		wantError(t, err, want)
	}
}

func TestAnExampleIsShownWholeOrNotAtAll(t *testing.T) {
	for size, want := range map[int]func(*testing.T, string, ...string){1: wantParts, 2 * listBytes: wantNone} {
		planner, server := saying(t, Settings{}, graph("a"))
		request := goal()
		request.Example = &Example{Goal: "Restart the web", Tasks: []plan.Task{
			{ID: "proven", Description: strings.Repeat("x", size), Origin: &plan.Origin{Model: true}},
		}}
		must(planner.Plan(t.Context(), request))(t)
		want(t, server.Requests()[0].Last().Content, "proven", "Restart the web")
		wantNone(t, server.Requests()[0].Text(), `"origin"`)
	}
}
