package scheduler

import (
	"slices"
	"sort"
	"time"
)

// Simulate drives a core on a virtual clock, and returns when the run would end.
// work says how each job turns out; it takes its Outcome's Took.
func Simulate(core *Core, work func(job *Job, out *Outcome)) time.Duration {
	type flight struct {
		job Job
		out Outcome
		end time.Duration
	}
	var now time.Duration
	var flights []*flight // latest end first
	for {
		for f := new(flight); core.Next(&f.job); f = new(flight) {
			work(&f.job, &f.out)
			f.end = now + time.Duration(f.out.Took)
			flights = slices.Insert(flights, sort.Search(len(flights), func(i int) bool { return flights[i].end <= f.end }), f)
		}
		if len(flights) == 0 {
			return now
		}
		f := flights[len(flights)-1]
		flights, now = flights[:len(flights)-1], f.end
		core.Finish(&f.job, &f.out)
	}
}
