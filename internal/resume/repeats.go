package resume

import (
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const secretNotStored = "its output is secret, and was not stored"

// chooseRepeats finds the tasks that succeeded but whose effect is gone: what a cleanup took back,
// a secret that was not stored, and a notice that told of a failure.
func (r *planner) chooseRepeats() {
	var unfinished []*plan.Task
	var repeat func(id, reason string)
	var repeatParts func(id string)
	repeat = func(id, reason string) {
		def := r.defs[id]
		if def == nil || def.From().Dropped || r.again[id] != "" || !r.succeeded(id) {
			return
		}
		r.again[id], unfinished = reason, append(unfinished, def)
		repeatParts(id)
	}
	repeatParts = func(id string) {
		for _, member := range r.membersOf(id) {
			switch def := r.defs[member]; {
			case def == nil || r.task(member) == nil:
			case !r.succeeded(member):
				repeatParts(member)
			case !def.Once || r.task(id).Withheld == scheduler.WithheldSecret:
				repeat(member, "it is a part of "+id+", which is done again")
			}
		}
	}
	for _, t := range r.tasks {
		def := r.defs[t.Def.ID]
		switch {
		case def == nil:
		case !t.Status.Done():
			unfinished = append(unfinished, def)
			if slices.Contains(r.rerun, def.ID) {
				repeatParts(def.ID)
			}
		case slices.Contains(r.rerun, def.ID):
			repeat(def.ID, option.Rerun.String()+" names it")
		case def.Service && def.HasAction() && !t.CleanupDue: // the scheduler starts it again if a task needs it
		case t.Status == plan.Completed && t.Def.Cleanup != "" && (!def.Once || !t.CleanupDue):
			repeat(def.ID, "its cleanup takes back what it did")
		case t.Status != plan.Skipped && def.Secret && !def.Once:
			repeat(def.ID, secretNotStored)
		case def.Always && !def.Once && slices.ContainsFunc(fields.Needs(def), r.fellShort):
			repeat(def.ID, `it is "always", and a task that it follows had not succeeded`)
		}
	}
	for id, def := range r.defs {
		if r.task(id) == nil && r.run.Start.Selected == nil { // a reload added it
			unfinished = append(unfinished, def)
		}
	}
	needed := func(_ fields.Piece, ref refs.Ref) {
		if t := r.task(ref.Name); ref.Root == "tasks" && t != nil && t.Withheld == scheduler.WithheldSecret && slices.Index(ref.Path, "output") == 0 {
			repeat(ref.Name, secretNotStored)
		}
	}
	for ; len(unfinished) > 0; unfinished = unfinished[1:] {
		unfinished[0].Walk(func(t *plan.Task) { fields.EachRef(t, needed) })
	}
}

// membersOf returns the parts of a recorded task. A matrix that is whole again has those that it had, which it may bring back.
func (r *planner) membersOf(id string) []string {
	if r.defs[id].Matrix != nil {
		return r.task(id).Def.From().Members
	}
	return r.defs[id].From().Members
}

// whyWiped says that a parent's cleanup has removed the work of a "once" task, which only a person may have done again, or "".
func (r *planner) whyWiped(t *plan.Task) string {
	// A repair has a parent cleaned up in the middle of a run, which may stop before every part is done again.
	cleanedSince := func(parent *journal.Task) bool { return parent != nil && parent.CleanedUp.After(r.task(t.ID).Ended) }
	for owner := r.defs[t.From().Owner]; owner != nil; owner = r.defs[owner.From().Owner] {
		if owner.Cleanup != "" && !owner.Stateless && (r.again[owner.ID] != "" || cleanedSince(r.task(owner.ID))) {
			return "the cleanup of " + owner.ID + " has removed its work"
		}
	}
	return ""
}

// fellShort reports whether a task is yet to succeed, and is not a failure that the plan allows.
func (r *planner) fellShort(id string) bool {
	t := r.task(id)
	return t != nil && !t.Status.Done() && t.Recovery != scheduler.RecoverOptional
}

// overtaken returns the tasks that a dependent has gone on from. To try a failed optional one now would be out of order.
func (r *planner) overtaken() map[string]bool {
	wentOn := map[string]bool{}
	if !slices.ContainsFunc(r.run.Tasks, func(t *journal.Task) bool { return t.Recovery == scheduler.RecoverOptional }) {
		return wentOn
	}
	for _, t := range r.run.Tasks {
		if t.Status.Done() && !t.Def.Always {
			for _, id := range slices.Concat(fields.Needs(t.Def), t.Def.After) {
				wentOn[id] = true
			}
		}
	}
	return wentOn
}

// abandoned reports whether a task's owner no longer waits for it: the owner was skipped, has been gone on from, or has other members now.
// That the owner has completed is no such sign, since a part that was done again since may have failed.
func (r *planner) abandoned(t *plan.Task) bool {
	origin := t.From()
	owner := r.defs[origin.Owner]
	if owner == nil || origin.Idle || r.task(owner.ID) == nil || r.latent[t.ID] != nil {
		return false
	}
	if r.members[owner.ID] == nil {
		r.members[owner.ID] = map[string]bool{owner.From().Gate: true}
		for _, id := range owner.From().Members {
			r.members[owner.ID][id] = true
		}
	}
	record := r.task(owner.ID)
	dropped := record.Status == plan.Skipped && (record.Requested || record.Legacy || owner.From().Dropped) && r.staysDone(owner.ID)
	wentOn := record.Status == plan.Failed && record.Recovery == scheduler.RecoverOptional && r.wentOn[owner.ID] && !slices.Contains(r.rerun, owner.ID)
	return dropped || wentOn || !r.members[owner.ID][t.ID] || r.abandoned(owner)
}

// mayRewind reports whether a task is a subtask of a parent that a fallback has replaced. If it is invalid, the parent gets another turn.
func (r *planner) mayRewind(t *plan.Task) bool {
	owner := r.defs[t.From().Owner]
	return owner != nil && owner.From().Join == plan.JoinReplaced && owner.From().Round == 0 && !isFinal(r.run, r.defs, owner) && !r.abandoned(owner)
}

// standsIn reports whether a task is, or is part of, the fallback of another.
func (r *planner) standsIn(t *plan.Task) bool {
	for owner := r.defs[t.From().Owner]; owner != nil; owner = r.defs[owner.From().Owner] {
		if owner.From().Join == plan.JoinReplaced {
			return true
		}
	}
	return false
}
