package proc

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/semaphore"
)

// maxStarting bounds the threads, and the extra descriptors, that starting commands hold.
const maxStarting = 8

// limiter queues commands when file descriptors or processes run short.
type limiter struct {
	slots    *semaphore.Weighted
	starting *semaphore.Weighted
	retrying *semaphore.Weighted
	running  atomic.Int64
	ended    chan struct{}
}

func newLimiter(slots int64) *limiter {
	return &limiter{
		slots:    semaphore.NewWeighted(slots),
		starting: semaphore.NewWeighted(maxStarting),
		retrying: semaphore.NewWeighted(1),
		ended:    make(chan struct{}, 1),
	}
}

// run calls start until it succeeds, and then wait. A server bypasses the queue, since it would never free its slot.
func (l *limiter) run(ctx context.Context, server bool, start, wait func() error) error {
	if server {
		if err := start(); err != nil {
			return err
		}
		return wait()
	}
	if l.slots.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer l.slots.Release(1)
	_, err := l.try(ctx, 1, start)
	if isShortage(err) {
		err = l.retry(ctx, start)
	}
	if err != nil {
		return err
	}
	defer l.end()
	return wait()
}

// try also reports whether no other command was running.
func (l *limiter) try(ctx context.Context, weight int64, start func() error) (alone bool, err error) {
	if l.starting.Acquire(ctx, weight) != nil {
		return false, context.Cause(ctx)
	}
	defer l.starting.Release(weight)
	alone = l.running.Load() == 0
	if err = start(); err == nil {
		l.running.Add(1)
	}
	return alone, err
}

// retry starts one command at a time, each time another ends. A failure with nothing else running is final.
func (l *limiter) retry(ctx context.Context, start func() error) error {
	if l.retrying.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer l.retrying.Release(1)
	for {
		alone, err := l.try(ctx, maxStarting, start)
		if !isShortage(err) {
			return err
		}
		if alone {
			return fmt.Errorf("%w, though no other command is running; raise the limit on open files (ulimit -n) or processes (ulimit -u)", err)
		}
		select {
		case <-l.ended:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *limiter) end() {
	l.running.Add(-1)
	select {
	case l.ended <- struct{}{}:
	default:
	}
}

func isShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.EAGAIN)
}
