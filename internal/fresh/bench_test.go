package fresh

import (
	"fmt"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

// benchmarkUpToDate times a whole process's checks, opening the database included.
func benchmarkUpToDate(b *testing.B, p *project, subjects []Subject) {
	p.ahead = time.Hour
	p.with(false, func(c *Checker) {
		for _, s := range subjects {
			check(must.Get(c.Begin(s)).Commit("", true))
		}
	})
	for b.Loop() {
		p.with(false, func(c *Checker) {
			check(inParallel(len(subjects), func(i int) error {
				if v := must.Get(c.Check(subjects[i])); !v.Fresh {
					return fmt.Errorf("not up to date: %s", v.Reason)
				}
				return nil
			}))
		})
	}
}

func Benchmark5000Tasks(b *testing.B) {
	p := newProject(b)
	var subjects []Subject
	for i := range 5000 {
		in, out := fmt.Sprint("in/", i), fmt.Sprint("out/", i)
		p.write(in, in)
		p.write(out, out)
		subjects = append(subjects, Subject{Task: &plan.Task{
			ID: out, Run: plan.Command{Script: "cp " + in + " " + out}, Sources: []string{in}, Generates: []string{out},
		}})
	}
	benchmarkUpToDate(b, p, subjects)
}

func BenchmarkGlob(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(count, "files"), func(b *testing.B) {
			p := newProject(b)
			for i := range count {
				p.write(fmt.Sprintf("src/%d/%d/%d.go", i/1000, i/50, i), "")
			}
			p.Task.Sources, p.Task.Generates = []string{"**/*.go"}, nil
			benchmarkUpToDate(b, p, []Subject{p.Subject})
		})
	}
}

func BenchmarkBeginAndCommit(b *testing.B) {
	p := newProject(b, "src/a.go", "dist/out")
	p.Task.Sources, p.Task.Generates = []string{"src/a.go"}, []string{"dist/out"}
	p.with(false, func(c *Checker) {
		for i := 0; b.Loop(); i++ {
			p.Task.ID = fmt.Sprint(i)
			check(must.Get(c.Begin(p.Subject)).Commit("", true))
		}
	})
}
