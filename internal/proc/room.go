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

// room makes commands wait their turn when descriptors or processes run short.
type room struct {
	places   *semaphore.Weighted
	starting *semaphore.Weighted
	retrying *semaphore.Weighted
	running  atomic.Int64
	ended    chan struct{}
}

func newRoom(places int64) *room {
	return &room{
		places:   semaphore.NewWeighted(places),
		starting: semaphore.NewWeighted(maxStarting),
		retrying: semaphore.NewWeighted(1),
		ended:    make(chan struct{}, 1),
	}
}

// run calls start until it succeeds, and then wait. Nothing waits for a server, which does not end by itself.
func (r *room) run(ctx context.Context, server bool, start, wait func() error) error {
	if server {
		if err := start(); err != nil {
			return err
		}
		return wait()
	}
	if r.places.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer r.places.Release(1)
	_, err := r.try(ctx, 1, start)
	if isShortage(err) {
		err = r.retry(ctx, start)
	}
	if err != nil {
		return err
	}
	defer r.end()
	return wait()
}

// try also reports whether no other command was running.
func (r *room) try(ctx context.Context, weight int64, start func() error) (alone bool, err error) {
	if r.starting.Acquire(ctx, weight) != nil {
		return false, context.Cause(ctx)
	}
	defer r.starting.Release(weight)
	alone = r.running.Load() == 0
	if err = start(); err == nil {
		r.running.Add(1)
	}
	return alone, err
}

// retry serves one command at a time, with no other start under way, so that a failure when alone is final.
func (r *room) retry(ctx context.Context, start func() error) error {
	if r.retrying.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer r.retrying.Release(1)
	for {
		alone, err := r.try(ctx, maxStarting, start)
		if !isShortage(err) {
			return err
		}
		if alone {
			return fmt.Errorf("%w, though no other command is running; raise the limit on open files (ulimit -n) or processes (ulimit -u)", err)
		}
		select {
		case <-r.ended:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *room) end() {
	r.running.Add(-1)
	select {
	case r.ended <- struct{}{}:
	default:
	}
}

func isShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.EAGAIN)
}
