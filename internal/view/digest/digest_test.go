package digest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// simulated runs a plan on a virtual clock. Each task takes its estimate, and fails if its script is "false".
func simulated(t *testing.T, concurrency int, text string) *Run {
	t.Helper()
	report := validate.Plan(must.Get(plan.Parse([]byte(text), "plan.yaml")), validate.Options{})
	run, now := New(), time.Unix(1e9, 0)
	starts := map[string]time.Time{}
	emit := scheduler.Stamp("run", func() time.Time { return now }, func(e scheduler.Event) {
		if start, running := starts[e.Task]; e.Type == scheduler.TaskStarted {
			starts[e.Task] = now
		} else if running && e.Duration > 0 {
			now = start.Add(time.Duration(e.Duration))
			e.Time = now
		}
		run.Apply(&e)
	})
	core := must.Get(scheduler.NewCore(report, scheduler.Config{Concurrency: concurrency}, emit))
	emit(core.Started())
	scheduler.Simulate(core, func(job *scheduler.Job, out *scheduler.Outcome) {
		if out.Took = job.Task.Estimate; job.Task.Run.Script == "false" {
			out.Err = fmt.Errorf("%s failed", job.Task.ID)
		}
	})
	emit(core.Finished())
	return run
}

func TestWaitsForASlot(t *testing.T) {
	run := simulated(t, 2, `tasks:
  - {id: each, matrix: {N: [1, 2, 3, 4, 5, 6]}, run: "true", estimate: 10s}
  - {id: last, dependencies: [each], run: "true", estimate: 10s}`)
	waits := run.Waits()
	must.Equal(t, run.Wall(), 40*time.Second)
	must.Equal(t, waits.String(), "1m0s for a slot")
	must.Equal(t, waits.Tasks["each[6]"], Wait{Slot: 20 * time.Second})
	must.Equal(t, waits.Tasks["last"], Wait{})
	must.Equal(t, waits.Busy, 70.0/80)
	must.Equal(t, Gain(run.Forecasts()), "about 30s with 4, 20s with 8, against 40s with 2, if no task slows down")
}

func TestWaitsForAPool(t *testing.T) {
	run := simulated(t, 4, `{pools: {db: 1}, tasks: [{id: each, matrix: {N: [1, 2, 3]}, pool: db, run: "true", estimate: 10s}]}`)
	must.Equal(t, run.Waits().String(), "30s for pool db")
	must.Equal(t, Gain(run.Forecasts()), "would gain little or nothing over the 4 that it had")
}

func TestStandInsFollowTheirTask(t *testing.T) {
	run := simulated(t, 2, `tasks:
  - {id: first, run: "true", estimate: 1s}
  - id: fetch
    dependencies: [first]
    run: "false"
    estimate: 1s
    fallback:
      - {id: mirror, run: "false", estimate: 1s, fallback: [{id: cache, run: "true", estimate: 1s}]}
      - {id: unpack, dependencies: [mirror], run: "true", estimate: 1s}
  - {id: last, dependencies: [fetch], run: "true", estimate: 1s}`)
	const order = "first fetch mirror cache unpack last"
	must.Equal(t, strings.Join(run.Timing().Path, " "), order)
	var rows []string
	for _, task := range run.Visible() {
		rows = append(rows, task.Def.ID)
	}
	must.Equal(t, strings.Join(rows, " "), order)
	must.Equal(t, run.Tally(), "4 ran, 2 repaired")
	must.Equal(t, run.Note(run.Task("fetch")), "fetch failed; replaced by mirror, unpack")
}

func TestAFallbackThatFailsRepairedNothing(t *testing.T) {
	run := simulated(t, 1, `tasks: [{id: a, run: "false", estimate: 1s, fallback: [{id: b, run: "false", estimate: 1s}]}]`)
	must.Equal(t, run.Tally(), "2 failed")
	must.Equal(t, run.Repairs()[0].Label(), "Tried")
}
