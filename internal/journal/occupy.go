package journal

import (
	"errors"
	"os"
	"path/filepath"
)

// Occupy marks something as in use until leave is called, and never waits. alone says that no other run was using it at that moment.
func (s Store) Occupy(name string) (leave func(), alone bool) {
	path := filepath.Join(s.Dir, locksFolder, fileName(name)+".use")
	probe, mark := newLock(path), newLock(path)
	alone, err := probe.TryLock()
	if errors.Is(err, os.ErrNotExist) && s.prepare(locksFolder) == nil {
		alone, _ = probe.TryLock()
	}
	_ = probe.Close()
	_ = mark.RLock() // only a probe can hold it up, and only for a moment
	return func() { _ = mark.Close() }, alone
}
