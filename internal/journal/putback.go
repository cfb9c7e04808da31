package journal

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// patientTicks is how long a state folder that is partly gone is taken to be on its way out.
const patientTicks = 8

func deleted(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (w *Writer) beingDeleted() bool {
	return deleted(w.store.runFile(w.runID, journalFile)) && !deleted(w.store.Dir)
}

// deletedAgain reports whether err comes from a deletion that a later sync can make good.
func (w *Writer) deletedAgain(err error) bool {
	return errors.Is(err, fs.ErrNotExist) && !deleted(filepath.Dir(w.store.Dir))
}

// putBack writes the run's folder again, from the files that are still open, after a task such
// as "git clean -fdx" has deleted it. It does not bring back the folder that the state folder was in.
func (w *Writer) putBack() error {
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
	if err := w.logs.putBack(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.lock.Unlock()
	lock, err := s.own(w.runID)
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

func (l *logs) putBack() (err error) {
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
