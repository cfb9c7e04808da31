package policy

import (
	"slices"

	"example.com/dagrun/plan"
)

// Ended is a task of a run that has ended well, or the one whose failure is being repaired.
type Ended struct {
	// Task has its values filled in. Secret says that one of them is the output of a "secret" task.
	Task   *plan.Task
	Secret bool
	// Gated says that a parent of it has a "confirm", or is taken back by an "undo".
	Gated bool
	// Service is the id of a service that it is or needs.
	Service string
	// Needs are its dependencies, by their places in the list. Ancestor says that the failed task depends on it.
	Needs    []int
	Ancestor bool
	// Worked says that it completed by running something, now or in the run that it is up to date from.
	Worked bool
}

// Stale returns the tasks that a patch is expected to make invalid. ended has dependencies first, and reads reports whether
// a task rests on a file that the patch changes. Once the patch is applied, each task's record decides.
func Stale(ended []Ended, p *plan.Patch, reads func(*plan.Task) bool) (stale []Ended) {
	source := WhySuspect(slices.Concat(p.Files, p.Expected)) != ""
	spreads := make([]bool, len(ended))
	for i, e := range ended {
		t := e.Task
		behind := slices.ContainsFunc(e.Needs, func(dep int) bool { return spreads[dep] })
		own := e.Worked && !IsFix(t) &&
			(source && len(t.Sources) == 0 || slices.Contains(p.Causes, t.ID) || AmendmentOf(p, t) != nil || reads(t))
		spreads[i] = behind || own && !t.Stateless
		if own || behind && e.Worked && !IsFix(t) {
			stale = append(stale, e)
		}
	}
	return stale
}

// IsFix reports whether a repair put a task before another. What it did is never done again.
func IsFix(t *plan.Task) bool { return t.From().Fix }
