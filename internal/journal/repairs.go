package journal

import (
	"slices"
	"time"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Proposal is a repair that waits for a person. Reason says why.
type Proposal struct {
	Patch  *plan.Patch
	Reason string
}

// Change is one occasion on which a repair changed the project's files, or had completed tasks done again.
type Change struct {
	Time  time.Time
	Patch *plan.Patch
	// Unapproved says why a real task's changes stopped the run. They are the patch's Expected.
	Unapproved string
	// Reverted is when it was taken back, and Left names what could not be.
	Reverted time.Time
	Left     string
}

// Reversible reports whether the change is a diff that is still in the project.
func (c *Change) Reversible() bool {
	return c.Reverted.IsZero() && len(c.Patch.Files) > 0 && !c.Patch.Files[0].Observed
}

// Pending returns the proposals that can still be of use: their task is yet to succeed, or they only mend the plan's text.
func (r *Run) Pending() []Proposal {
	return slices.DeleteFunc(slices.Clone(r.Proposals), func(p Proposal) bool {
		t := r.Task(p.Patch.Task)
		return r.Undo != nil || t == nil || t.Status.Done() && !p.OnlyText()
	})
}

// OnlyText reports whether a proposal writes into the plan an amendment that the run has had already.
func (p Proposal) OnlyText() bool {
	return len(p.Patch.Amend) == 0 && p.Patch.Decision == plan.DecideAmend && len(filediff.Paths(p.Patch.Files, filediff.Plan)) > 0
}

func (r *Run) noteRepair(e *scheduler.Event) {
	switch e.Type {
	case scheduler.RepairProposed:
		// The latest for a task is the one that fits its latest failure.
		r.Proposals = slices.DeleteFunc(r.Proposals, func(p Proposal) bool { return p.Patch.Task == e.Patch.Task && !p.OnlyText() })
		r.Proposals = append(r.Proposals, Proposal{e.Patch, e.Reason})
	case scheduler.RepairChanged:
		r.Proposals = slices.DeleteFunc(r.Proposals, func(p Proposal) bool { return p.Patch.ID == e.Patch.ID })
		r.Changes = append(r.Changes, &Change{Time: e.Time, Patch: e.Patch, Unapproved: e.Error})
	case scheduler.RepairReverted:
		for _, change := range r.Changes {
			if change.Patch.ID == e.Patch.ID && change.Reverted.IsZero() {
				change.Reverted, change.Left = e.Time, e.Error
			}
		}
		for i := range e.Patch.Update {
			if t := r.Task(e.Patch.Update[i].ID); t != nil {
				t.Def = &e.Patch.Update[i]
			}
		}
	}
}

// Touched returns the tasks that a patch would change, as they are now.
func (r *Run) Touched(patch *plan.Patch) []*plan.Task { return flatten.Touched(patch, r.definition) }
