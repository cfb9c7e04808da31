package cluster

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// timeline says when the jobs of one run ran in a worker's folder, and so tells the run's own changes to files from an edit.
// It is a file in the state folder, where the other workers on a shared disk see it too. It is a fresh.Activity.
type timeline struct {
	path  string
	spans func() map[int64]span
}

// span is one job. It is written as it starts and again as it ends, with Made set if its task's files are then in place.
type span struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
	Made  string    `json:"made,omitzero"`
	// ReadOnly marks a job that runs no command.
	ReadOnly bool `json:"read_only,omitzero"`
}

func (w *worker) timeline(run string) *timeline {
	t := &timeline{path: filepath.Join(w.store.RunDir(run), "timeline")}
	t.spans = sync.OnceValue(t.read)
	return t
}

func (t *timeline) add(s span) error {
	line, err := json.Marshal(s, lenient)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(t.path), 0o700)); err != nil {
		return err
	}
	file, err := os.OpenFile(t.path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

func (t *timeline) read() map[int64]span {
	spans := map[int64]span{}
	data, _ := os.ReadFile(t.path) // with no file, nothing has run here
	for line := range bytes.Lines(data) {
		var s span
		if json.Unmarshal(line, &s, lenient) == nil {
			spans[s.Start.UnixNano()] = s
		}
	}
	return spans
}

func (t *timeline) Busy(start, end time.Time) bool {
	for _, s := range t.spans() {
		if !s.ReadOnly && !end.Before(s.Start) && (s.End.IsZero() || !start.After(s.End)) {
			return true
		}
	}
	return false
}

func (t *timeline) Made(task string) (at time.Time, here bool) {
	for _, s := range t.spans() {
		if s.Made == task && s.End.After(at) {
			at = s.End
		}
	}
	return at, !at.IsZero()
}
