package journal

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
)

// pollEvery is the interval for polling another process's lock or journal.
const pollEvery = 25 * time.Millisecond

func newLock(path string) *flock.Flock {
	return flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(privateFile))
}

// Alive reports whether a process is writing the run.
func (s Store) Alive(runID string) bool {
	probe := flock.New(s.runFile(runID, lockFile), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	return err == nil && !free
}

// lockRun takes a run's exclusive lock. Alive holds it shared for a moment, so a failure is retried unless a writer holds it.
func (s Store) lockRun(runID string) (*flock.Flock, error) {
	lock := newLock(s.runFile(runID, lockFile))
	for range 5000 {
		if got, err := lock.TryLock(); err != nil {
			return nil, s.writeError(err)
		} else if got {
			return lock, nil
		}
		if s.Alive(runID) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return nil, ErrAlive
}

// Lock takes one of the slots of a named lock that all runs in the state folder share.
// If none is free it calls waiting, once, and waits. A slot is also freed when its process dies.
func (s Store) Lock(ctx context.Context, name string, slots int, waiting func()) (release func(), err error) {
	base := filepath.Join(s.Dir, locksFolder, fileName(name)+".")
	for {
		lock, err := freeSlot(base, slots)
		if errors.Is(err, os.ErrNotExist) {
			if err := s.prepare(locksFolder); err != nil {
				return nil, err
			}
			lock, err = freeSlot(base, slots)
		}
		if err != nil {
			return nil, s.writeError(err)
		}
		if lock != nil {
			return func() { _ = lock.Unlock() }, nil
		}
		if waiting != nil {
			waiting()
			waiting = nil
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func freeSlot(base string, slots int) (*flock.Flock, error) {
	for slot := range max(slots, 1) {
		lock := newLock(base + strconv.Itoa(slot))
		if got, err := lock.TryLock(); got || err != nil {
			return lock, err
		}
	}
	return nil, nil
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollEvery):
		return nil
	}
}
