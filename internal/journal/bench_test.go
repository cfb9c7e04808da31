package journal

import (
	"fmt"
	"os"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func BenchmarkEncode(b *testing.B) {
	e := completed("build", "ok")
	e.Run, e.Time = newID(), time.Now()
	var line []byte
	for b.Loop() {
		line = must.Get(Encode(line[:0], &e))
	}
}

func BenchmarkSmallRun(b *testing.B) {
	s := newStore(b)
	for b.Loop() {
		closedRun(b, s, started("p", "a"), completed("a", ""), finished(plan.Completed))
	}
}

func BenchmarkRead100kTasks(b *testing.B) {
	s, ids := newStore(b), make([]string, 100_000)
	for i := range ids {
		ids[i] = fmt.Sprint("task", i)
	}
	start, end := started("p", ids...), finished(plan.Failed)
	end.Summary = &scheduler.Summary{Tasks: map[string]plan.Status{}}
	for i := 3; i < len(ids); i++ {
		start.Plan.Tasks[i].Dependencies = ids[i-3 : i]
		end.Summary.Tasks[ids[i]] = plan.Completed
	}
	id, w := begin(b, s, start)
	for _, task := range ids {
		add(b, w, event{Type: scheduler.TaskStarted, Task: task, Attempt: 1, Slot: 1}, completed(task, ""))
	}
	add(b, w, end)
	must.Pass(b, w.Close())
	for b.Loop() {
		must.Get(s.Read(id))
	}
}

func BenchmarkList10kRuns(b *testing.B) {
	s := newStore(b)
	first := closedRun(b, s, started("p", "a"), finished(plan.Completed))
	for range 10_000 {
		must.Pass(b, os.CopyFS(s.RunDir(newID()), os.DirFS(s.RunDir(first))))
	}
	for _, limit := range []int{20, 0} {
		b.Run(fmt.Sprint("limit=", limit), func(b *testing.B) {
			for b.Loop() {
				must.Get(s.List(limit))
			}
		})
	}
}
