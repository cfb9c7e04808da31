package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"example.com/dagrun/internal/paths"
)

const (
	// quiet is the pause that ends a burst of events, such as the steps of one save. longestBurst ends one that has none.
	quiet        = 10 * time.Millisecond
	longestBurst = 200 * time.Millisecond
)

// everything is the path that counts as replaced when events have been lost.
const everything = "/"

// change is what has happened to a path since it was last judged.
type change struct {
	// replaced says that it came or went, and not only changed in place.
	replaced bool
	// idle says that it changed while no run was going on, so that no task but a service can have done it.
	idle bool
}

// folders collects the changes in a set of folders. It is safe for concurrent use.
type folders struct {
	notifier *fsnotify.Watcher
	// root is the plan's folder. Nothing in state counts.
	root, state string
	// arrived has a value after an event. ended is closed when no more can come.
	arrived, ended chan struct{}

	watching sync.Mutex
	watched  map[string]bool

	mu      sync.Mutex
	changes map[string]change
	running bool
	// began and finished are the times of the last run.
	began, finished time.Time
}

func openFolders(root, state string) (*folders, error) {
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, explain(err, runtime.GOOS)
	}
	f := &folders{
		notifier: notifier, root: root, state: state, arrived: make(chan struct{}, 1), ended: make(chan struct{}),
		watched: map[string]bool{}, changes: map[string]change{},
	}
	go f.collect()
	return f, nil
}

// explain adds which limit to raise, if err says that one is reached.
func explain(err error, system string) error {
	const orNarrow = `, or narrow the tasks' "sources"`
	switch {
	case system == "linux" && errors.Is(err, syscall.ENOSPC):
		return errors.New("the system's limit on watched folders is reached; raise it, " +
			`as with "sudo sysctl fs.inotify.max_user_watches=524288"` + orNarrow)
	case system == "linux" && errors.Is(err, syscall.EMFILE):
		return errors.New("the system's limit on watching programs, or on open files, is reached; raise it, " +
			`as with "sudo sysctl fs.inotify.max_user_instances=1024" or "ulimit -n 65536"`)
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return errors.New(`the limit on open files is reached, and each watched file takes one; raise it, as with "ulimit -n 65536"` + orNarrow)
	}
	return fmt.Errorf("cannot watch for changes: %w", err)
}

func (f *folders) close() {
	_ = f.notifier.Close() // nothing is left to do about a failure
	<-f.ended
}

func (f *folders) collect() {
	defer close(f.ended)
	for {
		select {
		case event, open := <-f.notifier.Events:
			if !open {
				return
			}
			if !paths.Within(f.state, event.Name) {
				f.note(filepath.Clean(event.Name), event.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename))
			}
		case _, open := <-f.notifier.Errors: // the queue has overflowed, or cannot be read
			if !open {
				return
			}
			f.note(everything, true)
		}
	}
}

func (f *folders) note(path string, replaced bool) {
	f.mu.Lock()
	known := f.changes[path]
	f.changes[path] = change{replaced: known.replaced || replaced, idle: known.idle || !f.running}
	f.mu.Unlock()
	select {
	case f.arrived <- struct{}{}:
	default:
	}
}

// duringRun calls run. The changes until then, and those that follow at once, are the run's.
func (f *folders) duringRun(ctx context.Context, run func()) {
	f.mu.Lock()
	f.running, f.began = true, time.Now()
	f.mu.Unlock()
	run()
	finished := time.Now()
	f.settle(ctx)
	f.mu.Lock()
	f.running, f.finished = false, finished
	f.mu.Unlock()
}

// wait returns true once a burst of events has ended, or false once ctx has.
func (f *folders) wait(ctx context.Context) bool {
	select {
	case <-f.arrived:
		f.settle(ctx)
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (f *folders) settle(ctx context.Context) {
	for end := time.Now().Add(longestBurst); time.Now().Before(end); {
		select {
		case <-f.arrived:
		case <-time.After(quiet):
			return
		case <-ctx.Done():
			return
		}
	}
}

// take returns the changes since it was last called.
func (f *folders) take() map[string]change {
	f.mu.Lock()
	changes, began, finished := f.changes, f.began, f.finished
	f.changes = map[string]change{}
	f.mu.Unlock()
	for path, c := range changes {
		// On a busy machine, the event of a run's write can come late.
		if info, err := os.Lstat(path); err == nil && c.idle && info.ModTime().After(began) && info.ModTime().Before(finished) &&
			time.Since(finished) < time.Second {
			changes[path] = change{replaced: c.replaced}
		}
	}
	return changes
}

// add watches a folder or, if it is missing, the nearest one above. Within the root it watches those above too, which may be renamed.
func (f *folders) add(folder string) error {
	f.watching.Lock()
	defer f.watching.Unlock()
	return f.addLocked(folder)
}

func (f *folders) addLocked(folder string) error {
	parent := filepath.Dir(folder)
	if f.watched[folder] || paths.Within(f.state, folder) {
		return nil
	}
	if _, err := os.Stat(folder); parent != folder && (err != nil || paths.Within(f.root, parent)) {
		if err := f.addLocked(parent); err != nil { // first, so that the folder cannot appear unseen
			return err
		}
	}
	switch err := f.notifier.Add(folder); {
	case err == nil:
		f.watched[folder] = true
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, fs.ErrPermission):
		return explain(err, runtime.GOOS)
	}
	return nil
}

// drop stops watching a folder that has gone or been replaced, and those below it. It reports whether it was watched.
func (f *folders) drop(folder string) bool {
	f.watching.Lock()
	defer f.watching.Unlock()
	if !f.watched[folder] && folder != everything {
		return false
	}
	for path := range f.watched {
		if paths.Within(folder, path) {
			delete(f.watched, path)
			_ = f.notifier.Remove(path) // the system has already dropped one that was deleted
		}
	}
	return true
}
