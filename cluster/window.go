package cluster

import (
	"slices"
	"strings"

	"example.com/dagrun/scheduler"
)

const (
	// windowBytes is how much of a job's output its result carries, and a heartbeat at most.
	windowBytes = 32 << 10
	// eventBytes is roughly what an event takes, beside its text.
	eventBytes = 160
)

// window holds the latest events of a job. Heartbeats carry it while the job runs, which adds
// nothing to the history, and the result carries it at the end.
type window struct {
	// First counts the events that have dropped out. Log is where all the output is, once any has.
	First  int               `json:"first,omitzero"`
	Log    string            `json:"log,omitzero"`
	Events []scheduler.Event `json:"events,omitempty"`
}

func sizeOf(e *scheduler.Event) int {
	size := eventBytes + len(e.Text) + len(e.Output) + len(e.Tail) + len(e.Error)
	if e.Args != nil {
		size += len(e.Args.String())
	}
	return size
}

func (w *window) size() (size int) {
	for i := range w.Events {
		size += sizeOf(&w.Events[i])
	}
	return size
}

// last returns the latest whole events that fit in so many bytes.
func (w *window) last(limit int) window {
	start := len(w.Events)
	for size := 0; start > 0 && size+sizeOf(&w.Events[start-1]) <= limit; start-- {
		size += sizeOf(&w.Events[start-1])
	}
	return window{First: w.First + start, Log: w.Log, Events: w.Events[start:]}
}

func (w *window) add(e scheduler.Event) {
	if over := len(e.Text) + eventBytes - windowBytes; over > 0 {
		// The part that is cut counts as an event that dropped out.
		w.First, w.Events = w.First+len(w.Events)+1, nil
		e.Text = e.Text[over:]
		if _, whole, _ := strings.Cut(e.Text, "\n"); whole != "" {
			e.Text = whole
		}
		e.Text = strings.Clone(e.Text)
	}
	if sizeOf(&e) > windowBytes {
		e.Args = nil
	}
	w.Events = append(w.Events, e)
	dropped := 0
	for size := w.size(); size > windowBytes && dropped < len(w.Events)-1; dropped++ {
		size -= sizeOf(&w.Events[dropped])
	}
	w.First, w.Events = w.First+dropped, slices.Delete(w.Events, 0, dropped)
}
