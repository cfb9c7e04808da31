package journal

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// deletionWaitTicks is how many sync ticks to wait for a deletion of the state folder to finish.
const deletionWaitTicks = 8

func deleted(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (w *Writer) beingDeleted() bool {
	return deleted(w.store.runFile(w.runID, journalFile)) && !deleted(w.store.Dir)
}

// deletedAgain reports whether err comes from a deletion that the next sync can repair.
func (w *Writer) deletedAgain(err error) bool {
	return errors.Is(err, fs.ErrNotExist) && !deleted(filepath.Dir(w.store.Dir))
}

// restore recreates the run's folder from the files that are still open, after a task such
// as "git clean -fdx" has deleted it. It does not recreate the state folder's parent.
func (w *Writer) restore() error {
	s, dir := w.store, w.store.RunDir(w.runID)
	if _, err := os.Stat(filepath.Dir(s.Dir)); err != nil {
		return err
	}
	for _, folder := range []string{s.Dir, filepath.Dir(dir)} {
		if err := claim(folder); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, privateFolder); err != nil {
		return err
	}
	if err := w.logs.restore(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.lock.Unlock()
	lock, err := s.lockRun(w.runID)
	if err != nil {
		return err
	}
	w.lock = lock
	if w.file, err = rewrite(w.file); err != nil {
		return err
	}
	w.index.close()
	w.index = openIndex(s.runFile(w.runID, entryFile), w.index.tally)
	w.folders = []string{dir, filepath.Dir(dir), s.Dir, filepath.Dir(s.Dir)}
	s.markLatest(w.runID)
	return nil
}

func (l *logs) restore() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, file := range l.open {
		if !deleted(file.Name()) {
			continue
		}
		if l.open[key], err = rewrite(file); err != nil {
			return err
		}
	}
	return nil
}

// rewrite copies a deleted file to the path that it had, and returns the copy, or on an error the file itself.
func rewrite(file *os.File) (*os.File, error) {
	again, err := openToAppend(file.Name())
	if err != nil {
		return file, err
	}
	if _, err := io.Copy(again, io.NewSectionReader(file, 0, math.MaxInt64)); err != nil {
		return file, errors.Join(err, again.Close())
	}
	return again, file.Close()
}
