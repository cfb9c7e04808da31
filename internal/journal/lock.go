package journal

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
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

// Lock is a slot of a named lock. It is also freed when its process dies.
type Lock struct {
	Path string
	file *flock.Flock
}

// Release frees the slot.
func (l *Lock) Release() { _ = l.file.Unlock() }

// Lock takes one of the slots of a named lock that all runs in the state folder share. If none is free it calls waiting, once, and waits.
// inherited are the paths of the slots that the caller's parents hold. Such a slot is lent to the runs inside, one at a time.
func (s Store) Lock(ctx context.Context, name string, slots int, inherited []string, waiting func()) (*Lock, error) {
	if err := s.prepare(locksFolder); err != nil {
		return nil, err
	}
	folder, err := filepath.EvalSymlinks(filepath.Join(s.Dir, locksFolder))
	if err != nil {
		return nil, s.writeError(err)
	}
	for {
		for slot := range max(slots, 1) {
			path := filepath.Join(folder, fileName(name)+"."+strconv.Itoa(slot))
			for slices.Contains(inherited, path) {
				path += "+"
			}
			lock := &Lock{path, newLock(path)}
			if got, err := lock.file.TryLock(); got {
				return lock, nil
			} else if errors.Is(err, os.ErrNotExist) { // a task has deleted the folder
				return s.Lock(ctx, name, slots, inherited, waiting)
			} else if err != nil {
				return nil, s.writeError(err)
			}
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

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollEvery):
		return nil
	}
}
