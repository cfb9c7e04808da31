package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

// span is one attempt, on the clock of the run.
type span struct {
	node        int
	attempt     int
	start, took time.Duration
	status      plan.Status
	failure     string
}

// spans groups every attempt by its worker.
func (f *figure) spans(run *journal.Run) map[int][]span {
	clock, workers := digest.Clock(run), map[int][]span{}
	for i := range f.nodes {
		n := &f.nodes[i]
		for j, a := range n.record.Attempts {
			s := span{node: i, attempt: j + 1, start: clock(a.Start), took: digest.End(run, a).Sub(a.Start), status: n.status, failure: a.Error}
			if last := j == len(n.record.Attempts)-1; a.Error != "" && (!last || n.status != plan.Cancelled) {
				s.status = plan.Failed
			} else if !last {
				s.status = plan.Cancelled
			}
			workers[a.Slot] = append(workers[a.Slot], s)
		}
	}
	return workers
}

// traceEvent is in Chrome's trace format, which Perfetto reads. Times are in microseconds.
type traceEvent struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"`
	Category string         `json:"cat,omitzero"`
	Time     int64          `json:"ts"`
	Duration int64          `json:"dur"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Scope    string         `json:"s,omitzero"`
	Args     map[string]any `json:"args"`
}

func writeTrace(w io.Writer, run *journal.Run, _ OpenLog) error {
	f := newFigure(Subject{Run: run})
	events := []traceEvent{{Name: "process_name", Phase: "M", Process: 1, Args: map[string]any{"name": title(run)}}}
	workers := f.spans(run)
	for _, slot := range slices.Sorted(maps.Keys(workers)) {
		events = append(events, traceEvent{Name: "thread_name", Phase: "M", Process: 1, Thread: slot, Args: map[string]any{"name": fmt.Sprint("worker ", slot)}})
		for _, s := range workers[slot] {
			n := &f.nodes[s.node]
			args := map[string]any{"status": s.status, "attempt": s.attempt, "critical": n.step > 0}
			if s.failure != "" {
				args["error"] = s.failure
			}
			events = append(events, traceEvent{
				Name: n.label, Phase: "X", Category: "task", Time: s.start.Microseconds(), Duration: s.took.Microseconds(),
				Process: 1, Thread: slot, Args: args,
			})
		}
	}
	clock := digest.Clock(run)
	for _, r := range digest.Repairs(run) {
		events = append(events, traceEvent{
			Name: "repair of " + r.Patch.Task, Phase: "i", Category: "repair", Scope: "g", Time: clock(r.Time).Microseconds(),
			Process: 1, Args: map[string]any{"what": digest.Describe(r.Patch)},
		})
	}
	trace := map[string]any{"traceEvents": events, "displayTimeUnit": "ms"}
	err := json.MarshalWrite(w, trace, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	fmt.Fprintln(w)
	return err
}
