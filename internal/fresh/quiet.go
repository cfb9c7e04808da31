package fresh

import "sync"

// quiet remembers what each task has generated, for as long as nothing has run.
// Otherwise a run that is wholly up to date would look at an output again for every dependent.
type quiet struct {
	mu     sync.RWMutex
	byTask map[string]sighting // nil unless nothing has run
}

// sighting is some generated files as they are now. whole says that the task's globs match no others.
type sighting struct {
	files []file
	whole bool
}

func (q *quiet) begin() { q.set(map[string]sighting{}) }

func (q *quiet) end() { q.set(nil) }

func (q *quiet) set(byTask map[string]sighting) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.byTask = byTask
}

func (q *quiet) remember(task string, seen sighting) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byTask != nil {
		q.byTask[task] = seen
	}
}

func (q *quiet) recall(task string) sighting {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.byTask[task]
}

func (q *quiet) lasts() bool {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.byTask != nil
}
