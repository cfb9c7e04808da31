package cluster

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/scheduler"
)

// recorder takes the events of one job. All its output goes to a log on the worker, and the end of it to the run.
type recorder struct {
	masker       *secret.Masker
	path, worker string
	// broken is called if the log cannot be written.
	broken func(error)

	mu     sync.Mutex
	log    *os.File
	err    error
	latest window
}

func (r *recorder) add(e scheduler.Event) {
	e.Time = time.Now()
	redact.Event(r.masker, &e)
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.Type == scheduler.TaskOutput && r.err == nil {
		r.err = r.write(e.Text)
		if r.err != nil {
			r.broken(r.err)
		}
	}
	r.latest.add(e)
}

func (r *recorder) write(text string) (err error) {
	if r.log == nil {
		if err := os.MkdirAll(filepath.Dir(r.path), 0o700); err != nil {
			return err
		}
		if r.log, err = os.OpenFile(r.path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
			return err
		}
	}
	_, err = r.log.WriteString(text)
	return err
}

func (r *recorder) window() window {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := window{First: r.latest.First, Events: slices.Clone(r.latest.Events)}
	if w.First > 0 {
		w.Log = r.path + " on worker " + r.worker
	}
	return w
}

// count returns how many events the job has had.
func (r *recorder) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest.First + len(r.latest.Events)
}

// close returns the first error in writing the log.
func (r *recorder) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.log != nil {
		r.err, r.log = cmp.Or(r.err, r.log.Close()), nil
	}
	return r.err
}
