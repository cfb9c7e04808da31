package decompose

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func step() *scheduler.Incident {
	return &scheduler.Incident{
		Goal: "Report on /data/q3.csv", Task: &plan.Task{ID: "sum", Description: "Sum it up"},
		Inputs: []scheduler.Input{{ID: "count", Status: plan.Completed, Output: "42 rows"}},
	}
}

func failing(err error) *workshop.Workshop {
	return &workshop.Workshop{Call: func(context.Context, string, plan.Args) (string, error) { return "", err }}
}

func TestStepEndsWithAnExplicitStatus(t *testing.T) {
	planner, server := saying(t, Settings{}, "All done, it worked!", `{"status":"completed","output":{"rows":42}}`, `{"status":"failed","output":"no such file"}`)
	if output := must(planner.Step(t.Context(), step(), failing(nil)))(t); output != `{"rows":42}` {
		t.Errorf("the output is %q", output)
	}
	_, err := planner.Step(t.Context(), step(), failing(nil))
	wantError(t, err, "no such file")
	first, correction := server.Requests()[0], server.Requests()[1]
	wantParts(t, first.Text(), "/data/q3.csv", "42 rows", "Sum it up")
	if first.Schema != nil || len(first.Tools) != 2 || correction.Schema == nil || correction.Tools != nil {
		t.Error("a request must have either tools or a schema")
	}
}

func TestToolErrorGoesBackToTheModel(t *testing.T) {
	server := modeltest.Sequence(t,
		modeltest.Calls(modeltest.Call{Name: "git_log", Args: `{"n":9007199254740993}`}),
		modeltest.Text(`{"status":"completed","output":"no history"}`))
	call := func(_ context.Context, tool string, args plan.Args) (string, error) {
		return "", fmt.Errorf("%s %v %s", tool, args, strings.Repeat("x", 1<<20))
	}
	must(plannerFor(t, server, Settings{}).Step(t.Context(), step(), &workshop.Workshop{Call: call}))(t)
	result := server.Requests()[1].Last().Content
	wantParts(t, result, `Error: git.log {"n":9007199254740993}`)
	if len(result) > 2*errorBytes {
		t.Errorf("the error has %d bytes", len(result))
	}
}

func TestStepStops(t *testing.T) {
	for _, test := range []struct {
		cause    error
		want     string
		requests int
	}{
		{fmt.Errorf("declined: %w", workshop.ErrStop), "declined", 1},
		{context.Canceled, "canceled", 1},
		{errors.New("try again"), "Settings.MaxSteps", 3},
	} {
		server := modeltest.New(t, func(modeltest.Request) modeltest.Reply { return modeltest.Calls(modeltest.Call{Name: "git_log"}) })
		_, err := plannerFor(t, server, Settings{MaxSteps: 2}).Step(t.Context(), step(), failing(test.cause))
		wantError(t, err, test.want)
		if made := len(server.Requests()); made != test.requests || errors.Is(err, test.cause) != (made == 1) {
			t.Errorf("%v after %d requests", err, made)
		}
	}
}

func TestAnswerStreamsAndSeesFailures(t *testing.T) {
	const answer = "The upload failed, so nothing was published."
	results := Results{Goal: "Publish", Status: plan.Failed, Error: "upload failed"}
	for i := range 1000 {
		results.Tasks = append(results.Tasks, scheduler.Input{ID: fmt.Sprint("part", i), Status: plan.Completed, Output: strings.Repeat("x", 5000)})
	}
	results.Tasks = append(results.Tasks, scheduler.Input{ID: "tell", Status: plan.Blocked}, scheduler.Input{ID: "upload", Status: plan.Failed, Output: "403"})
	planner, server := saying(t, Settings{}, "<think>hm</think>"+answer)
	var deltas []string
	got := must(planner.Answer(t.Context(), results, func(delta string) { deltas = append(deltas, delta) }))(t)
	if got != answer || len(deltas) < 2 || strings.Join(deltas, "") != answer {
		t.Errorf("got %q from %q", got, deltas)
	}
	text := server.Requests(modeltest.Answer)[0].Text()
	wantParts(t, text, "upload (failed)", "403", "tell (blocked)", "part999", "more, not shown")
	if len(text) > 2*resultBytes {
		t.Errorf("the prompt has %d bytes", len(text))
	}
}
