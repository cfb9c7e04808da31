package journal

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"example.com/dagrun/scheduler"
)

// syncEvery bounds how much a power loss can lose.
const syncEvery = 250 * time.Millisecond

// Writer appends to the record of one run, and holds its lock. It is safe for concurrent use.
type Writer struct {
	store Store
	runID string
	logs  *logs
	// Changing lock or file needs both mutexes.
	lock *flock.Flock
	file *os.File

	mu       sync.Mutex
	backlog  backlog
	index    index
	unsynced bool
	err      error

	// syncing is apart from mu so that a slow disk does not hold up Append.
	syncing sync.Mutex
	folders []string // whose entries are not yet durable

	stop, stopped chan struct{}
	closeOnce     func() error
}

// Create starts the record of a new run.
func (s Store) Create(runID string) (*Writer, error) {
	dir := s.RunDir(runID)
	folders := []string{dir, filepath.Dir(dir)}
	if _, err := os.Stat(filepath.Dir(dir)); err != nil {
		if err := s.prepare(runsFolder); err != nil {
			return nil, err
		}
		folders = append(folders, s.Dir, filepath.Join(s.Dir, ".."))
	}
	if err := os.Mkdir(dir, privateFolder); err != nil {
		return nil, s.writeError(err)
	}
	lock, err := s.lockRun(runID)
	if err != nil {
		return nil, err
	}
	// The journal comes after the lock, so that nobody takes a run that is starting for one that crashed.
	file, err := os.OpenFile(s.runFile(runID, journalFile), os.O_CREATE|os.O_EXCL|os.O_RDWR|os.O_APPEND, privateFile)
	if err != nil {
		return nil, errors.Join(s.writeError(err), lock.Unlock())
	}
	s.markLatest(runID)
	s.Shelter()
	return s.newWriter(runID, lock, file, tally{}, folders), nil
}

// Reopen continues the record of a run that is not alive, after cutting off a torn tail.
func (s Store) Reopen(runID string) (_ *Writer, _ *Run, err error) {
	r, err := s.openReader(runID, os.O_RDWR|os.O_APPEND)
	if errors.Is(err, ErrNoRun) {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, s.writeError(err)
	}
	lock, err := s.lockRun(runID)
	if err != nil {
		_ = r.file.Close()
		return nil, nil, err
	}
	run, err := s.replay(r, runID)
	if err == nil {
		err = s.writeError(r.file.Truncate(r.offset))
	}
	if err != nil {
		return nil, nil, errors.Join(err, r.file.Close(), lock.Unlock())
	}
	s.Shelter()
	initial := tallyOf(run, r.offset)
	if listed, err := s.tally(runID); err == nil {
		initial.Last, initial.Paused = listed.Last, listed.Paused
	}
	dir := s.RunDir(runID)
	return s.newWriter(runID, lock, r.file, initial, []string{dir, filepath.Dir(dir), s.Dir}), run, nil
}

func (s Store) newWriter(runID string, lock *flock.Flock, file *os.File, initial tally, folders []string) *Writer {
	w := &Writer{
		store: s, runID: runID, lock: lock, file: file, folders: folders,
		logs: newLogs(s, runID), index: openIndex(s.runFile(runID, entryFile), initial),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	w.closeOnce = sync.OnceValue(w.close)
	go w.tick()
	return w
}

// Append records an event. It is written before Append returns, unless a crash that loses it would repeat no work.
// The caller must not change such an event.
func (w *Writer) Append(e *scheduler.Event) error {
	switch e.Type {
	case scheduler.PlanDelta, scheduler.AnswerDelta:
		return w.Err()
	case scheduler.TaskOutput:
		return w.fail(w.logs.write(e))
	}
	var logErr error
	if _, ends := endStatus[e.Type]; ends || e.Type == scheduler.TaskRetrying || e.Type == scheduler.CleanupFinished || e.Type == scheduler.ServiceStopped {
		logErr = w.logs.end(logKey{e.Task, e.Undo})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	w.index.apply(e)
	if full := w.backlog.add(e); full || !mayBuffer(e) {
		w.flush()
	}
	if e.Start != nil && w.err == nil {
		w.index.save() // so that no listing has to read the plan
	}
	return w.failLocked(logErr)
}

func mayBuffer(e *scheduler.Event) bool {
	switch e.Type {
	case scheduler.TaskCompleted:
		return e.Cached || e.Duration == 0 && e.Attempt == 0
	case scheduler.TaskSkipped, scheduler.TaskBlocked, scheduler.TaskCancelled, scheduler.TaskInvalid:
		return true
	}
	return false
}

func (w *Writer) flush() {
	for _, lines := range w.backlog.take() {
		if w.err == nil {
			n, err := w.file.Write(lines.text)
			w.index.Bytes += int64(n)
			w.err, w.unsynced = cmp.Or(w.store.writeError(err), lines.err), true
		}
	}
}

// Err returns the first error in writing. Nothing is added to the journal after it.
func (w *Writer) Err() error { return w.fail(nil) }

func (w *Writer) fail(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failLocked(err)
}

func (w *Writer) failLocked(err error) error {
	if w.err == nil {
		w.err = w.store.writeError(err)
	}
	return w.err
}

// Sync makes every event so far survive a power loss.
func (w *Writer) Sync() error { return w.fail(w.sync()) }

func (w *Writer) sync() error {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.mu.Lock()
	w.flush()
	unsynced := w.unsynced
	w.unsynced = false
	if unsynced && w.err == nil {
		w.index.save()
	}
	w.mu.Unlock()

	if deleted(w.file.Name()) {
		if err := w.restore(); err != nil {
			return err
		}
		unsynced = true
	}
	if unsynced {
		if err := w.file.Sync(); err != nil {
			return err
		}
	}
	for ; len(w.folders) > 0; w.folders = w.folders[1:] {
		if err := w.syncFolder(w.folders[0]); err != nil {
			return err
		}
	}
	return nil
}

// syncFolder fails only when descriptors run out, since some file systems cannot sync a folder at all.
func (w *Writer) syncFolder(dir string) error {
	folder, err := os.Open(dir)
	if outOfFiles(err) {
		if err := w.logs.makeRoom(); err != nil {
			return err
		}
		if folder, err = os.Open(dir); outOfFiles(err) {
			return err
		}
	}
	if err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	return nil
}

func (w *Writer) tick() {
	defer close(w.stopped)
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for waited := 0; ; {
		select {
		case <-w.stop:
			return
		case <-ticker.C:
			// Writing in a folder that is being deleted would fail the task that deletes it.
			waited++
			if waited < deletionWaitTicks && w.beingDeleted() {
				continue
			}
			waited = 0
			for _, err := range []error{w.sync(), w.logs.writeHeld()} {
				if !outOfFiles(err) && !w.deletedAgain(err) { // the next tick tries again
					_ = w.fail(err)
				}
			}
		}
	}
}

// Close syncs the journal and gives up the run's lock. It returns the first error in writing.
func (w *Writer) Close() error { return w.closeOnce() }

func (w *Writer) close() error {
	close(w.stop)
	<-w.stopped
	if deleted(w.store.runFile(w.runID, journalFile)) {
		_ = w.Sync() // the logs need their folder back
	}
	logErr := w.logs.close()
	_ = w.Sync()
	w.index.close()
	return w.fail(errors.Join(logErr, w.file.Close(), w.lock.Unlock()))
}
