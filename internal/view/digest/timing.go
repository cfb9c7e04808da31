package digest

import (
	"time"

	"example.com/dagrun/dag"
	"example.com/dagrun/plan"
)

// Timing is where the time of a run went.
type Timing struct {
	// Wall leaves out the pauses before resumes. Work is the sum over the Worked tasks that started.
	Wall, Work time.Duration
	Worked     int
	// Path is the chain of dependent tasks that took longest, and PathTime how long.
	Path     []string
	PathTime time.Duration
}

// Timing measures the run.
func (r *Run) Timing() Timing {
	timing := Timing{Wall: r.Wall()}
	for _, t := range r.Tasks {
		if len(t.Attempts) > 0 {
			timing.Work += r.Took(t)
			timing.Worked++
		}
	}
	if timing.Work == 0 {
		return timing
	}
	tasks, graph := r.graphForTiming()
	var nanoseconds float64
	timing.Path, nanoseconds = CriticalPath(tasks, graph, func(def *plan.Task) float64 {
		if t := r.Task(def.ID); t != nil {
			return float64(r.Took(t))
		}
		return 0
	})
	timing.PathTime = time.Duration(nanoseconds)
	return timing
}

// graphForTiming spares a run that was never revised the copy of its tasks.
func (r *Run) graphForTiming() ([]plan.Task, *dag.Graph) {
	if len(r.Revisions) == 0 {
		return r.Plan.Tasks, dag.Of(r.Plan.Tasks)
	}
	return r.Graph()
}

// Wall is how long the run has been going, without the pauses before resumes.
func (r *Run) Wall() (wall time.Duration) {
	for _, s := range r.Sessions {
		wall += s.End.Sub(s.Start)
	}
	return wall
}

// Clock converts a time to how long the run had been going by then.
func (r *Run) Clock(at time.Time) (elapsed time.Duration) {
	for _, s := range r.Sessions {
		elapsed += max(min(at.Sub(s.Start), s.End.Sub(s.Start)), 0)
	}
	return elapsed
}
