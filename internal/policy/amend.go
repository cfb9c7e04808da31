package policy

import (
	"regexp"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/plan"
)

// variantMark matches what a matrix or a round adds to an id.
var variantMark = regexp.MustCompile(`\[[^\]]*\]|#\d+`)

// AmendmentOf returns the amendment that applies to a task, or nil. The combinations and rounds of a task share one text, so one amends all.
func AmendmentOf(p *plan.Patch, t *plan.Task) *plan.Amendment {
	for i := range p.Amend {
		if !t.Run.IsZero() && variantMark.ReplaceAllString(p.Amend[i].Task, "") == variantMark.ReplaceAllString(t.ID, "") {
			return &p.Amend[i]
		}
	}
	return nil
}

// Amended returns t as a patch amends it.
func Amended(p *plan.Patch, t *plan.Task) *plan.Task {
	a := AmendmentOf(p, t)
	if a == nil {
		return t
	}
	amended := *t
	if amended.Env = maputil.Overlay(t.Env, a.Env); !a.Run.IsZero() {
		amended.Run = a.Run
	}
	return &amended
}

// amendments turns each into whole definitions. Only the failed task and those before it may be amended, or named as its cause.
func (r *review) amendments() {
	patch, run := r.Patch, r.run
	if len(patch.Amend)+len(patch.Causes) == 0 {
		return
	}
	before := dag.Reach(run.Len(), func(i int32) []int32 { return run.Node(i).Deps }, r.anchor)
	isCompletedAncestor := func(id string) bool {
		i, known := run.Lookup(id)
		return known && slices.Contains(before, i) && run.Node(i).Status == plan.Completed && run.Node(i).Task.HasAction()
	}
	for _, id := range patch.Causes {
		if !isCompletedAncestor(id) {
			r.refuse("cannot repeat %q: it is not a completed task that %q depends on", id, patch.Task)
		} else if run.spent(run.at(id)) {
			r.refuse(`task %q is "once", and must not be started again`, id)
		}
	}
	for _, a := range patch.Amend {
		switch t := run.find(a.Task); {
		case a.Task != patch.Task && !isCompletedAncestor(a.Task):
			r.refuse("cannot amend %q: only %q and the completed tasks that it depends on may be amended", a.Task, patch.Task)
		case t.Run.IsZero() || !t.HasAction():
			r.refuse("cannot amend %q, which has no command", a.Task)
		case run.spent(run.at(a.Task)):
			r.refuse(`task %q is "once", and must not be started again`, a.Task)
		case len(a.Env) == 0 && Amended(patch, t).Action() == t.Action():
			r.refuse("the amendment of %q changes nothing", a.Task)
		case !MayChange(t):
			r.ask("it would amend %q, a person's task that is not replaceable", a.Task)
		case !run.AllowShell && (t.From().Model || !patch.Verified):
			r.ask("it would give %q a command of its own (%s allows this)", a.Task, option.AllowShell)
		}
	}
	for i := range int32(run.Len()) {
		n := run.Node(i)
		a := AmendmentOf(patch, n.Task)
		if a == nil || r.Problems != nil || n.Task.From().Join != "" {
			continue
		}
		if !a.Run.IsZero() && n.Task.Action() != run.find(a.Task).Action() {
			r.refuse("cannot amend the command of %q, which differs in each combination", a.Task)
		}
		if n.InRun {
			patch.Update = append(patch.Update, *Amended(patch, n.Task))
		}
	}
}
