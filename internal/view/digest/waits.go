package digest

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/journal"
)

// Wait is the time for which a task was ready and could not start: while its pool was full, or else every slot was taken.
type Wait struct{ Slot, Pool time.Duration }

// Waits is how the limits on concurrency held a run back.
type Waits struct {
	Tasks map[string]Wait
	// Slot and Pools are the sums over all tasks.
	Slot  time.Duration
	Pools map[string]time.Duration
	// Busy is the share of the slots' time that went on attempts, from 0 to 1.
	Busy float64
}

// minWait is the shortest wait that is more than the time it takes to hand a slot over.
const minWait = time.Millisecond

// Waits works out the waits from when each attempt began and ended.
func (r *Run) Waits() Waits {
	waits := Waits{Tasks: map[string]Wait{}, Pools: map[string]time.Duration{}}
	var slots usage
	var work, capacity time.Duration
	pools := map[string]usage{}
	for _, t := range r.Tasks {
		for _, a := range r.Attempts(t) {
			slots, work = slots.with(a), work+a.Took()
			if name := t.Def.Pool; name != "" {
				pools[name] = pools[name].with(a)
			}
		}
	}
	for _, s := range r.Sessions {
		capacity += time.Duration(s.Concurrency) * s.End.Sub(s.Start)
	}
	if capacity == 0 {
		return waits
	}
	waits.Busy = min(float64(work)/float64(capacity), 1)
	slots.measure(func(at time.Time) int { return r.sessionAt(at).Concurrency })
	for name, pool := range pools {
		pool.measure(func(time.Time) int { return r.Plan.Pools[name] })
	}
	r.eachWait(func(t *journal.Task, from, to time.Time) {
		pool := pools[t.Def.Pool].fullBetween(from, to)
		slot := min(slots.fullBetween(from, to), to.Sub(from)-pool)
		if slot+pool < minWait {
			return
		}
		sum := waits.Tasks[t.Def.ID]
		waits.Tasks[t.Def.ID] = Wait{sum.Slot + slot, sum.Pool + pool}
		waits.Slot += slot
		if pool > 0 {
			waits.Pools[t.Def.Pool] += pool
		}
	})
	return waits
}

// eachWait visits, for the first attempt of a task in each session, the time from the end of its last dependency to its start.
func (r *Run) eachWait(visit func(t *journal.Task, from, to time.Time)) {
	_, graph := r.Graph()
	for _, session := range r.Sessions {
		ends := make([]time.Time, graph.Len())
		for _, i := range graph.Order() {
			ready := latest(session.Start, ends, graph, i)
			ends[i] = ready
			if int(i) >= len(r.Tasks) {
				continue
			}
			t, first := r.Tasks[i], true
			for _, a := range r.Attempts(t) {
				if r.sessionAt(a.Start) != session {
					continue
				}
				if first && a.Start.After(ready) {
					visit(t, ready, a.Start)
				}
				ends[i], first = a.End, false
			}
			if first && t.Ended.After(ready) && r.sessionAt(t.Ended) == session {
				ends[i] = t.Ended
			}
		}
	}
}

func latest(at time.Time, ends []time.Time, graph *dag.Graph, node int32) time.Time {
	for _, dep := range graph.Deps(node) {
		if ends[dep].After(at) {
			at = ends[dep]
		}
	}
	return at
}

// usage lists the starts and ends of the attempts that share a limit.
type usage []change

type change struct {
	at    time.Time
	delta int
	// full says that the limit is reached from here to the next change, and fullBefore for how long it has been so far.
	full       bool
	fullBefore time.Duration
}

func (u usage) with(a Attempt) usage {
	return append(u, change{at: a.Start, delta: 1}, change{at: a.End, delta: -1})
}

func (u usage) measure(limit func(time.Time) int) {
	slices.SortFunc(u, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), a.delta-b.delta) })
	running := 0
	for i := range u {
		running += u[i].delta
		u[i].full = running > 0 && running >= limit(u[i].at)
		if i > 0 {
			u[i].fullBefore = u[i-1].fullUntil(u[i].at)
		}
	}
}

func (c change) fullUntil(at time.Time) time.Duration {
	if c.full {
		return c.fullBefore + at.Sub(c.at)
	}
	return c.fullBefore
}

func (u usage) fullBetween(from, to time.Time) time.Duration {
	until := func(at time.Time) time.Duration {
		if next := sort.Search(len(u), func(i int) bool { return u[i].at.After(at) }); next > 0 {
			return u[next-1].fullUntil(at)
		}
		return 0
	}
	return until(to) - until(from)
}
