//go:build linux || darwin

package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/plan"
)

// growth is a command to time at a size, and at ten times that.
type growth struct {
	title string
	size  int
	setUp func(b *bench, size int) (contender, error)
}

func (b *bench) wide() error {
	fmt.Printf("\n%-44s %10s %10s %7s\n", "At a size, and at ten times that", "1x", "10x", "growth")
	for _, g := range []growth{
		{"validate, YAML", 5000, yamlPlan},
		{"validate, JSON with comments", 10_000, commentedPlan},
		{"validate, a matrix", 10_000, matrixPlan},
		{"validate, includes 10 deep", 500, includedPlans},
		{"validate --estimate", 10_000, onGraph("validate", "--estimate")},
		{"list", 10_000, onGraph("list")},
		{"graph", 10_000, onGraph("graph")},
		{"graph --format dot", 10_000, onGraph("graph", "--format", "dot")},
		{"exec --dry-run", 10_000, onGraph("exec", "--dry-run")},
		{"exec, groups only", 100_000, groupPlan},
		{"exec, up to date, ** over files", 10_000, globPlan},
		{"show, tasks", 10_000, onRun("show")},
		{"logs, tasks", 10_000, onRun("logs")},
		{"report, tasks", 200, onRun("report")},
		{"runs, past runs", 1000, afterRuns("runs")},
		{"show, past runs", 1000, afterRuns("show")},
		{"exec, past runs", 1000, afterRuns("exec")},
	} {
		var both [2]contender
		for i, size := range []int{g.size, 10 * g.size} {
			var err error
			if both[i], err = g.setUp(b, size); err != nil {
				return fmt.Errorf("%s: %w", g.title, err)
			}
		}
		took, err := race(min(b.runs, 3), both[:]...)
		if err != nil {
			return fmt.Errorf("%s: %w", g.title, err)
		}
		fmt.Printf("  %-42s %7.0f ms %7.0f ms %6.1fx\n", fmt.Sprintf("%s (%d)", g.title, g.size),
			milliseconds(took[0].wall), milliseconds(took[1].wall), float64(took[1].wall)/float64(took[0].wall))
	}
	return nil
}

type files = map[string]func(*bufio.Writer)

func onGraph(args ...string) func(*bench, int) (contender, error) {
	return func(b *bench, size int) (contender, error) {
		return b.alone("", files{"plan.json": func(w *bufio.Writer) { writePlan(w, randomGraph(size, "true")) }}, args...)
	}
}

func commentedPlan(b *bench, size int) (contender, error) {
	return b.alone("", files{"plan.json": func(w *bufio.Writer) {
		fmt.Fprintln(w, "// a comment")
		writePlan(w, randomGraph(size, "true"))
	}}, "validate")
}

func yamlPlan(b *bench, size int) (contender, error) {
	return b.alone("", files{"plan.yaml": func(w *bufio.Writer) {
		fmt.Fprintln(w, "tasks:")
		for _, t := range randomGraph(size, "true").tasks {
			fmt.Fprintf(w, "  - id: %s\n    run: echo \"$HOME\" > %[1]s\n    dependencies: [%s]\n", t.id, strings.Join(t.deps, ", "))
		}
	}}, "validate")
}

func groupPlan(b *bench, size int) (contender, error) {
	return b.alone("", files{"plan.json": func(w *bufio.Writer) {
		fmt.Fprint(w, `{"tasks": [{"id": "first", "group": true}`)
		for _, t := range randomGraph(size, "").tasks {
			fmt.Fprintf(w, `,{"id": %q, "group": true, "dependencies": [%s]}`, t.id, quoted(t.deps, "%q"))
		}
		fmt.Fprint(w, "]}")
	}}, "exec")
}

func numbers(count int) string {
	list := make([]int, count)
	for i := range list {
		list[i] = i
	}
	return strings.ReplaceAll(fmt.Sprint(list), " ", ", ")
}

func matrixPlan(b *bench, size int) (contender, error) {
	return b.alone("", planOf("tasks: [{id: build, run: 'echo $A $B', matrix: {A: %s, B: %s}}]", numbers(100), numbers(size/100)), "validate")
}

// includedPlans is size files of ten tasks, in chains of ten includes.
func includedPlans(b *bench, size int) (contender, error) {
	all := files{"plan.yaml": func(w *bufio.Writer) {
		fmt.Fprintln(w, "tasks:")
		for i := 0; i < size; i += 10 {
			fmt.Fprintf(w, "  - {id: p%d, plan: %[1]d.yaml}\n", i)
		}
	}}
	for i := range size {
		all[fmt.Sprintf("%d.yaml", i)] = func(w *bufio.Writer) {
			fmt.Fprintf(w, "tasks:\n  - {id: build, run: make, matrix: {N: %s}}\n", numbers(9))
			if i%10 != 9 {
				fmt.Fprintf(w, "  - {id: inner, plan: %d.yaml, dependencies: build}\n", i+1)
			}
		}
	}
	return b.alone("", all, "validate")
}

func globPlan(b *bench, size int) (contender, error) {
	all := planOf(`tasks: [{id: build, run: touch out, sources: ["src/**/*.c"], generates: [out]}]`)
	for i := range size {
		all[fmt.Sprintf("src/%d/%d/%d.c", i/1000, i/50%20, i)] = func(w *bufio.Writer) { fmt.Fprintln(w, i) }
	}
	c, err := b.alone("", all, "exec")
	time.Sleep(3 * time.Second) // the modification time of a file that is this new is not trusted
	return c, err
}

func onRun(args ...string) func(*bench, int) (contender, error) {
	return func(b *bench, size int) (contender, error) {
		c, err := b.alone("", nil, args...)
		if err != nil {
			return c, err
		}
		return c, recordFailedRun(c.dir, size)
	}
}

// afterRuns shares one folder for each number of past runs, since making them is slow.
func afterRuns(args ...string) func(*bench, int) (contender, error) {
	return func(b *bench, size int) (c contender, err error) {
		c = contender{dir: fmt.Sprintf("%s/runs-%d", b.scratch, size), argv: append([]string{b.dagrun}, args...)}
		if _, missing := plan.Load(c.dir + "/plan.yaml"); missing == nil {
			return c, nil
		}
		err = writeText(c.dir+"/plan.yaml", "tasks: [{id: a, group: true}]")
		for i := 0; i < size && err == nil; i++ {
			_, err = dagrun.Exec(context.Background(), shaped("chain", 2), dagrun.Options{Dir: c.dir, Do: noop})
		}
		return c, err
	}
}
