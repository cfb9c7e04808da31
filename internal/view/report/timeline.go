package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
)

// span is one attempt, on the clock of the run.
type span struct {
	digest.Attempt
	task  *journal.Task
	start time.Duration
}

// spansOf groups the attempts of a run's visible tasks by their slot, in order.
func spansOf(run *digest.Run) map[int][]span {
	slots := map[int][]span{}
	for _, t := range run.Visible() {
		for _, a := range run.Attempts(t) {
			slots[a.Slot] = append(slots[a.Slot], span{a, t, run.Clock(a.Start)})
		}
	}
	for _, spans := range slots {
		slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	}
	return slots
}

type timeline struct {
	Lanes []lane
	// Services have a lane each, since they hold no worker while they are up.
	Services []serviceLane
	Ticks    []tick
}

type lane struct {
	Worker int
	Bars   []bar
}

type serviceLane struct {
	Task *taskView
	Bars []uptimeBar
}

type uptimeBar struct {
	digest.Uptime
	Left, Width float64
}

// bar and tick are placed in per cent of the wall time.
type bar struct {
	digest.Attempt
	Task        *taskView
	Left, Width float64
}

type tick struct {
	Left float64
	At   time.Duration
}

func newTimeline(run *digest.Run, views map[*journal.Task]*taskView) (t timeline) {
	wall := max(run.Wall(), time.Microsecond)
	percent := func(d time.Duration) float64 { return math.Round(1e5*float64(d)/float64(wall)) / 1e3 }
	slots := spansOf(run)
	for _, slot := range slices.Sorted(maps.Keys(slots)) {
		row := lane{Worker: slot}
		for _, s := range slots[slot] {
			if view := views[s.task]; view != nil {
				row.Bars = append(row.Bars, bar{s.Attempt, view, percent(s.start), percent(s.Took())})
			}
		}
		t.Lanes = append(t.Lanes, row)
	}
	for _, task := range run.Visible() {
		row := serviceLane{Task: views[task]}
		for _, u := range run.UptimesOf(task) {
			if from, to := run.Clock(u.Start), run.Clock(u.End); to > from { // a later undo is not on this clock
				row.Bars = append(row.Bars, uptimeBar{u, percent(from), percent(to - from)})
			}
		}
		if row.Task != nil && row.Bars != nil {
			t.Services = append(t.Services, row)
		}
	}
	step := tickStep(wall)
	for at := time.Duration(0); at < wall-wall/20; at += step {
		t.Ticks = append(t.Ticks, tick{percent(at), at})
	}
	return t
}

// tickStep is a round time that divides wall into at most ten parts.
func tickStep(wall time.Duration) time.Duration {
	unit := time.Microsecond
	if wall > 5*time.Minute {
		unit = time.Minute
	}
	for ; ; unit *= 10 {
		for _, step := range []time.Duration{unit, 2 * unit, 5 * unit} {
			if wall/10 <= step {
				return step
			}
		}
	}
}
