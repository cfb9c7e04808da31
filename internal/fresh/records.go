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
	mu sync.Mutex
	// byTask is all of them, as of generation. Once another process has written, each is read when it is needed.
	byTask     map[string]string
	generation int64
	compared   time.Time
	unsaved    map[string]history.Fingerprint
	timer      *time.Timer
}

func newRecords(db *history.DB, scope string) *records {
	return &records{db: db, scope: scope, unsaved: map[string]history.Fingerprint{}}
}

func (r *records) preload() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.save() // or what is read would lack the records that a resume has just restored
	r.generation = r.db.Generation()
	r.byTask = r.db.Fingerprints(r.scope)
}

// get returns the record that a task has at this moment, and whether it has ever begun here.
func (r *records) get(task string) (record string, ran bool) { return r.within(0, task) }

// within is get for a caller that can do with a record which is as old as age. That saves a system call for each task.
func (r *records) within(age time.Duration, task string) (record string, ran bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, waiting := r.unsaved[task]; waiting {
		r.save()
	}
	if r.byTask != nil && time.Since(r.compared) >= age {
		if r.compared = time.Now(); r.db.Generation() != r.generation {
			r.byTask = nil
		}
	}
	if r.byTask == nil {
		return r.db.Lookup(r.scope, task)
	}
	record, ran = r.byTask[task]
	return record, ran
}

// begin puts a mark in place of a task's record, at once.
func (r *records) begin(task, mark string, durable bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.unsaved, task)
	if r.byTask != nil {
		r.byTask[task] = mark
	}
	return r.db.MarkBegun(r.scope, task, mark, durable)
}

// commit replaces a mark with a record. If another run has begun the task meanwhile, neither gets one.
func (r *records) commit(task, mark, record string) {
	r.queue(history.Fingerprint{Task: task, Record: record, Replaces: mark, OrDrop: true})
}

// refresh swaps old for a record that means the same, unless any run has dropped or replaced it since.
func (r *records) refresh(task, old, record string) {
	r.queue(history.Fingerprint{Task: task, Record: record, Replaces: old})
}

func (r *records) queue(f history.Fingerprint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, waiting := r.unsaved[f.Task]; waiting {
		r.save()
	}
	if r.unsaved[f.Task] = f; r.byTask != nil {
		r.byTask[f.Task] = f.Record
	}
	if r.timer == nil {
		r.timer = time.AfterFunc(saveAfter, r.flush)
	}
}

func (r *records) forget(tasks []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.save()
	r.byTask = nil
	return r.db.DropFingerprints(r.scope, tasks...)
}

func (r *records) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.save()
}

func (r *records) save() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	r.db.SaveFingerprints(r.scope, slices.Collect(maps.Values(r.unsaved)))
	clear(r.unsaved)
}
