package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Exec is Submit, then Follow. When ctx ends it cancels the run, and goes on following until that has ended or opts.Kill is closed.
func (c *Cluster) Exec(ctx context.Context, p *plan.Plan, opts Options) (*scheduler.Event, error) {
	following, leave := context.WithCancelCause(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer leave(nil)
	helpers.Go(func() {
		select {
		case <-opts.Kill:
			leave(ErrLeft)
		case <-following.Done():
		}
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// A submission that is cut short might start a run that nobody knows of.
	submitted, err := c.Submit(following, p, opts)
	if err != nil {
		return nil, err
	}
	helpers.Go(func() {
		select {
		case <-ctx.Done():
		case <-following.Done():
		}
		for following.Err() == nil && c.Cancel(following, submitted.RunID) != nil {
			_ = timing.Sleep(following, time.Second)
		}
	})
	return c.Follow(following, submitted.RunID, opts.Options)
}

// ErrLeft is what Exec returns when opts.Kill is closed before the run has ended.
var ErrLeft = errors.New("stopped following the run before it had ended")
