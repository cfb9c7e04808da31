package decompose

import (
	"context"
	"errors"
	"slices"
	"strings"

	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Results is how a run ended.
type Results struct {
	Goal   string
	Status plan.Status
	Error  string
	// Tasks are in the plan's order. A failed one has its error as Output.
	Tasks []scheduler.Input
}

// Answer has the model answer the goal from a run's results. onDelta, if not nil, receives the text as it comes.
func (p *Planner) Answer(ctx context.Context, results Results, onDelta func(string)) (string, error) {
	var done, failed, unfinished []scheduler.Input
	for _, task := range results.Tasks {
		switch {
		case task.Status.Done():
			done = append(done, task)
		case task.Status == plan.Failed:
			failed = append(failed, task)
		default:
			unfinished = append(unfinished, task)
		}
	}
	if len(done) > resultBytes/minItemBytes {
		slices.Reverse(done) // not all will be shown, and the last tasks hold the conclusions
	}
	request := llm.Request{
		Role: llm.Answer,
		Messages: p.messages(llm.Answer, []string{prompt("answer-format")},
			section("Results", p.results(done, resultBytes)),
			section("Work that went wrong or was not done", p.results(append(failed, unfinished...), listBytes)),
			section("How the run ended", strings.TrimSpace(string(results.Status)+"\n"+quoted(p.clip(results.Error, errorBytes)))),
			section("Goal", p.clip(results.Goal, goalBytes))),
	}
	if onDelta != nil {
		request.OnText = func(delta string) error {
			onDelta(delta)
			return nil
		}
	}
	answer, err := p.Client.Complete(ctx, request)
	if err == nil && answer == "" {
		err = errors.New("the model's answer was empty")
	}
	return strings.TrimSpace(answer), err
}
