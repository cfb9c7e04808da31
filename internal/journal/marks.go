package journal

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
)

// A mark is a small file that says what one run must know of another.
const marksFolder = "marks"

func (s Store) markPath(name string) string { return filepath.Join(s.Dir, marksFolder, fileName(name)) }

func (s Store) mark(name, text string) error {
	if err := s.prepare(marksFolder); err != nil {
		return err
	}
	file, err := os.OpenFile(s.markPath(name), os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_SYNC, privateFile)
	if err != nil {
		return s.writeError(err)
	}
	_, err = file.WriteString(text)
	return s.writeError(errors.Join(err, file.Close()))
}

func (s Store) readMark(name string) string {
	text, _ := os.ReadFile(s.markPath(name)) // a missing mark says nothing
	return string(text)
}

func onceMark(scope, task string) string { return "once " + scope + " " + task }

// MarkUnknown records that a run is about to start a "once" task, whose outcome is unknown until ClearUnknown.
func (s Store) MarkUnknown(scope, task, runID string) error {
	return s.mark(onceMark(scope, task), runID)
}

// ClearUnknown records that the outcome of a "once" task is known, or has been dealt with.
func (s Store) ClearUnknown(scope, task string) { _ = os.Remove(s.markPath(onceMark(scope, task))) }

// Unknown returns the run that started a "once" task and never saw it end, or "".
func (s Store) Unknown(scope, task string) (runID string) { return s.readMark(onceMark(scope, task)) }

// CrashedInVersion1 returns the last run of a plan if version 1, which left no marks, crashed in it. Otherwise it returns nil.
func (s Store) CrashedInVersion1(sel Selector) *Run {
	last, err := s.Last(sel)
	if err != nil || last.Status != Crashed {
		return nil
	}
	if run, err := s.Read(last.ID); err == nil && run.Start.Version == 1 {
		return run
	}
	return nil
}

func (s Store) refusedMark(sel Selector) string { return "refused " + s.Scope(sel.Dir, sel.File) }

// MarkRefused records that an exec was refused, so that the last of the selected runs no longer stands for what was asked.
func (s Store) MarkRefused(sel Selector) {
	if last, err := s.Last(sel); err == nil {
		_ = s.mark(s.refusedMark(sel), last.ID) // a folder that cannot be written cannot be resumed in either
	}
}

// Refused reports whether an exec has been refused since the last of the selected runs began.
func (s Store) Refused(sel Selector) bool {
	after := s.readMark(s.refusedMark(sel))
	if after == "" {
		return false
	}
	last, _ := s.Last(sel)
	return last.ID == after
}

// Salt returns the random key with which secrets are hashed. It is made if it is missing, and saved if keep is set.
func (s Store) Salt(keep bool) []byte {
	const name = "salt"
	if salt := s.readMark(name); salt != "" {
		return []byte(salt)
	}
	salt := rand.Text()
	if keep {
		_ = s.mark(name, salt) // without it, what holds a secret counts as changed next time
	}
	return []byte(salt)
}
