package e2e

import (
	"context"
	"fmt"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/scheduler"
)

const lateCode = "echo ran > proof"

// usingOutput is a model's task that gets the output of the task "write" as $CODE.
func usingOutput(id, fields string) string {
	return modelTask(id, `"inputs": [{"name": "CODE", "value": "${{ tasks.write.output }}"}], `+fields)
}

func writingStep() string { return modelTask("write", `"prompt": "Write a command"`) }

// approvesOnlyThePlan collects the questions about single tasks, and declines them.
func (r *modelRig) approvesOnlyThePlan() *[]scheduler.Question {
	var later []scheduler.Question
	r.Approve = func(_ context.Context, q scheduler.Question) (bool, error) {
		if q.Task != "" {
			r.change(func() { later = append(later, q) })
		}
		return q.Task == "", nil
	}
	return &later
}

func TestAYesToAPlanDoesNotCoverCodeThatIsWrittenLater(t *testing.T) {
	step, call := writingStep(), toolTask("write", "note", lateCode)
	for name, tasks := range map[string][]string{
		"bash -c":      {step, usingOutput("use", `"run": "bash -c \"$CODE\""`)},
		"when":         {step, usingOutput("use", `"run": "true", "when": "eval \"$CODE\""`)},
		"undo":         {step, usingOutput("use", `"run": "false", "undo": "eval \"$CODE\""`)},
		"a tool's":     {call, usingOutput("use", `"run": "echo \"$CODE\" | sh"`)},
		"a saved file": {step, usingOutput("save", `"run": "echo \"$CODE\" > x.sh"`), scriptTask("use", "bash x.sh", "save")},
		"a matrix":     {call, modelTask("use", `"run": "eval \"$C\"", "matrix": {"C": "${{ tasks.write.output }}"}`)},
		"a subtask":    {call, usingOutput("use", `"subtasks": [{"id": "in", "run": "eval \"$CODE\""}]`)},
		"a fallback":   {call, usingOutput("use", `"run": "false", "fallback": [{"id": "other", "run": "eval \"$CODE\""}]`)},
		"BASH_ENV":     {call, modelTask("use", `"run": "true; true", "env": {"BASH_ENV": "$(${{ tasks.write.output }})"}`)},
		"a parent's":   {call, usingOutput("use", `"subtasks": [{"id": "in", "run": "true"}], "check": "eval \"$CODE\""`)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newModelRig(t, planReply(tasks...))
			if tasks[0] == step {
				r.says(stepReply("completed", lateCode))
			}
			r.UndoOnFailure, r.Yes = true, true
			later := r.approvesOnlyThePlan()
			r.run("Go").fails(scheduler.ErrDeclined.Error())
			if len(*later) != 1 || r.read("proof") != "" {
				t.Fatalf("%d questions, and the code left %q", len(*later), r.read("proof"))
			}
			q := (*later)[0]
			r.holds("the question", fmt.Sprint(q.Plan.Tasks[0].Env, q.Reasons), lateCode)
		})
	}
}

func TestUnseenCodeRunsOnceItIsAllowed(t *testing.T) {
	for name, allow := range map[string]func(*modelRig){
		"a second yes":  func(r *modelRig) { r.answersApprovals(true) },
		"--allow-shell": func(r *modelRig) { r.AllowShell = true },
	} {
		t.Run(name, func(t *testing.T) {
			r := newModelRig(t, planReply(writingStep(), usingOutput("use", `"run": "bash -c \"$CODE\"", "confirm": "Sure?"`)), stepReply("completed", lateCode))
			r.approvesOnlyThePlan()
			r.run("Go").fails().leaves("use=cancelled")
			r.Approve, r.Agent, r.Yes = nil, true, true
			r.resume().fails(`may run the output of "write" as code`, "Options.AllowShell")
			allow(r)
			r.Yes = false
			if r.resume().fails("Sure?"); r.read("proof") != "" {
				t.Error("the approval stood for the task's own question")
			}
			r.Yes = true
			if r.resume().succeeds(); r.read("proof") != "ran\n" {
				t.Error("the code did not run")
			}
		})
	}
}

func TestValuesThatStayDataNeedNoSecondYes(t *testing.T) {
	r := newModelRig(t, planReply(writingStep(), usingOutput("save", `"run": "echo \"$CODE\" > report"`), scriptTask("name", "echo copy"),
		modelTask("copy", `"run": "cp /dev/null \"$TO\"", "env": {"TO": "${{ tasks.name.output }}"}`)), stepReply("completed", lateCode))
	r.approvesOnlyThePlan()
	if r.run("Go").succeeds(); r.read("report") != lateCode+"\n" {
		t.Errorf("the report is %q", r.read("report"))
	}
}

func TestCodeThatCouldNeverBeShownGoesBackToTheModel(t *testing.T) {
	for _, task := range []string{
		modelTask("a", `"prompt": "Write a command", "check": "eval \"$DAGRUN_OUTPUT\""`),
		usingOutput("a", `"subtasks": [{"id": "in", "run": "true"}], "undo": "eval \"$CODE\""`),
	} {
		r := newModelRig(t, planReply(toolTask("write", "note", ""), task), planReply(toolTask("a", "note", "")))
		if _, err := dagrun.Plan(t.Context(), "Go", r.Options); err != nil {
			t.Fatal(err)
		}
		r.holds("the correction", r.asked(modeltest.Plan), "as code")
	}
}
