// Package timing waits, and bounds work by a timeout.
package timing

import (
	"context"
	"fmt"
	"sync"
	"time"

	"example.com/dagrun/plan"
)

// Sleep waits for delay, and returns the cause if ctx ends first.
func Sleep(ctx context.Context, delay time.Duration) error {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// WithTimeout bounds one attempt by its task's timeout. finish must be called with the
// attempt's error, and returns the error to report: an attempt that overran has failed.
func WithTimeout(ctx context.Context, timeout plan.Duration) (bounded context.Context, finish func(error) error) {
	if timeout == 0 {
		return ctx, func(err error) error { return err }
	}
	overran := TimeoutError{timeout}
	bounded, cancel := withLimit(ctx, time.Duration(timeout), overran)
	return bounded, func(err error) error {
		defer cancel()
		if context.Cause(bounded) == error(overran) { //nolint:errorlint // only this very cause, not one of an outer context
			return overran
		}
		return err
	}
}

// TimeoutError says that a task, or the run, took too long.
type TimeoutError struct{ Limit plan.Duration }

func (e TimeoutError) Error() string { return "timed out after " + e.Limit.String() }

// Unwrap makes it a context.DeadlineExceeded.
func (e TimeoutError) Unwrap() error { return context.DeadlineExceeded }

// Outlast returns a context that ends grace after ctx does. release must be called.
func Outlast(ctx context.Context, grace time.Duration) (_ context.Context, release func()) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	var timer sync.WaitGroup
	timer.Go(func() {
		select {
		case <-longer.Done():
		case <-ctx.Done():
			if Sleep(longer, grace) == nil {
				cancel(Overstayed(grace))
			}
		}
	})
	return longer, func() { cancel(nil); timer.Wait() }
}

// Overstayed is the error of a job that used up its grace after the run was stopped.
func Overstayed(grace time.Duration) error {
	return fmt.Errorf("still running %s after the run was stopped", plan.Duration(grace))
}
