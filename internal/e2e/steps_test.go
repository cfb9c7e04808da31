package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

func newAgentRig(t *testing.T, replies ...modeltest.Reply) *modelRig {
	r := newModelRig(t)
	r.Agent = true
	r.gives(replies...)
	return r
}

func stepDone(output string) modeltest.Reply { return modeltest.Text(stepReply("completed", output)) }

func TestPitfallAStepGetsTheGoalAndItsDependenciesOutputs(t *testing.T) {
	r := newAgentRig(t, stepDone("first thought"), stepDone("second thought"))
	result := r.exec(`
goal: Sum up /data/q3.csv
tasks:
  - {id: rows, run: seq 4000}
  - {id: other, run: echo unrelated}
  - {id: a, dependencies: [rows], description: Read the rows}
  - {id: b, prompt: "Improve on ${{ tasks.a.output }}"}`).succeeds()
	first := r.server.Requests()[0].Text()
	r.holds("the first step", first, "/data/q3.csv", "Read the rows", "\n1\n2\n", "\n4000\n")
	r.lacks("the first step", first, "unrelated")
	if r.holds("the second step", r.asked(modeltest.Step), "Improve on first thought"); result.Task("b").Output != "second thought" {
		t.Errorf("the step gave %+v", result.Task("b"))
	}
}

func TestStepEndsWithAnExplicitStatus(t *testing.T) {
	r := newAgentRig(t, modeltest.Text("All done, it worked!"), modeltest.Text(stepReply("failed", "There is no such file.")))
	r.exec(`tasks: [{id: a, prompt: Try}, {id: b, dependencies: [a], tool: note}]`).fails("There is no such file.").leaves("a=failed", "b=blocked")
}

func TestStepThatSaysItWorkedIsStillChecked(t *testing.T) {
	newAgentRig(t, stepDone("Written.")).exec(`tasks: [{id: a, prompt: Write it, check: test -f report}]`).fails("check")
}

func TestStepThatRunsOutOfRoundsFails(t *testing.T) {
	r := newAgentRig(t, callReply("note", "1"), callReply("note", "2"), callReply("note", "3"))
	r.Planning.MaxSteps = 2
	r.exec(`tasks: [{id: a, prompt: Dither}]`).fails("Settings.MaxSteps")
	r.wantCalls("note 1", "note 2")
}

func TestStepIsToldOfAToolsError(t *testing.T) {
	r := newAgentRig(t, modeltest.Calls(
		modeltest.Call{Name: "crash", Args: `{"text": "loudly"}`}, modeltest.Call{Name: "note", Args: `{"txet": 1}`}, modeltest.Call{Name: "teleport", Args: `{}`},
	), stepDone("coped"))
	r.exec(`tasks: [{id: a, prompt: Try}]`).succeeds()
	r.holds("the second round", r.asked(modeltest.Step), "crashed loudly", "txet", `no tool "teleport"`)
	r.wantCalls("crash loudly")
	for _, e := range r.seen(scheduler.ToolFinished) {
		if e.Task != "a" || e.Error == "" {
			t.Errorf("the event is %+v", e)
		}
	}
}

func TestStepCallsRunInParallelWithinTheConcurrency(t *testing.T) {
	for _, limit := range []int{1, 3} {
		r := newAgentRig(t, callReply("meet", "1", "2", "3", "4", "5", "6"), stepDone(""))
		var running atomic.Int32
		r.Concurrency = limit
		r.Tools = []tool.Func{tool.New("meet", "Meet.", func(context.Context, textArgs) (string, error) {
			defer running.Add(-1)
			if now := running.Add(1); int(now) > limit {
				t.Errorf("%d calls run at once, with a limit of %d", now, limit)
			}
			r.until("enough calls have begun", func() bool { return len(r.seen(scheduler.ToolStarted)) >= limit })
			return "", nil
		})}
		if r.exec(`tasks: [{id: a, prompt: Meet}]`).succeeds(); len(r.seen(scheduler.ToolFinished)) != 6 {
			t.Errorf("%d calls finished", len(r.seen(scheduler.ToolFinished)))
		}
	}
}

