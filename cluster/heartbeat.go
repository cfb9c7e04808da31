package cluster

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"example.com/dagrun/internal/timing"
)

const (
	// maxBeatInterval also bounds how late a cancellation arrives, since only the answer to a heartbeat brings one.
	maxBeatInterval = 15 * time.Second
	// outputInterval is how often a worker may send an early heartbeat, for any one of its jobs that has printed something.
	outputInterval = 2 * time.Second
)

// beat is the details of a heartbeat.
type beat struct {
	// The window may be only the end of the job's own, whose First is Kept.
	Shown window `json:",embed"`
	Kept  int    `json:"kept,omitzero"`
	// Place is set once the job's action may have begun. It is all that the workflow learns of a worker that is lost.
	Place string `json:"place,omitzero"`
}

// heartbeat tells the server that a job is alive, and stops the job when the server cancels it or has given it up.
// The SDK's own heartbeat would stop it at the first beat that is late.
type heartbeat struct {
	*worker
	info     activity.Info
	recorder *recorder
	// limit is the most output, in bytes, that one beat may carry.
	limit int
	stop  context.CancelCauseFunc

	// mu keeps beats in order, and guards the fields below it.
	mu    sync.Mutex
	place string
	// heard is when the last beat that arrived was sent, and events how many the job had by then.
	heard  time.Time
	events int
}

// run beats at half the timeout, which leaves time for a few more tries after a failure.
func (h *heartbeat) run(ctx context.Context) {
	interval := min(h.info.HeartbeatTimeout/2, maxBeatInterval)
	tick := interval / 5
	for timing.Sleep(ctx, tick) == nil {
		h.mu.Lock()
		due, printed := time.Since(h.heard) > interval-tick/2, h.recorder.count() > h.events
		h.mu.Unlock()
		if due || printed && h.earlyBeats.Allow() {
			h.send(ctx)
		}
	}
}

// announce returns once the server knows that the job begins on this worker, or ctx has ended.
func (h *heartbeat) announce(ctx context.Context) error {
	h.mu.Lock()
	h.place = h.id
	h.mu.Unlock()
	for !h.send(ctx) && ctx.Err() == nil {
		_ = timing.Sleep(ctx, time.Second)
	}
	return context.Cause(ctx)
}

func (h *heartbeat) send(ctx context.Context) (arrived bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sent, whole := time.Now(), h.recorder.window()
	call, cancel := context.WithTimeout(ctx, h.info.HeartbeatTimeout/2)
	defer cancel()
	err := h.client.RecordActivityHeartbeat(call, h.info.TaskToken, beat{whole.last(h.limit), whole.First, h.place})
	cancelled := temporal.IsCanceledError(err)
	switch {
	case cancelled:
		h.stop(errCancelled)
	case err == nil:
	case ctx.Err() == nil && (isNotFound(err) || time.Since(h.heard) > h.info.HeartbeatTimeout):
		h.stop(errAbandoned)
		return false
	default:
		return false
	}
	h.heard, h.events = sent, whole.First+len(whole.Events)
	return true
}
