package digest

import (
	"fmt"
	"time"

	"example.com/dagrun/scheduler"
)

// Restores sums up the tasks whose results came from the cache.
type Restores struct {
	// Shared of the Tasks came from the shared cache.
	Tasks, Shared int
	// Saved is the time that they took when they ran, less that of restoring them.
	Saved time.Duration
}

// Restores covers the tasks whose latest end is a restore.
func (r *Run) Restores() (sum Restores) {
	for _, t := range r.Tasks {
		if t.Restored != "" {
			sum.Tasks, sum.Saved = sum.Tasks+1, sum.Saved+time.Duration(t.Saved)
		}
		if t.Restored == scheduler.SharedCache {
			sum.Shared++
		}
	}
	return sum
}

// Count says how many there were, and from where: "5 tasks, 2 from the shared cache".
func (s Restores) Count() string {
	switch s.Shared {
	case 0:
		return Count(s.Tasks, "task") + " from the local cache"
	case s.Tasks:
		return Count(s.Tasks, "task") + " from the shared cache"
	}
	return fmt.Sprintf("%s, %d from the shared cache", Count(s.Tasks, "task"), s.Shared)
}
