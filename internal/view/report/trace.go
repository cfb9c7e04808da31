package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
)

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

// writeTrace writes the run as one process, and its undo as a second that follows it.
func writeTrace(w io.Writer, run *digest.Run, _ Logs) error {
	events := traceOf(run, 1, 0, fmt.Sprintf("%s (%s)", title(run), digest.Words(run.Outcome())))
	if undo := run.Undo; undo != nil && len(undo.Sessions) > 0 {
		events = append(events, traceOf(undo, 2, run.Clock(undo.Sessions[0].Start), "undo")...)
	}
	trace := map[string]any{"traceEvents": events, "displayTimeUnit": "ms"}
	err := json.MarshalWrite(w, trace, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	fmt.Fprintln(w)
	return err
}

func traceOf(run *digest.Run, process int, offset time.Duration, name string) []traceEvent {
	events := []traceEvent{{Name: "process_name", Phase: "M", Process: process, Args: map[string]any{"name": name}}}
	critical := map[string]bool{}
	for _, id := range run.Timing().Path {
		critical[id] = true
	}
	slots := spansOf(run)
	for _, slot := range slices.Sorted(maps.Keys(slots)) {
		events = append(events, traceEvent{
			Name: "thread_name", Phase: "M", Process: process, Thread: slot, Args: map[string]any{"name": fmt.Sprint("worker ", slot)},
		})
		for _, s := range slots[slot] {
			args := map[string]any{"status": s.State, "attempt": s.Number, "critical": critical[s.task.Def.ID]}
			if s.Error != "" {
				args["error"] = s.Error
			}
			if s.Repeat != "" {
				args["done again because"] = s.Repeat
			}
			events = append(events, traceEvent{
				Name: term.Clean(s.task.Def.ID), Phase: "X", Category: "task", Process: process, Thread: slot, Args: args,
				Time: (offset + s.start).Microseconds(), Duration: s.Took().Microseconds(),
			})
		}
	}
	for _, r := range run.Repairs() {
		events = append(events, traceEvent{
			Name: "repair of " + r.Patch.Task, Phase: "i", Category: "repair", Scope: "g", Time: run.Clock(r.Time).Microseconds(),
			Process: process, Args: map[string]any{"what": digest.Describe(r.Patch), "helped": r.Helped},
		})
	}
	return events
}
