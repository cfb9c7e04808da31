package policy

import (
	"fmt"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/plan"
)

// Review is the judgement of a model's proposal.
type Review struct {
	// Patch is the proposal as it would be applied.
	Patch *plan.Patch
	// Problems rule it out. NeedsYes are what only a person can allow.
	Problems, NeedsYes []string
}

type review struct {
	Review
	run    Run
	anchor int32
}

var repairFields = fields.For(fields.ToRepair)

func (r *review) refuse(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

func (r *review) ask(format string, args ...any) {
	r.NeedsYes = append(r.NeedsYes, fmt.Sprintf(format, args...))
}

// Review judges a proposal for the task i against the run as it is now.
func (r Run) Review(i int32, cause plan.Cause, proposal *plan.Patch) Review {
	v := &review{run: r, anchor: i}
	v.Patch = &plan.Patch{
		Author: plan.Model, Cause: cause, Task: r.Node(i).Task.ID, Decision: proposal.Decision,
		Reason: proposal.Reason, Reasoning: proposal.Reasoning, Remove: proposal.Remove,
	}
	v.Problems, v.NeedsYes = Vet(slices.Concat(proposal.Tasks, proposal.Update), r.AllowShell)
	v.decision(proposal)
	// Each step relies on those before it.
	for _, step := range []func(){
		func() { v.newTasks(proposal.Tasks) }, func() { v.rewrites(proposal.Update) }, v.validate, v.drops, v.tools, v.commands,
	} {
		if v.Problems == nil {
			step()
		}
	}
	if !r.Attended {
		for _, reason := range v.NeedsYes {
			v.refuse("%s, which needs a person's yes, and nobody is here to give one", reason)
		}
	}
	return v.Review
}

func (r *review) decision(proposal *plan.Patch) {
	t, decision := r.run.Node(r.anchor).Task, r.Patch.Decision
	adds := decision == plan.DecideFix || decision == plan.DecideReplace
	if r.Patch.Cause == plan.CauseMonitor {
		if decision == plan.DecideReplace || decision == plan.DecideSkip {
			r.refuse("task %q has completed, and cannot be changed; decide revise", t.ID)
		}
		r.Patch.Decision = plan.DecideRevise
		return
	}
	switch {
	case !adds && decision != plan.DecideRetry && decision != plan.DecideSkip:
		r.refuse("%q is not a decision; use retry, fix, replace, skip or abort", decision)
	case adds && len(proposal.Tasks) == 0:
		r.refuse("%s needs at least one new task", decision)
	case !adds && len(proposal.Tasks) > 0 && len(proposal.Update) == 0:
		r.refuse("%s adds no tasks; to run new tasks first, decide fix", decision)
	case (decision == plan.DecideRetry || decision == plan.DecideFix) && r.run.spent(r.anchor):
		r.refuse(`task %q is "once", and must not be started again`, t.ID)
	case (decision == plan.DecideReplace || decision == plan.DecideSkip) && !MayChange(t):
		r.ask("it would %s %q, a person's task that is not replaceable", decision, t.ID)
	}
}

func (r *review) newTasks(written []plan.Task) {
	anchor, replaces := r.run.Node(r.anchor).Task, r.Patch.Decision == plan.DecideReplace
	tasks := Adopt(written)
	for i := range tasks {
		t := &tasks[i]
		// A script is written for the failed task's surroundings. Another tool has its own.
		if !t.Run.IsZero() || replaces && t.Tool == anchor.Tool {
			repairFields.Inherit(t, anchor)
			t.Origin.Home = anchor.From().Home
		}
		t.Walk(func(t *plan.Task) {
			t.Queue, t.Origin.Matrix = anchor.Queue, anchor.From().Matrix
			t.Origin.Guarded = replaces && !MayChange(anchor)
			t.Once = t.Once || replaces && anchor.Once && t.HasAction() && len(t.Subtasks) == 0
		})
		if replaces {
			t.Origin.Owner = anchor.ID
		}
	}
	flat, problems := flatten.Plan(&plan.Plan{Tasks: tasks})
	if r.note(problems); flat != nil {
		r.Patch.Tasks = flat.Tasks
	}
	if len(r.Patch.Tasks) > maxPatchTasks {
		r.refuse("a repair may add at most %d tasks", maxPatchTasks)
	}
}

const maxPatchTasks = 200

func (r *review) note(problems plan.Diagnostics) {
	for _, problem := range problems {
		if problem.Severity == plan.Error {
			r.refuse("%s", problem.Message)
		}
	}
}
