package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	scratchPrefix = "dagrun-copy-"
	lockName      = "lock"
)

// scratch is the private temporary folder that holds a copy and all that goes with it.
type scratch struct {
	dir         string
	lock        *flock.Flock
	stopWatcher func()
}

func newScratch() (*scratch, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	sweep(parent)
	dir, err := os.MkdirTemp(resolved(parent), scratchPrefix)
	if err != nil {
		return nil, err
	}
	s := &scratch{dir: dir, lock: flock.New(filepath.Join(dir, lockName)), stopWatcher: func() {}}
	stop, err := removeOnExit(dir)
	if err == nil {
		s.stopWatcher = stop
		err = errors.Join(s.lock.Lock(), os.Mkdir(s.temp(), 0o700))
	}
	if err != nil {
		return nil, errors.Join(err, s.remove())
	}
	return s, nil
}

func (s *scratch) path(elements ...string) string {
	return filepath.Join(s.dir, filepath.Join(elements...))
}

// temp is the commands' TMPDIR.
func (s *scratch) temp() string { return s.path("tmp") }

func (s *scratch) remove() error {
	defer s.stopWatcher()
	return errors.Join(s.lock.Close(), removeAll(s.dir))
}

// sweep removes the copies whose watcher died with their owner, as in a power cut. A new one may not be locked yet.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		info, err := entry.Info()
		if err != nil || !isMine(info) || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		lock := flock.New(filepath.Join(dir, lockName))
		abandoned, _ := lock.TryLock()
		lock.Close()
		if abandoned {
			_ = removeAll(dir) // the next sweep tries again
		}
	}
}

// removeAll also removes read-only folders, such as those of Go's module cache.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700) // RemoveAll reports what this leaves in its way
		}
		return nil
	})
	root.Close()
	return os.RemoveAll(dir)
}
