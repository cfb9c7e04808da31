package fresh

import "sync"

// quiet remembers the status of files for as long as nothing has run. A run that
// is wholly up to date spends most of its time asking the file system.
type quiet struct {
	mu   sync.Mutex
	seen map[string]status // nil unless nothing has run
}

func (q *quiet) begin() { q.set(map[string]status{}) }

func (q *quiet) end() { q.set(nil) }

func (q *quiet) set(seen map[string]status) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.seen = seen
}

// remember is stat, and keeps the answer for recall.
func (q *quiet) remember(path string) (status, error) {
	s, err := stat(path)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil && q.seen != nil {
		q.seen[path] = s
	}
	return s, err
}

func (q *quiet) recall(path string) (status, error) {
	q.mu.Lock()
	s, known := q.seen[path]
	q.mu.Unlock()
	if known {
		return s, nil
	}
	return stat(path)
}
