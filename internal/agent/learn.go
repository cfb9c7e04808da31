package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/reading"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

const (
	examplesTried = 2
	failuresShown = 3
)

// cached returns the plan that last succeeded for the very same request, if it is still valid.
func (a *author) cached(ctx context.Context, request *decompose.Request) *engine.Draft {
	inputs, _ := json.Marshal([]any{
		request.Goal, request.Folder, request.Scripts, request.Steps, a.Dir, a.planner.Tools, a.opts.Planning,
		a.modelName(), a.opts.Prompts[llm.Plan], a.Params,
	}, json.Deterministic(true))
	a.key = fmt.Sprintf("%x", sha256.Sum256(inputs))
	if a.opts.NoCache || inputs == nil {
		return nil
	}
	tasks, basis, found := a.History.CachedPlan(a.key)
	if !found {
		return nil
	}
	report, problems := a.check(tasks)
	if problems != nil || !a.adoptBasis(ctx, basis) {
		return nil
	}
	return &engine.Draft{Tasks: tasks, Report: report, Cached: true}
}

// adoptBasis reports whether all that was read for a stored plan is unchanged. If so, this run's plan rests on it too.
func (a *author) adoptBasis(ctx context.Context, basis []byte) bool {
	var looks []reading.Look
	if json.Unmarshal(basis, &looks) != nil || !a.reader.Unchanged(ctx, looks) {
		return false
	}
	a.inherited = looks
	return true
}

// basis records what this run's plan rests on. It is nil if that cannot be stored.
func (a *author) basis() []byte {
	var looks []reading.Look
	for _, look := range slices.Concat(a.inherited, a.reader.Looks()) {
		if !slices.ContainsFunc(looks, func(other reading.Look) bool { return reflect.DeepEqual(look, other) }) {
			looks = append(looks, look)
		}
	}
	basis, err := json.Marshal(looks)
	if err != nil || a.Masker.Contains(string(basis)) {
		return nil
	}
	return basis
}

// modelName is the planning model. A server that is left to choose its own stands for it.
func (a *author) modelName() string {
	return cmp.Or(a.planner.Client.ModelFor(llm.Plan), a.opts.Model.BaseURL, environ.Get(environ.OrInherited(a.opts.Environ), "OPENAI_BASE_URL"))
}

// recall adds to a request what worked for similar goals, and what often fails.
func (a *author) recall(ctx context.Context, request *decompose.Request) {
	if a.opts.NoLearn {
		return
	}
	for _, goal := range a.History.Similar(a.Masker.Mask(request.Goal), examplesTried) {
		if _, problems := a.check(goal.Tasks); problems != nil || !a.adoptBasis(ctx, goal.Basis) { // other tools, or other files
			continue
		}
		request.Advice = append(request.Advice, fmt.Sprintf("A similar goal succeeded with %d tasks, at %s detail.", len(goal.Tasks), goal.Detail))
		request.Example = &decompose.Example{Goal: goal.Text, Tasks: goal.Tasks}
		break
	}
	request.Advice = append(request.Advice, a.History.KnownFailures(a.toolNames(), failuresShown)...)
}

func (a *author) toolNames() []string { return slices.Sorted(maps.Keys(a.planner.Tools)) }

// Learn records how a plan went. One whose answer reported a gap, or was lost, is never used again,
// and only one that succeeded as it was written is cached.
func (a *author) Learn(d *engine.Draft, result *engine.Result, runErr error) {
	if result.Status == plan.Cancelled {
		return
	}
	goal, tasks, basis := a.Masker.Mask(a.Base.Goal), fields.RewriteTasks(d.Tasks, a.Masker.Mask), a.basis()
	succeeded := result.Status == plan.Completed
	if succeeded && (runErr != nil || reportsGap(result.Answer)) {
		a.History.DropExample(goal, tasks)
		basis = nil
	}
	if succeeded && basis != nil && len(result.Repairs) == 0 {
		a.History.CachePlan(a.key, tasks, basis)
	} else {
		a.History.DropPlan(a.key)
	}
	if !a.opts.NoLearn {
		a.History.RecordGoal(history.Goal{
			Text: goal, Tasks: tasks, Basis: basis, Tools: a.toolNames(), Succeeded: succeeded,
			Detail: cmp.Or(a.opts.Planning.Detail, decompose.DefaultDetail), Strategy: string(cmp.Or(a.opts.Planning.Strategy, decompose.Auto)),
			Replans: len(result.Repairs), Tokens: result.Usage.TotalTokens, Took: time.Since(a.began),
		})
	}
}
