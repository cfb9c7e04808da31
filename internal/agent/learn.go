package agent

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/engine"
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
func (a *author) cached(request *decompose.Request) *engine.Draft {
	context, _ := json.Marshal([]any{
		request.Goal, request.Folder, request.Scripts, request.Steps, a.Dir, a.planner.Tools, a.opts.Planning,
		a.modelName(), a.opts.Prompts[llm.Plan], a.Params,
	}, json.Deterministic(true))
	a.key = fmt.Sprintf("%x", sha256.Sum256(context))
	if a.opts.NoCache || context == nil {
		return nil
	}
	tasks, found := a.History.CachedPlan(a.key)
	if !found {
		return nil
	}
	report, problems := a.check(tasks)
	if problems != nil {
		return nil
	}
	return &engine.Draft{Tasks: tasks, Report: report, Cached: true}
}

// modelName is the planning model. A server that is left to choose its own stands for it.
func (a *author) modelName() string {
	return cmp.Or(a.planner.Client.ModelFor(llm.Plan), a.opts.Model.BaseURL, environ.Get(environ.OrInherited(a.opts.Environ), "OPENAI_BASE_URL"))
}

// recall adds to a request what worked for similar goals, and what often fails.
func (a *author) recall(request *decompose.Request) {
	if a.opts.NoLearn {
		return
	}
	for _, goal := range a.History.Similar(a.Masker.Mask(request.Goal), examplesTried) {
		if _, problems := a.check(goal.Tasks); problems != nil { // it was made for other tools
			continue
		}
		request.Advice = append(request.Advice, fmt.Sprintf("A similar goal succeeded with %d tasks, at %s detail.", len(goal.Tasks), goal.Detail))
		request.Example = &decompose.Example{Goal: goal.Text, Tasks: goal.Tasks}
		break
	}
	request.Advice = append(request.Advice, a.History.KnownFailures(a.toolNames(), failuresShown)...)
}

func (a *author) toolNames() []string { return slices.Sorted(maps.Keys(a.planner.Tools)) }

// Learn records how a plan went. Only one that succeeded as it was written is cached.
func (a *author) Learn(d *engine.Draft, result *engine.Result) {
	if result.Status == plan.Cancelled {
		return
	}
	succeeded, tasks := result.Status == plan.Completed, fields.RewriteTasks(d.Tasks, a.Masker.Mask)
	if succeeded && len(result.Repairs) == 0 {
		a.History.CachePlan(a.key, tasks)
	} else {
		a.History.DropPlan(a.key)
	}
	if !a.opts.NoLearn {
		a.History.RecordGoal(history.Goal{
			Text: a.Masker.Mask(a.Base.Goal), Tasks: tasks, Tools: a.toolNames(), Succeeded: succeeded,
			Detail: cmp.Or(a.opts.Planning.Detail, decompose.DefaultDetail), Strategy: string(cmp.Or(a.opts.Planning.Strategy, decompose.Auto)),
			Replans: len(result.Repairs), Tokens: result.Usage.TotalTokens, Took: time.Since(a.began),
		})
	}
}
