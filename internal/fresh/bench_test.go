package fresh

import (
	"fmt"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// benchmarkUpToDate times a whole process's checks, opening the database included.
func benchmarkUpToDate(b *testing.B, p *project, jobs []*scheduler.Job) {
	p.ahead = time.Hour
	p.with(false, func(c *Checker) {
		for _, job := range jobs {
			must.Get(c.Begin(job)).Commit(new(""), 0)
		}
	})
	for b.Loop() {
		p.with(false, func(c *Checker) {
			check(inBatches(len(jobs), func(from, to int) error {
				for _, job := range jobs[from:to] {
					if v := must.Get(c.Check(job)); !v.Fresh {
						return fmt.Errorf("not up to date: %s", v.Reason)
					}
				}
				return nil
			}))
		})
	}
}

func Benchmark5000Tasks(b *testing.B) {
	p := newProject(b)
	var jobs []*scheduler.Job
	for i := range 5000 {
		in, out := fmt.Sprint("in/", i), fmt.Sprint("out/", i)
		p.write(in, in)
		p.write(out, out)
		jobs = append(jobs, &scheduler.Job{Task: &plan.Task{
			ID: out, Run: plan.Command{Script: "cp " + in + " " + out}, Sources: []string{in}, Generates: []string{out},
		}})
	}
	benchmarkUpToDate(b, p, jobs)
}

func BenchmarkGlob(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(count, "files"), func(b *testing.B) {
			p := newProject(b)
			for i := range count {
				p.write(fmt.Sprintf("src/%d/%d/%d.go", i/1000, i/50, i), "")
			}
			p.Task.Sources, p.Task.Generates = []string{"**/*.go"}, nil
			benchmarkUpToDate(b, p, []*scheduler.Job{&p.Job})
		})
	}
}

func BenchmarkBeginAndCommit(b *testing.B) {
	p := newProject(b, "src/a.go", "dist/out")
	p.Task.Sources, p.Task.Generates = []string{"src/a.go"}, []string{"dist/out"}
	p.with(false, func(c *Checker) {
		for i := 0; b.Loop(); i++ {
			p.Task.ID = fmt.Sprint(i)
			p.begin(c).Commit(new(""), 0)
		}
	})
}
