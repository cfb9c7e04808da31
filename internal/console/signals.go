package console

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"example.com/dagrun/internal/proc"
)

// sameSignal is the time within which a second signal is an echo of the first, as "timeout" sends one to us and one to our group.
const sameSignal = 50 * time.Millisecond

// Signals returns a context that the first signal cancels, and a channel that the second closes.
func Signals(parent context.Context) (ctx context.Context, second <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals, kill, done := make(chan os.Signal, 2), make(chan struct{}), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		var first time.Time
		for {
			select {
			case <-done:
				return
			case received := <-signals:
				if first.IsZero() {
					first = time.Now()
					cancel(proc.Interrupted{Signal: received})
				} else if time.Since(first) > sameSignal {
					close(kill)
					return
				}
			}
		}
	}()
	return ctx, kill, func() { signal.Stop(signals); close(done); cancel(nil) }
}
