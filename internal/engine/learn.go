package engine

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

const (
	examplesTried = 2
	failuresShown = 3
)

// cached returns the plan that last succeeded for the very same request, if it is still valid.
func (a *author) cached(request *decompose.Request) *draft {
	context, _ := json.Marshal([]any{
		request.Goal, request.Folder, request.Scripts, request.Steps, a.dir, a.planner.Tools, a.Planning,
		a.modelName(), a.Prompts[llm.Plan], a.Params,
	}, json.Deterministic(true))
	a.key = fmt.Sprintf("%x", sha256.Sum256(context))
	if a.NoCache || context == nil {
		return nil
	}
	tasks, found := a.history.CachedPlan(a.key)
	if !found {
		return nil
	}
	report, problems := a.check(tasks)
	if problems != nil {
		return nil
	}
	return &draft{Draft: decompose.Draft{Tasks: tasks}, report: report, cached: true}
}

// modelName is the planning model. A server that is left to choose its own stands for it.
func (a *author) modelName() string {
	return cmp.Or(a.planner.Client.ModelFor(llm.Plan), a.Model.BaseURL, environ.Get(a.caller, "OPENAI_BASE_URL"))
}

// recall adds to a request what worked for similar goals, and what often fails.
func (a *author) recall(request *decompose.Request) {
	if a.NoLearn {
		return
	}
	for _, goal := range a.history.Similar(a.masker.Mask(request.Goal), examplesTried) {
		if _, problems := a.check(goal.Tasks); problems != nil { // it was made for other tools
			continue
		}
		request.Advice = append(request.Advice, fmt.Sprintf("A similar goal succeeded with %d tasks, at %s detail.", len(goal.Tasks), goal.Detail))
		request.Example = &decompose.Example{Goal: goal.Text, Tasks: goal.Tasks}
		break
	}
	request.Advice = append(request.Advice, a.history.KnownFailures(a.toolNames(), failuresShown)...)
}

func (a *author) toolNames() []string { return slices.Sorted(maps.Keys(a.planner.Tools)) }

// learn records how a plan went. Only one that succeeded as it was written is cached.
func (a *author) learn(d *draft, result *Result) {
	if result.Status == plan.Cancelled {
		return
	}
	succeeded, tasks := result.Status == plan.Completed, fields.RewriteTasks(d.Tasks, a.masker.Mask)
	if succeeded && len(result.Repairs) == 0 {
		a.history.CachePlan(a.key, tasks)
	} else {
		a.history.DropPlan(a.key)
	}
	if !a.NoLearn {
		a.history.RecordGoal(history.Goal{
			Text: a.masker.Mask(a.base.Goal), Tasks: tasks, Tools: a.toolNames(), Succeeded: succeeded,
			Detail: cmp.Or(a.Planning.Detail, decompose.DefaultDetail), Strategy: string(cmp.Or(a.Planning.Strategy, decompose.Auto)),
			Replans: len(result.Repairs), Tokens: result.Usage.TotalTokens, Took: time.Since(a.began),
		})
	}
}
