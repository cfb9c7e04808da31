package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

func TestBudgetsHoldUnderConcurrencyAndStopResumably(t *testing.T) {
	const steps = 16
	for flag, limits := range map[string]llm.Config{"Config.MaxCalls": {MaxCalls: 5}, "Config.MaxTokens": {MaxTokens: 900}} {
		t.Run(flag, func(t *testing.T) {
			r := newAgentRig(t)
			r.follows(func(modeltest.Request) modeltest.Reply { return stepDone("thought") })
			yaml := "tasks:\n"
			for i := range steps {
				yaml += fmt.Sprintf("  - {id: s%d, prompt: Think, retry: {attempts: 3}, fallback: [{id: f%[1]d, tool: deploy}]}\n", i)
			}
			r.Concurrency, r.Model.MaxCalls, r.Model.MaxTokens = 8, limits.MaxCalls, limits.MaxTokens
			result := r.replan(yaml).fails(flag)
			completed := 0
			for task := range result.Tasks() {
				if task.Status == plan.Completed && task.Output == "thought" {
					completed++
				}
			}
			_, spent := errors.AsType[*llm.BudgetError](result.err)
			if u := result.Usage; !spent || completed == 0 || completed != len(r.server.Requests()) || u.Calls > max(limits.MaxCalls, limits.MaxTokens) || limits.MaxTokens > 0 && u.TotalTokens > limits.MaxTokens {
				t.Errorf("%d steps completed, for %+v", completed, u)
			}
			r.Model.MaxCalls, r.Model.MaxTokens = 0, 0
			if r.resume().succeeds(); len(r.server.Requests()) != steps {
				t.Errorf("there were %d requests in all", len(r.server.Requests()))
			}
			r.wantCalls()
		})
	}
}

func TestBudgetThatStopsAGoalLeavesItsAnswerToTheResume(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "note", "kept"), modelTask("b", "", "a")), stepReply("completed", ""))
	r.Model.MaxCalls = 1
	r.run("Go").fails("Config.MaxCalls").leaves("a=completed")
	r.Model.MaxCalls, r.Agent = 0, true
	if answer := r.resume().succeeds().Answer; answer != closingAnswer {
		t.Errorf("the answer is %q", answer)
	}
	r.holds("the request for the answer", r.asked(modeltest.Answer), "kept")
	r.wantCalls("note kept")
}

func TestBudgetOfTimeCoversPlanning(t *testing.T) {
	r := newModelRig(t)
	r.follows(func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Raw: func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }}
	})
	r.Timeout = 100 * time.Millisecond
	r.run("Go").fails("100ms")
}

func (r *modelRig) batch(ctx context.Context, goals ...string) (dagrun.BatchResult, error) {
	return dagrun.Batch(goals, func(goal string) (*dagrun.Result, error) { return dagrun.Run(ctx, goal, r.Options) })
}

func TestBatchGoesOnAfterAFailureWithABudgetForEachGoal(t *testing.T) {
	works := planReply(toolTask("a", "note", ""))
	r := newModelRig(t, works, `{"tasks": [], "reason": "No."}`, works, works)
	r.Model.MaxCalls = 2
	items, err := r.batch(t.Context(), "One", "Two", "Three", "Four")
	if err != nil || items.SuccessRate() != 0.75 || items[1].Err == nil {
		t.Errorf("got %+v and %v", items, err)
	}
}

func TestBatchStopsAtBadToolsOrACancellation(t *testing.T) {
	r := newModelRig(t)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if items, err := r.batch(cancelled, "One", "Two"); len(items) > 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("got %+v and %v", items, err)
	}
	r.Toolbox = &plan.Plan{Builtins: []string{"teleport"}}
	if items, err := r.batch(t.Context(), "One", "Two"); len(items) > 0 || err == nil {
		t.Errorf("got %+v and %v", items, err)
	}
}
