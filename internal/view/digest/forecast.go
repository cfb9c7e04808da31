package digest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Forecast is how long the run's work would take at some concurrency.
type Forecast struct {
	Concurrency int
	Time        time.Duration
}

// Forecasts replays the measured times through the scheduler, with the run's pools and schedule. The first is at the run's
// own concurrency. Each of the others doubles it, for as long as that gains a twentieth or more.
func (r *Run) Forecasts() (forecasts []Forecast) {
	const doublings = 4
	if r.Plan == nil || r.Start.Concurrency < 1 {
		return nil
	}
	report, took := r.measuredPlan()
	for i := range doublings + 1 {
		cfg := scheduler.Config{Concurrency: r.Start.Concurrency << i, Schedule: r.Start.Schedule, Durations: took, DryRun: true}
		core, err := scheduler.NewCore(report, cfg, nil)
		if err != nil {
			return nil
		}
		next := Forecast{cfg.Concurrency, scheduler.Simulate(core, func(job *scheduler.Job, out *scheduler.Outcome) {
			out.Took = plan.Duration(took[job.Task.ID])
		})}
		if i > 0 && next.Time >= forecasts[i-1].Time*19/20 {
			break
		}
		forecasts = append(forecasts, next)
	}
	return forecasts
}

// measuredPlan is the shape of the run, with nothing in it that could fail or be skipped.
func (r *Run) measuredPlan() (*validate.Report, map[string]time.Duration) {
	tasks, graph := r.Graph()
	name := func(i int32) string { return "t" + strconv.Itoa(int(i)) }
	shape, took := &plan.Plan{Flat: true, Pools: r.Plan.Pools}, map[string]time.Duration{}
	for i := range int32(len(tasks)) {
		t := plan.Task{ID: name(i), Group: true}
		if int(i) < len(r.Tasks) && len(r.Tasks[i].Attempts) > 0 {
			t = plan.Task{ID: t.ID, Run: plan.Command{Script: "true"}, Pool: tasks[i].Pool}
			took[t.ID] = r.Took(r.Tasks[i])
		}
		for _, dep := range graph.Deps(i) {
			t.Dependencies = append(t.Dependencies, name(dep))
		}
		shape.Tasks = append(shape.Tasks, t)
	}
	return validate.Plan(shape, validate.Options{}), took
}

// String says how long tasks waited in all: "3s for a slot, 1s for pool db". It is empty if none did.
func (w Waits) String() string {
	var parts []string
	if w.Slot >= minWait {
		parts = append(parts, plan.Duration(w.Slot).String()+" for a slot")
	}
	for _, name := range slices.Sorted(maps.Keys(w.Pools)) {
		parts = append(parts, plan.Duration(w.Pools[name]).String()+" for pool "+name)
	}
	return strings.Join(parts, ", ")
}

// Gain says what more workers would gain, from the result of Forecasts.
func Gain(forecasts []Forecast) string {
	switch len(forecasts) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("would gain little or nothing over the %d that it had", forecasts[0].Concurrency)
	}
	var parts []string
	for _, f := range forecasts[1:] {
		parts = append(parts, fmt.Sprintf("%s with %d", plan.Duration(f.Time), f.Concurrency))
	}
	return fmt.Sprintf("about %s, against %s with %d, if no task slows down",
		strings.Join(parts, ", "), plan.Duration(forecasts[0].Time), forecasts[0].Concurrency)
}
