package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// pausedPlan streams the tasks, and holds back the rest of the plan until a call has been made.
func (r *modelRig) pausedPlan(awaited string, tasks []string, rest ...string) modeltest.Reply {
	return modeltest.Reply{Text: strings.TrimSuffix(planReply(tasks...), "]}"), Pause: func() string {
		r.until(awaited+" is called", func() bool { return slices.Contains(r.called(), awaited) })
		return strings.Join(append([]string{""}, rest...), ",") + "]}"
	}}
}

func TestEarlyReadsAreKept(t *testing.T) {
	r := newModelRig(t)
	r.gives(r.pausedPlan("look 1+", []string{toolTask("a", "look", `{"n": 1}`), toolTask("b", "look", "${{ tasks.a.output.n }}+")}, toolTask("c", "note", "${{ tasks.b.output }}!")))
	r.run("Go").succeeds()
	r.wantCalls(`look {"n": 1}`, "look 1+", "note 1+!")
}

func TestEarlyReadIsDiscardedWithAllThatReadItWhenItsTaskChanges(t *testing.T) {
	r := newModelRig(t)
	reader := toolTask("b", "look", "${{ tasks.a.output }}+")
	r.gives(r.pausedPlan("look old+", []string{toolTask("a", "look", "old"), reader}, toolTask("c", "teleport", "")))
	r.says(planReply(toolTask("a", "look", "new"), reader))
	if got := r.run("Go").succeeds().Task("b").Output; got != "new+" {
		t.Errorf("the reader gave %q", got)
	}
	r.wantCalls("look old", "look old+", "look new", "look new+")
}

func TestEarlyStartIsOnlyForReadsThatWaitForNothingElse(t *testing.T) {
	r := newModelRig(t)
	r.gives(r.pausedPlan("look free", []string{
		toolTask("write", "note", ""), toolTask("behind", "look", "behind", "write"), toolTask("ahead", "look", "ahead", "later"),
		modelTask("asks", `"tool": "look", "confirm": "Sure?"`), modelTask("step", ""), scriptTask("script", "echo ran > proof"), toolTask("free", "look", "free"),
	}, toolTask("later", "note", "")))
	r.run("Go").fails("needs a yes")
	r.wantCalls("look free")
	if r.read("proof") != "" || len(r.seen(scheduler.TaskStarted)) > 0 {
		t.Error("a task started")
	}
}

func TestEarlyReadIsStoppedWhenPlanningFails(t *testing.T) {
	r := newModelRig(t)
	r.Tools = append(r.Tools, tool.New("hang", "Hang.", func(ctx context.Context, _ textArgs) (string, error) {
		r.change(func() { r.calls = append(r.calls, "hang") })
		<-ctx.Done()
		return "", ctx.Err()
	}).ReadOnly())
	r.gives(r.pausedPlan("hang", []string{toolTask("a", "hang", "")}, toolTask("b", "teleport", "")))
	r.says(`{"tasks": [], "reason": "It cannot be done."}`)
	if r.run("Go").fails("It cannot be done."); r.events[len(r.events)-1].Type != scheduler.RunFinished || len(r.seen(scheduler.ToolFinished)) != 1 {
		t.Errorf("the last event is %+v", r.events[len(r.events)-1])
	}
}

func TestEarlyReadIsMadeAgainAfterAPatchPutsWorkBeforeIt(t *testing.T) {
	r := newModelRig(t)
	r.gives(r.pausedPlan("look b", []string{toolTask("a", "look", "a"), toolTask("b", "look", "b", "a")}))
	r.says(verdictReply(true, 0), `{"decision": "revise", "tasks": [`+toolTask("x", "note", "")+`], "update": [{"id": "b", "dependencies": ["x"]}]}`, verdictReply(true, 1))
	r.Monitor = true
	r.run("Go").succeeds()
	r.wantCalls("look a", "look b", "note", "look b")
}
