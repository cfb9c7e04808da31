package fresh

import (
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// SourcesChanged reports whether a task's sources differ from those that it saw when it last ended, in any way, or was up to date.
// end is the record of that, or nil.
func (c *Checker) SourcesChanged(t *plan.Task, end *record.Success) bool {
	if end == nil {
		return true
	}
	last, known := decodeState(end.Detail)
	if !known { // it was up to date, and history has the rest
		text, _ := c.records.get(t.ID)
		stored, _ := decodeStored(text)
		last, known = stored.state, stored.Execution == end.Execution
	}
	g, err := c.globsOf(t)
	if !known || last.doubt || err != nil {
		return true
	}
	now, err := c.tree.files(g.sources, last.sources)
	for change := range changes(last.sources, now) {
		// The record of a failure is from before the task wrote anything.
		if !end.Failed || !selects(g.generates, c.tree.path(change.name)) {
			return true
		}
	}
	return err != nil
}
