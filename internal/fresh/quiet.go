package fresh

import "sync"

// quiet remembers what each task has generated, for as long as nothing has run.
// Otherwise a run that is wholly up to date would look at an output again for every dependent.
type quiet struct {
	mu     sync.RWMutex
	byTask map[string][]file // nil unless nothing has run
}

func (q *quiet) begin() { q.set(map[string][]file{}) }

func (q *quiet) end() { q.set(nil) }

func (q *quiet) set(byTask map[string][]file) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.byTask = byTask
}

func (q *quiet) remember(task string, generated []file) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byTask != nil {
		q.byTask[task] = generated
	}
}

func (q *quiet) recall(task string) (generated []file, known bool) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	generated, known = q.byTask[task]
	return generated, known
}

func (q *quiet) lasts() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.byTask != nil
}
