package scheduler

import (
	"cmp"
	"time"

	"github.com/google/uuid"

	"example.com/dagrun/plan"
)

// Stamp returns an emit function that completes each event, then calls sink. It sets the run and the time, a patch's id, and
// the duration of a run or an undo. An event that did not come from a core gets Done, Total and Undo from the last that did.
// The function is not safe for concurrent use.
func Stamp(run string, now func() time.Time, sink func(Event)) func(Event) {
	var done, total int
	var undo bool
	var runBegan, undoBegan time.Time
	return func(e Event) {
		e.Run, e.Time = run, now()
		if e.Service && undo && !e.Undo { // it runs beside the undo, and is no step of it
			sink(e)
			return
		}
		if e.Total == 0 {
			e.Done, e.Total, e.Undo = done, total, e.Undo || undo
		}
		done, total, undo = e.Done, e.Total, e.Undo && e.Type != UndoFinished
		switch e.Type {
		case RunStarted:
			runBegan = e.Time
		case UndoStarted:
			undoBegan = e.Time
		case RunFinished:
			e.Duration = cmp.Or(e.Duration, plan.Duration(e.Time.Sub(runBegan)))
		case UndoFinished:
			e.Duration = plan.Duration(e.Time.Sub(undoBegan))
		case PlanRevised, RepairProposed, RepairChanged: // derived, not random, so that a replayed workflow gives the same id
			e.Patch.ID = cmp.Or(e.Patch.ID, uuid.NewSHA1(uuid.NameSpaceOID, e.Time.AppendFormat([]byte(run+e.Task+string(e.Type)), time.RFC3339Nano)).String())
		}
		sink(e)
	}
}
