package e2e

import (
	"errors"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
	"example.com/dagrun/scheduler"
)

func TestCacheReusesAPlanThatSucceeded(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "note", "x")))
	r.run("Go").succeeds()
	r.run("Go").succeeds()
	r.wantRequests("plan answer answer")
	r.wantCalls("note x", "note x")
	if created := r.seen(scheduler.PlanCreated); created[0].Cached || !created[1].Cached {
		t.Error("only the second plan should be marked as cached")
	}
}

func TestCacheMissesWhenTheRequestDiffers(t *testing.T) {
	for name, change := range map[string]func(*modelRig){
		"tools":      func(r *modelRig) { r.Tools = r.Tools[:2] },
		"model":      func(r *modelRig) { r.Model.Model = "another" },
		"settings":   func(r *modelRig) { r.Planning.Detail = "high" },
		"prompt":     func(r *modelRig) { r.Prompts = map[llm.Role]string{llm.Plan: "Be brief."} },
		"folder":     func(r *modelRig) { r.write("new.txt", "") },
		"--no-cache": func(r *modelRig) { r.NoCache = true },
	} {
		t.Run(name, func(t *testing.T) {
			r := newModelRig(t, planReply(toolTask("a", "note", "1")), planReply(toolTask("a", "note", "2")))
			r.AllowShell = true
			r.run("Go").succeeds()
			change(r)
			r.run("Go").succeeds()
			r.wantCalls("note 1", "note 2")
		})
	}
}

func TestCachedPlanNeedsTheSameApprovals(t *testing.T) {
	r := newModelRig(t, planReply(scriptTask("a", "echo ran >> log")))
	r.write("log", "")
	r.answersApprovals(true)
	r.run("Go").succeeds()
	r.Approve = nil
	if _, refused := errors.AsType[*dagrun.ApprovalError](r.run("Go").err); !refused || r.read("log") != "ran\n" {
		t.Errorf("the log holds %q", r.read("log"))
	}
}

func TestCachedPlanIsDroppedWhenItFails(t *testing.T) {
	r := newModelRig(t, planReply(scriptTask("a", "grep -q up state")), repairReply("abort"), planReply(toolTask("a", "note", "")))
	r.AllowShell, r.NoAnswer = true, true
	r.write("state", "up")
	r.run("Go").succeeds()
	r.write("state", "down")
	r.run("Go").fails()
	r.run("Go").succeeds()
	r.wantRequests("plan repair plan")
}

func TestLearningShowsThePlannerWhatWorkedAndWhatFails(t *testing.T) {
	simple := planReply(toolTask("a", "note", ""))
	r := newModelRig(t, planReply(toolTask("proven-task", "note", ""), toolTask("b", "note", "")),
		planReply(toolTask("doomed-task", "crash", "again")), repairReply("abort"), simple, simple, simple)
	r.Planning.Detail = "high"
	r.run("Rotate the staging certificates").succeeds()
	r.run("Rotate the staging certificates now").fails()

	r.run("Rotate the production certificates").succeeds()
	r.holds("the request", r.asked(modeltest.Plan), "proven-task", "2 tasks, at high detail", "crashed again")
	r.lacks("the request", r.asked(modeltest.Plan), "doomed-task")
	r.run("Bake bread").succeeds()
	r.lacks("the request for another goal", r.asked(modeltest.Plan), "proven-task")
	r.NoLearn = true
	r.run("Rotate the testing certificates").succeeds()
	r.lacks("the request under NoLearn", r.asked(modeltest.Plan), "proven-task", "crashed again")

	if s := dagrun.ReadStats(r.Options); s.Goals != 4 || s.Succeeded != 3 || s.Detail != "high" || len(s.Failures) != 1 {
		t.Errorf("the stats are %+v", s)
	}
}

func TestLearningOffersTheRepairThatHelpedBefore(t *testing.T) {
	fix := repairReply("fix", scriptTask("x", "touch the-missing-file"))
	r := newModelRig(t, fix, fix)
	r.AllowShell = true
	const yaml = `tasks: [{id: a, run: rm the-missing-file}]`
	r.replan(yaml).succeeds()
	r.lacks("the first request", r.asked(modeltest.Repair), "with edits to the-missing-file")
	r.replan(yaml).succeeds()
	r.holds("the second request", r.asked(modeltest.Repair), "with edits to the-missing-file")
	if s := dagrun.ReadStats(r.Options); s.RepairsTried != 2 || s.RepairsHelped != 2 {
		t.Errorf("the stats are %+v", s)
	}
}

func TestLearningStopsPayingForRepairsThatNeverHelp(t *testing.T) {
	r := newModelRig(t, repairReply("retry"), repairReply("retry"), repairReply("retry"))
	const yaml = `tasks: [{id: a, tool: crash}]`
	r.MaxReplans = 1
	for range 4 {
		r.replan(yaml).fails("crashed")
	}
	r.holds("the reason", r.whyUnrepaired(), "Options.NoLearn")
	r.NoLearn = true
	r.says(repairReply("abort"))
	r.replan(yaml).fails("crashed")
}

func TestLearningDoesNotCountARepairThatWasRefused(t *testing.T) {
	r := newModelRig(t)
	r.follows(func(modeltest.Request) modeltest.Reply {
		return modeltest.Text(repairReply("fix", scriptTask("x", "touch needed")))
	})
	const yaml = `tasks: [{id: a, run: cat needed}]`
	for range 3 {
		r.replan(yaml).fails()
	}
	r.AllowShell = true
	r.replan(yaml).succeeds()
}

func TestLearningDoesNotHoldGivingUpAgainstAModelWithMorePowers(t *testing.T) {
	r := newModelRig(t, repairReply("abort"), repairReply("abort"), repairReply("abort"), repairReply("fix", scriptTask("x", "touch needed")))
	const yaml = `tasks: [{id: a, run: cat needed}]`
	for range 4 {
		r.replan(yaml).fails()
	}
	r.AllowShell = true
	r.replan(yaml).succeeds()
}
