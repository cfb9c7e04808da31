package e2e

import (
	"errors"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/plan"
)

// saved returns a plan as YAML, which is how a person would come to run it.
func (r *modelRig) saved(p *plan.Plan, err error) string {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
	text, err := plan.Marshal(p, true)
	if err != nil {
		r.Fatal(err)
	}
	return string(text)
}

func TestStrategyShapesAreCheckedInCode(t *testing.T) {
	a, b := toolTask("a", "note", ""), toolTask("b", "note", "")
	chain, fork := planReply(a, toolTask("b", "note", "", "a")), planReply(a, b, toolTask("c", "note", "", "a", "b"))
	for strategy, test := range map[decompose.Strategy]struct{ wrong, right, completes string }{
		decompose.Sequential:   {fork, chain, "b"},
		decompose.Parallel:     {chain, fork, "c"},
		decompose.Hierarchical: {chain, planReply(modelTask("phase", `"subtasks": [`+a+`,`+b+`]`), toolTask("c", "note", "", "phase")), "phase/b"},
		decompose.Iterative:    {planReply(a, b), chain, "iterate/b"},
	} {
		t.Run(string(strategy), func(t *testing.T) {
			r := newModelRig(t, test.wrong, test.right)
			r.Planning.Strategy = strategy
			r.run("Go").succeeds().leaves(test.completes + "=completed")
		})
	}
}

func TestStrategyIterativeRepeatsUntilTheCheckPassesOrTheLimit(t *testing.T) {
	cycle := planReply(scriptTask("work", "echo again >> log"), scriptTask("test", "test $(wc -l < log) -ge 3", "work"))
	for rounds, passes := range map[int]bool{2: false, 3: true, 5: true} {
		r := newModelRig(t, cycle)
		r.AllowShell, r.MaxReplans, r.Planning = true, -1, decompose.Settings{Strategy: decompose.Iterative, Rounds: rounds}
		if result := r.run("Go"); (result.err == nil) != passes || strings.Count(r.read("log"), "again") != min(rounds, 3) {
			t.Errorf("with %d rounds the log holds %q, and the error is %v", rounds, r.read("log"), result.err)
		}
	}
}

func TestStrategyIterativeShowsAStepWhyItsLastRoundFailed(t *testing.T) {
	r := newModelRig(t, planReply(modelTask("draft", ""), modelTask("review", "", "draft")),
		stepReply("completed", "first draft"), stepReply("failed", "It is too short."), stepReply("completed", "second draft"), stepReply("completed", "good"))
	r.Planning.Strategy = decompose.Iterative
	r.run("Write").succeeds()
	steps := r.server.Requests(modeltest.Step)
	r.holds("the second draft's request", steps[2].Text(), "It is too short.", "first draft")
	r.holds("the second review's request", steps[3].Text(), "second draft")
}

func TestDepthSplitsSiblingsConcurrently(t *testing.T) {
	r := newModelRig(t)
	r.Planning.Depth, r.NoAnswer = 2, true
	r.follows(func(request modeltest.Request) modeltest.Reply {
		if request.Kind == modeltest.Plan {
			return modeltest.Text(planReply(modelTask("left", ""), modelTask("right", ""), toolTask("end", "deploy", "", "left", "right")))
		}
		r.until("both splits are asked for", func() bool { return len(r.server.Requests(modeltest.Split)) == 2 })
		return modeltest.Text(planReply(toolTask("one", "note", ""), toolTask("two", "note", "", "one")))
	})
	r.run("Go").succeeds().leaves("left/two=completed", "right/two=completed")
	r.wantCalls("note", "note", "note", "note", "deploy")
}

const planToSplit = `
goal: Move the data
tasks:
  - {id: before, tool: note, args: {text: before}}
  - {id: move, dependencies: [before], description: Move everything, check: echo checked > proof}
  - {id: after, tool: deploy, args: {text: "${{ tasks.move.output }}"}}
`

func TestDecomposeGivesAPlanThatRunsWithItsDependentsRewired(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("copy", "note", "${{ tasks.before.output }} copied"), toolTask("after", "note", "moved", "copy")))
	yaml := r.saved(dagrun.Decompose(t.Context(), r.load(planToSplit), "move", r.Options))
	r.wantCalls()
	r.holds("the request", r.asked(modeltest.Split), "Move the data", "Move everything")
	if r.exec(yaml).succeeds().leaves("move/copy=completed"); r.read("proof") == "" {
		t.Errorf("the check was lost:\n%s", yaml)
	}
	r.wantCalls("note before", "note before copied", "note moved", "deploy moved")
}

func TestDecomposeIterativeRepeatsUntilTheTasksOwnCheckPasses(t *testing.T) {
	r := newModelRig(t, planReply(scriptTask("work", "echo again >> log")))
	r.Planning.Strategy = decompose.Iterative
	p := r.load(`tasks: [{id: a, description: Grow it, check: "test $(wc -l < log) -ge 2"}]`)
	if r.exec(r.saved(dagrun.Decompose(t.Context(), p, "a", r.Options))).succeeds(); r.read("log") != "again\nagain\n" {
		t.Errorf("the log holds %q", r.read("log"))
	}
}

func TestDecomposeOfAnUnknownTaskAsksNoModel(t *testing.T) {
	r := newModelRig(t)
	_, err := dagrun.Decompose(t.Context(), r.load(planToSplit), "mvoe", r.Options)
	if _, usage := errors.AsType[*dagrun.UsageError](err); !usage {
		t.Fatalf("the error is %v", err)
	}
	r.holds("the error", err.Error(), `"move"`)
}

func TestDecomposeSendsNoSecretAndKeepsThePlansOwn(t *testing.T) {
	const secret = "written-in-the-plan"
	r := newModelRig(t, planReply(scriptTask("x", "true")))
	p := r.load(`tasks: [{id: a, run: "true", env: {API_TOKEN: ` + secret + `}}]`)
	r.holds("the new plan", r.saved(dagrun.Decompose(t.Context(), p, "a", r.Options)), secret)
	r.lacks("the request", r.asked(modeltest.Split), secret)
}

func TestPlanRunsNothingAndCanBeSavedWithItsTools(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("early", "look", ""), modelTask("a", `"tool": "mark"`)))
	r.Toolbox = r.load(`tools: {mark: {run: echo marked >> proof, read_only: true}}`)
	yaml := r.saved(dagrun.Plan(t.Context(), "Mark", r.Options))
	r.wantCalls()
	r.Toolbox = nil
	if r.exec(yaml).succeeds(); r.read("proof") != "marked\n" {
		t.Errorf("the tool left %q", r.read("proof"))
	}
}

func TestPlanMayHoldTasksWithOnlyADescription(t *testing.T) {
	r := newModelRig(t, planReply(modelTask("a", ""), modelTask("b", "", "a")))
	r.holds("the plan", r.saved(dagrun.Plan(t.Context(), "Think", r.Options)), "Do b")
}

func TestDecomposeReadsNoFileThatTheModelNames(t *testing.T) {
	r := newModelRig(t, planReply(modelTask("x", `"plan": "private.yaml"`)), planReply(scriptTask("x", "true")))
	r.write("private.yaml", "private-words: 1")
	r.saved(dagrun.Decompose(t.Context(), r.load(`tasks: [{id: a, run: "true", interactive: true}]`), "a", r.Options))
	r.holds("the correction", r.asked(modeltest.Split), "only a person's task")
	r.lacks("the correction", r.asked(modeltest.Split), "private-words")
}
