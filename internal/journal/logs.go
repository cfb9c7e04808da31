package journal

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// maxOpenLogs leaves descriptors for the tasks themselves, however many run at once.
const maxOpenLogs = 64

// LogPath returns where a task's output is kept. A task that printed nothing has no file.
func (s Store) LogPath(runID, task string, undo bool) string {
	folder := logsFolder
	if undo {
		folder = undoFolder
	}
	return filepath.Join(s.RunDir(runID), folder, fileName(task)+".log")
}

// CopyLog writes a task's log to w. With follow it goes on until the task ends or the run is no longer alive.
func (s Store) CopyLog(ctx context.Context, w io.Writer, runID, task string, undo, follow bool) error {
	r, err := s.openReader(runID, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer r.file.Close()
	var run Run
	var copied int64
	follow = follow && s.Alive(runID)
	return s.watch(ctx, runID, func() (bool, error) {
		if follow {
			if err := r.applyTo(run.Apply); err != nil {
				return false, err
			}
		}
		n, err := copyFrom(w, s.LogPath(runID, task, undo), copied)
		copied += n
		return follow && !hasEnded(&run, task, undo), err
	})
}

func hasEnded(run *Run, task string, undo bool) bool {
	if undo {
		run = run.Undo
	}
	if run == nil || run.Task(task) == nil {
		return false
	}
	t := run.Task(task)
	return t.Status.Done() && !t.Up || t.Status == plan.Cancelled || t.Status == plan.Blocked ||
		t.Status == plan.Failed && t.Recovery != scheduler.RecoverRepair
}

func copyFrom(w io.Writer, path string, offset int64) (int64, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	return io.Copy(w, file)
}

type logKey struct {
	task string
	undo bool
}

// logs writes the log files of one run.
type logs struct {
	store Store
	runID string

	mu   sync.Mutex
	open map[logKey]*os.File
	// spare is a reserved descriptor, closed when the process runs out of them.
	spare *os.File
	// held buffers output until a descriptor is free, or a deleted folder has been restored.
	held map[logKey][]byte
	// spans are encoded, and not yet written.
	spans      []byte
	spanStates map[logKey]spanState
	closed     bool
}

func newLogs(s Store, runID string) *logs {
	spare, _ := os.Open(os.DevNull) // without one, output is held
	return &logs{
		store: s, runID: runID, spare: spare,
		open: map[logKey]*os.File{}, held: map[logKey][]byte{}, spanStates: map[logKey]spanState{},
	}
}

func (l *logs) write(e *scheduler.Event) error {
	key, text := logKey{e.Task, e.Undo}, e.Text
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return fs.ErrClosed
	}
	file, err := l.file(key)
	if outOfFiles(err) || errors.Is(err, fs.ErrNotExist) {
		l.held[key] = append(l.held[key], text...)
		return nil
	} else if err != nil {
		return err
	}
	l.noteSpan(file, e)
	_, err = file.WriteString(text)
	return err
}

// file returns a log that is open and has all the output that was held for it.
func (l *logs) file(key logKey) (*os.File, error) {
	if file := l.open[key]; file != nil {
		return file, nil
	}
	if len(l.open) >= maxOpenLogs {
		if err := l.closeOne(); err != nil {
			return nil, err
		}
	}
	path := l.store.LogPath(l.runID, key.task, key.undo)
	file, err := openToAppend(path)
	if outOfFiles(err) {
		if err := l.closeOne(); err != nil {
			return nil, err
		}
		file, err = openToAppend(path)
	}
	if err != nil {
		return nil, err
	}
	l.open[key] = file
	if held := l.held[key]; held != nil {
		delete(l.held, key)
		_, err = file.Write(held)
	}
	return file, err
}

func openToAppend(path string) (*os.File, error) {
	const flag = os.O_CREATE | os.O_RDWR | os.O_APPEND
	file, err := os.OpenFile(path, flag, privateFile)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	// Not MkdirAll: only restore may recreate a deleted state folder.
	if err := os.Mkdir(filepath.Dir(path), privateFolder); err != nil {
		return nil, err
	}
	return os.OpenFile(path, flag, privateFile)
}

// closeOne frees a descriptor if it has one: that of any log, or else the spare.
func (l *logs) closeOne() error {
	for key, file := range l.open {
		delete(l.open, key)
		return file.Close()
	}
	if spare := l.spare; spare != nil {
		l.spare = nil
		return spare.Close()
	}
	return nil
}

func (l *logs) makeRoom() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closeOne()
}

// end closes a task's log. More output opens it again.
func (l *logs) end(key logKey) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.spanStates, key)
	file := l.open[key]
	if file == nil || deleted(file.Name()) { // a deleted log stays open until it is restored
		return nil
	}
	delete(l.open, key)
	err := file.Close()
	l.keepSpare()
	return err
}

func (l *logs) keepSpare() {
	if l.spare == nil {
		l.spare, _ = os.Open(os.DevNull)
	}
}

// writeHeld writes the output that is held.
func (l *logs) writeHeld() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.held {
		if _, err := l.file(key); err != nil {
			return err
		}
	}
	l.writeSpans()
	l.keepSpare()
	return nil
}

func (l *logs) close() error {
	err := l.writeHeld()
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.open) > 0 || l.spare != nil {
		err = errors.Join(err, l.closeOne())
	}
	l.closed = true
	return err
}
