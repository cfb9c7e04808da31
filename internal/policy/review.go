package policy

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/dagrun/dag"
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
	if p := v.Patch; cause == plan.CauseRepair {
		p.Amend, p.Causes, p.Files, p.Expected, p.Root = proposal.Amend, proposal.Causes, proposal.Files, proposal.Expected, proposal.Root
		p.Verified, p.Caveat = proposal.Verified, proposal.Caveat
		if p.Decision == plan.DecideFix && len(p.Amend) > 0 {
			p.Decision = plan.DecideAmend
		}
	}
	v.Problems, v.NeedsYes = Vet(slices.Concat(proposal.Tasks, proposal.Update), r.AllowShell)
	v.decision(proposal)
	// Each step relies on those before it.
	for _, step := range []func(){
		func() { v.newTasks(proposal.Tasks) }, func() { v.rewrites(proposal.Update) }, v.amendments, v.validate, v.drops, v.tools, v.commands, v.files,
	} {
		if v.Problems == nil {
			step()
		}
	}
	return v.Review
}

// Unattended returns what rules a proposal out when there is nobody to ask.
func (r *Review) Unattended() []string {
	problems := slices.Clone(r.Problems)
	for _, reason := range r.NeedsYes {
		problems = append(problems, reason+", which needs a person's yes, and nobody is here to give one")
	}
	return problems
}

func (r *review) decision(proposal *plan.Patch) {
	t, decision := r.run.Node(r.anchor).Task, r.Patch.Decision
	mends := decision == plan.DecideFix || decision == plan.DecideAmend
	adds := mends || decision == plan.DecideReplace
	if r.Patch.Cause == plan.CauseMonitor {
		if decision == plan.DecideReplace || decision == plan.DecideSkip {
			r.refuse("task %q has completed, and cannot be changed; decide revise", t.ID)
		}
		r.Patch.Decision = plan.DecideRevise
		return
	}
	switch {
	case !adds && decision != plan.DecideRetry && decision != plan.DecideSkip:
		r.refuse("%q is not a decision; use retry, fix, amend, replace, skip or abort", decision)
	case decision == plan.DecideAmend && len(proposal.Amend) == 0:
		r.refuse(`amend needs an entry in "amend"`)
	case !mends && ChangesProject(proposal):
		r.refuse("%s changes no file, command or completed task; for that, decide fix or amend", decision)
	case adds && len(proposal.Tasks) == 0 && !ChangesProject(proposal):
		r.refuse("%s needs at least one new task", decision)
	case !adds && len(proposal.Tasks) > 0 && len(proposal.Update) == 0:
		r.refuse("%s adds no tasks; to run new tasks first, decide fix", decision)
	case (decision == plan.DecideRetry || mends) && r.run.spent(r.anchor):
		r.refuse(`task %q is "once", and must not be started again`, t.ID)
	case (decision == plan.DecideReplace || decision == plan.DecideSkip) && !MayChange(t):
		r.ask("it would %s %q, a person's task that is not replaceable", decision, t.ID)
	}
}

func (r *review) newTasks(written []plan.Task) {
	anchor, replaces := r.run.Node(r.anchor).Task, r.Patch.Decision == plan.DecideReplace
	tasks := Adopt(r.withFreeIDs(written))
	for i := range tasks {
		t := &tasks[i]
		// A script is written for the failed task's surroundings. Another tool has its own.
		if !t.Run.IsZero() || replaces && t.Tool == anchor.Tool {
			repairFields.Inherit(t, anchor)
			t.Origin.Home = anchor.From().Home
		}
		t.Walk(func(t *plan.Task) {
			t.Queue, t.Origin.Matrix = anchor.Queue, anchor.From().Matrix
			t.Origin.Watched, t.Origin.Fix = true, !replaces && r.Patch.Cause == plan.CauseRepair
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

// withFreeIDs renames the new tasks whose ids are missing or taken. A later one that names such an id means the new task.
func (r *review) withFreeIDs(written []plan.Task) []plan.Task {
	taken, renamed, tasks := r.run.latentIDs(), map[string]string{}, slices.Clone(written)
	own := dag.IndexOf(written)
	for i := range tasks {
		wanted := tasks[i].ID
		id := cmp.Or(wanted, "fix")
		for n := 2; ; n++ {
			_, isAnother := own[id]
			if r.run.find(id) == nil && !taken[id] && (id == wanted || !isAnother) {
				break
			}
			id = fmt.Sprintf("%s_%d", cmp.Or(wanted, "fix"), n)
		}
		tasks[i] = fields.Relink(&tasks[i], func(id string) string { return cmp.Or(renamed[id], id) })
		tasks[i].ID, taken[id], renamed[wanted] = id, true, id
	}
	return tasks
}

func (r *review) note(problems plan.Diagnostics) {
	for _, problem := range problems {
		if problem.Severity == plan.Error {
			r.refuse("%s", problem.Message)
		}
	}
}
