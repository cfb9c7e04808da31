package digest

import (
	"slices"
	"time"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/journal"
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

// End is when an attempt ended. One that is running has lasted until the latest
// event; for one that a crash cut off, nothing is known past its start.
func End(run *journal.Run, a journal.Attempt) time.Time {
	switch {
	case !a.End.IsZero():
		return a.End
	case a.Start.Before(run.Resumed):
		return a.Start
	}
	return run.Last
}

// Took is the time of all a task's attempts.
func Took(run *journal.Run, t *journal.Task) (took time.Duration) {
	for _, a := range t.Attempts {
		took += End(run, a).Sub(a.Start)
	}
	return took
}

// Time measures a run.
func Time(run *journal.Run) Timing {
	timing := Timing{Wall: Clock(run)(run.Last)}
	for _, t := range run.Tasks {
		if len(t.Attempts) > 0 {
			timing.Work += Took(run, t)
			timing.Worked++
		}
	}
	if timing.Work == 0 {
		return timing
	}
	tasks := run.Plan.Tasks
	if len(run.Revisions) > 0 {
		tasks = run.Current().Tasks
	}
	var nanoseconds float64
	timing.Path, nanoseconds = CriticalPath(tasks, dag.Of(tasks), func(def *plan.Task) float64 {
		if t := run.Task(def.ID); t != nil {
			return float64(Took(run, t))
		}
		return 0
	})
	timing.PathTime = time.Duration(nanoseconds)
	return timing
}

// CriticalPath returns the ids on the heaviest path, without the zero-weight tasks at either end.
func CriticalPath(tasks []plan.Task, graph *dag.Graph, weight func(*plan.Task) float64) (ids []string, total float64) {
	path, total := graph.CriticalPath(func(i int32) float64 { return weight(&tasks[i]) })
	end := 0
	for _, i := range path {
		t := &tasks[i]
		if t.From().Hidden {
			continue
		}
		if weight(t) > 0 {
			end = len(ids) + 1
		}
		if end > 0 {
			ids = append(ids, t.ID)
		}
	}
	return ids[:end], total
}

// Clock returns a function from a time to how long the run had been going by then.
// Before the latest resume, only time in which some task ran is counted.
func Clock(run *journal.Run) func(time.Time) time.Duration {
	type stretch struct {
		start, end time.Time
		before     time.Duration
	}
	all := []stretch{{start: run.Resumed, end: run.Last}}
	for _, t := range run.Tasks {
		for _, a := range t.Attempts {
			if a.Start.Before(run.Resumed) {
				all = append(all, stretch{start: a.Start, end: End(run, a)})
			}
		}
	}
	slices.SortFunc(all, func(a, b stretch) int { return a.start.Compare(b.start) })
	merged := all[:1]
	for _, s := range all[1:] {
		if last := &merged[len(merged)-1]; s.start.After(last.end) {
			s.before = last.before + last.end.Sub(last.start)
			merged = append(merged, s)
		} else if s.end.After(last.end) {
			last.end = s.end
		}
	}
	return func(at time.Time) time.Duration {
		i, _ := slices.BinarySearchFunc(merged, at, func(s stretch, at time.Time) int { return s.end.Compare(at) })
		s := merged[min(i, len(merged)-1)]
		return s.before + max(at.Sub(s.start), 0)
	}
}
