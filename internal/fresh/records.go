package fresh

import (
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/dagrun/internal/history"
)

// saveAfter is how long a record may wait for others to share its transaction.
const saveAfter = time.Second

// records holds the encoded records of one plan, and saves changes in batches.
type records struct {
	db    *history.DB
	scope string

	// mu is held during writes too, so that a save cannot bring back a record that was just dropped.
	mu      sync.Mutex
	byTask  map[string]string
	unsaved map[string]history.Fingerprint
	timer   *time.Timer
}

func newRecords(db *history.DB, scope string) *records {
	return &records{db: db, scope: scope, unsaved: map[string]history.Fingerprint{}}
}

func (r *records) load() {
	if r.byTask == nil {
		if r.byTask = r.db.Fingerprints(r.scope); r.byTask == nil {
			r.byTask = map[string]string{}
		}
	}
}

func (r *records) get(task string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load()
	return r.byTask[task]
}

// whyMissing tells a task that never began from one whose record was dropped.
func (r *records) whyMissing(task string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, began := r.byTask[task]; began {
		return "its last run did not succeed, or was undone"
	}
	return "never ran here"
}

func (r *records) put(task, record string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue(history.Fingerprint{Task: task, Record: record})
}

// refresh swaps old for a record that means the same, unless any run has dropped or replaced it since.
func (r *records) refresh(task, old, record string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byTask[task] != old {
		return
	}
	if waiting, ok := r.unsaved[task]; ok {
		old = waiting.Replaces
	}
	r.queue(history.Fingerprint{Task: task, Record: record, Replaces: old})
}

func (r *records) queue(f history.Fingerprint) {
	r.byTask[f.Task], r.unsaved[f.Task] = f.Record, f
	if r.timer == nil {
		r.timer = time.AfterFunc(saveAfter, r.flush)
	}
}

func (r *records) drop(tasks ...string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load()
	for _, task := range tasks {
		r.byTask[task] = ""
		delete(r.unsaved, task)
	}
	return r.db.DropFingerprints(r.scope, tasks...)
}

func (r *records) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	r.db.SaveFingerprints(r.scope, slices.Collect(maps.Values(r.unsaved)))
	clear(r.unsaved)
}
