package timing

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// pauses is the time for which the whole process has been stopped. The lock is held during a pause.
var pauses struct {
	sync.Mutex
	total    time.Duration
	expected atomic.Bool
}

// ExpectPauses makes later timeouts leave out the time of each Pause. Their contexts then have no deadline.
func ExpectPauses() { pauses.expected.Store(true) }

// Pause calls wait, whose time counts towards no timeout.
func Pause(wait func()) {
	pauses.Lock()
	defer pauses.Unlock()
	began := time.Now()
	wait()
	pauses.total += time.Since(began)
}

func timePaused() time.Duration {
	pauses.Lock()
	defer pauses.Unlock()
	return pauses.total
}

// AfterFunc calls do once limit has passed, not counting pauses, unless ctx ends first.
func AfterFunc(ctx context.Context, limit time.Duration, do func()) {
	pausedBefore := timePaused()
	due := time.Now().Add(limit)
	go func() {
		for Sleep(ctx, limit) == nil {
			limit = time.Until(due.Add(timePaused() - pausedBefore))
			if limit <= 0 {
				do()
				return
			}
		}
	}()
}

// withLimit is context.WithTimeoutCause, less the pauses.
func withLimit(ctx context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	if !pauses.expected.Load() {
		return context.WithTimeoutCause(ctx, limit, cause)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	AfterFunc(ctx, limit, func() { cancel(cause) })
	return ctx, func() { cancel(nil) }
}
