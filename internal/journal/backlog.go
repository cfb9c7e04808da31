package journal

import (
	"sync"

	"example.com/dagrun/scheduler"
)

const (
	batchEvents = 128
	// maxBatches bounds what may wait for the next write.
	maxBatches = 64
)

// backlog holds the events that have not been written. It encodes each full batch on a goroutine of its own,
// since the scheduler waits for Append, and a run that is up to date does little else.
type backlog struct {
	batches []*batch
	events  []*scheduler.Event
	// encoding counts the batches that have no text yet.
	encoding sync.WaitGroup
}

type batch struct {
	text []byte
	err  error
}

func (b *batch) encode(events []*scheduler.Event) {
	const usualBytes = 300
	b.text = make([]byte, 0, usualBytes*len(events))
	for i := 0; i < len(events) && b.err == nil; i++ {
		b.text, b.err = Encode(b.text, events[i])
	}
}

// add keeps an event, which must not change until the next take, and reports whether it is time for that.
func (b *backlog) add(e *scheduler.Event) (full bool) {
	if b.events = append(b.events, e); len(b.events) == batchEvents {
		next, events := &batch{}, b.events
		b.batches, b.events = append(b.batches, next), make([]*scheduler.Event, 0, batchEvents)
		b.encoding.Go(func() { next.encode(events) })
	}
	return len(b.batches) == maxBatches
}

// take empties the backlog, and returns its lines in order.
func (b *backlog) take() []*batch {
	batches := b.batches
	if len(b.events) > 0 {
		last := &batch{}
		last.encode(b.events)
		batches = append(batches, last)
	}
	b.encoding.Wait()
	clear(b.events)
	b.batches, b.events = nil, b.events[:0]
	return batches
}
