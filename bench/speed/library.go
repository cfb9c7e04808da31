//go:build linux || darwin

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// libraryChild makes this program build and run one shape of no-op tasks, so that its memory can be measured.
const libraryChild = "-library"

const (
	goJobs     = 4
	layerWidth = 100
	// randomWidth is that of the layers in which each task needs any three of the layer above.
	randomWidth = 500
)

var shapes = []string{"chain", "fan", "layers", "random"}

func shaped(shape string, size int) *plan.Plan {
	tasks, random := make([]plan.Task, size), rand.New(rand.NewPCG(1, 0))
	for i := range tasks {
		t := &tasks[i]
		t.ID = "t" + strconv.Itoa(i)
		switch above := i/layerWidth*layerWidth - layerWidth; {
		case shape == "chain" && i > 0:
			t.Dependencies = []string{tasks[i-1].ID}
		case shape == "fan" && i > 0:
			t.Dependencies = []string{tasks[0].ID}
		case shape == "random" && i >= randomWidth:
			layer := tasks[i/randomWidth*randomWidth-randomWidth:]
			first, third := random.IntN(randomWidth), randomWidth/3
			second, last := (first+1+random.IntN(third))%randomWidth, (first+1+third+random.IntN(third))%randomWidth
			t.Dependencies = []string{layer[first].ID, layer[second].ID, layer[last].ID}
		case shape == "layers" && above >= 0:
			t.Dependencies = []string{tasks[above+i%layerWidth].ID, tasks[above+(i+1)%layerWidth].ID, tasks[above+(i+7)%layerWidth].ID}
		}
	}
	return &plan.Plan{Tasks: tasks}
}

func noop(context.Context, *plan.Task) (string, error) { return "", nil }

func buildAndRun(shape string, size int) error {
	_, err := scheduler.Run(context.Background(), shaped(shape, size), noop, scheduler.Options{Concurrency: goJobs})
	return err
}

func bareErrgroup(size int) error {
	var group errgroup.Group
	group.SetLimit(goJobs)
	for range size {
		group.Go(func() error { return nil })
	}
	return group.Wait()
}

func runLibrary(args []string) error {
	size, err := strconv.Atoi(args[len(args)-1])
	if err != nil {
		return err
	}
	return buildAndRun(args[0], size)
}

// inTurn times functions in this process, one after another, and returns their medians.
func inTurn(runs int, work ...func() error) ([]time.Duration, error) {
	times := make([][]time.Duration, len(work))
	for range runs {
		for i, do := range work {
			began := time.Now()
			if err := do(); err != nil {
				return nil, err
			}
			times[i] = append(times[i], time.Since(began))
		}
	}
	medians := make([]time.Duration, len(work))
	for i := range times {
		medians[i] = median(times[i], func(d time.Duration) time.Duration { return d })
	}
	return medians, nil
}

func (b *bench) library() error {
	const size = 100_000
	fmt.Printf("\nLibrary: build and run 100,000 no-op Go tasks, %d at a time\n", goJobs)
	for _, shape := range shapes {
		took, err := inTurn(3*b.runs, func() error { return buildAndRun(shape, size) }, func() error { return bareErrgroup(size) })
		if err != nil {
			return err
		}
		fmt.Printf("  %-8s %7.1f ms  bare errgroup %6.1f ms  dagrun takes %.2fx\n", shape, milliseconds(took[0]), milliseconds(took[1]), float64(took[0])/float64(took[1]))
	}
	return nil
}

func (b *bench) million() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := b.folder()
	for _, shape := range shapes {
		of := func(size string) contender {
			return contender{name: size, dir: dir, argv: []string{self, libraryChild, shape, size}}
		}
		if err == nil {
			err = compare("Library: a million no-op tasks, as a "+shape+", whole process", b.runs, of("1000000"), of("100000"))
		}
	}
	return err
}

// repair times the core from a failure of the first task, which has all others behind it, to the start of its fix.
func (b *bench) repair() error {
	report := validate.Plan(shaped("layers", 100_000), validate.Options{})
	var times []time.Duration
	for range 3 * b.runs {
		core, err := scheduler.NewCore(report, scheduler.Config{Concurrency: 1, Replan: true, AllowShell: true}, nil)
		if err != nil {
			return err
		}
		var job scheduler.Job
		core.Next(&job)
		began := time.Now()
		core.Finish(&job, &scheduler.Outcome{Err: errors.New("failed")})
		core.Next(&job)
		core.Finish(&job, &scheduler.Outcome{Patch: &plan.Patch{Decision: plan.DecideFix, Tasks: []plan.Task{{ID: "fix", Run: plan.Command{Script: "mkdir dist"}}}}})
		if !core.Next(&job) || job.Task.ID != "fix" {
			return errors.New("the repair was not applied")
		}
		times = append(times, time.Since(began))
	}
	fmt.Printf("\nDescribe a failure, then validate and apply its repair, in a run of 100,000 tasks\n  %.1f ms\n", milliseconds(median(times, func(d time.Duration) time.Duration { return d })))
	return nil
}

// recordFailedRun leaves in dir a run whose last task fails until the file "mended" exists.
func recordFailedRun(dir string, size int) error {
	p := shaped("layers", size)
	p.Tasks = append(p.Tasks, plan.Task{ID: "last", Run: plan.Command{Script: "echo trying; test -f mended"}, Dependencies: []string{p.Tasks[size-1].ID}})
	_, err := dagrun.Exec(context.Background(), p, dagrun.Options{Dir: dir, Do: noop, OnFailure: scheduler.KeepGoing})
	if failure, ok := errors.AsType[*scheduler.TaskError](err); ok && failure.Task == "last" {
		return nil
	}
	return fmt.Errorf("the last task should have failed: %w", err)
}