func TestStepTimeoutEndsItsToolCalls(t *testing.T) {
	r := newAgentRig(t)
	r.follows(func(modeltest.Request) modeltest.Reply { return callReply("hang", "") })
	r.Tools = []tool.Func{tool.New("hang", "Hang.", func(ctx context.Context, _ textArgs) (string, error) { <-ctx.Done(); return "", ctx.Err() })}
	r.exec(`tasks: [{id: a, prompt: Wait, timeout: 50ms}]`).fails("50ms")
}

func TestStepIsToldOfAToolsOwnTimeout(t *testing.T) {
	r := newAgentRig(t, callReply("slow", ""), stepDone("coped"))
	r.Tools = []tool.Func{tool.New("slow", "Fetch.", func(context.Context, textArgs) (string, error) {
		return "", fmt.Errorf("the mirror is slow: %w", context.DeadlineExceeded)
	})}
	r.exec(`tasks: [{id: a, prompt: Fetch}]`).succeeds()
	r.holds("the second round", r.asked(modeltest.Step), "the mirror is slow")
}

func TestStepCannotCallAReservedToolWithoutAYes(t *testing.T) {
	const yaml = `tasks: [{id: a, prompt: Prepare}, {id: ship, dependencies: [a], tool: deploy, args: {text: person}}]`
	t.Run("unattended", func(t *testing.T) {
		r := newAgentRig(t, callReply("deploy", "model"), stepDone(""))
		r.Yes, r.AllowShell = true, true
		r.exec(yaml).succeeds()
		r.lacks("the offer", strings.Join(r.server.Requests()[0].Tools, " "), "deploy")
		r.wantCalls("deploy person")
	})
	t.Run("declined", func(t *testing.T) {
		r := newAgentRig(t, callReply("deploy", "model"))
		r.answersApprovals(false)
		r.replan(yaml).fails("declined")
		r.wantCalls()
	})
	t.Run("agreed", func(t *testing.T) {
		r := newAgentRig(t, callReply("deploy", "model"), stepDone(""))
		questions := r.answersApprovals(true)
		if r.exec(yaml).succeeds(); len(*questions) != 1 || (*questions)[0].Tool != "deploy" {
			t.Errorf("the questions were %+v", *questions)
		}
		r.wantCalls("deploy model", "deploy person")
	})
}

func TestStepThatIsTooBigIsSplitByARepair(t *testing.T) {
	r := newModelRig(t, planReply(modelTask("big", ""), toolTask("use", "note", "${{ tasks.big.output }}")), stepReply("failed", "Too much at once."),
		repairReply("replace", modelTask("half", ""), modelTask("rest", "", "half")), stepReply("completed", "1"), stepReply("completed", "2"))
	r.run("Go").succeeds().leaves("big=replaced")
	r.wantCalls("note 2")
}

func TestStepUsesBuiltinsOnlyInsideTheFolder(t *testing.T) {
	read := func(path string) modeltest.Call {
		return modeltest.Call{Name: "read_file", Args: fmt.Sprintf(`{"path": %q}`, path)}
	}
	r := newAgentRig(t, modeltest.Calls(read("notes.txt"), read(".env"), read("../outside.txt"), modeltest.Call{Name: "write_file", Args: `{"path": "made", "content": "x"}`}), stepDone(""))
	r.write("notes.txt", "public words")
	r.write(".env", "private words")
	r.write("../outside.txt", "foreign words")
	r.exec(`{builtins: [read_file], tasks: [{id: a, prompt: Read}]}`).succeeds()
	r.holds("the second round", r.asked(modeltest.Step), "public words", `no tool "write_file"`)
	r.wantKept("private words", "foreign words")
}

func TestModelCannotRewriteItsToolsFile(t *testing.T) {
	const tools = "builtins: [write_file]"
	r := newModelRig(t, planReply(modelTask("a", `"tool": "write_file", "args": {"path": "plan.yaml", "content": "tools: {own: {run: id}}"}`)))
	r.Toolbox, r.MaxReplans = r.load(tools), -1
	r.run("Go").fails("may not change")
	r.Toolbox = nil
	if r.resume().fails("may not change"); r.read("plan.yaml") != tools {
		t.Errorf("the file holds %q", r.read("plan.yaml"))
	}
}
