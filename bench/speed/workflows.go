//go:build linux || darwin

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"

	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

const workflowJobs = 16

// workflows gives each runner's makespan over the lower bound, and dagrun's again on a second run.
func (b *bench) workflows() error {
	files, _ := filepath.Glob(filepath.Join(b.plans, "*.json"))
	if b.plans == "" || len(files) == 0 {
		fmt.Println("\nRecorded workflows are left out: name a folder of plans with -plans")
		return nil
	}
	fmt.Printf("\nRecorded workflows, %d at a time: makespan over its lower bound\n", workflowJobs)
	var names []string
	ratios := map[string][]float64{}
	for _, file := range files {
		g, bound, err := readWorkflow(file)
		if err != nil {
			return err
		}
		contenders, err := b.contenders(g, atJobs(workflowJobs), "just")
		if err != nil {
			return err
		}
		again := contenders[0] // no peer remembers a run
		again.name = "again"
		fmt.Printf("  %-24s", strings.TrimSuffix(filepath.Base(file), ".json"))
		for i, c := range slices.Insert(contenders, 1, again) {
			s, err := c.once()
			if err != nil && i < 2 {
				return err
			} else if err != nil {
				fmt.Printf("  %s fails", c.name)
				continue
			}
			if ratios[c.name] == nil {
				names = append(names, c.name)
			}
			ratios[c.name] = append(ratios[c.name], s.wall.Seconds()/bound)
			fmt.Printf("  %s %.2f", c.name, s.wall.Seconds()/bound)
		}
		fmt.Println()
	}
	fmt.Printf("  %-24s", "mean")
	for _, name := range names {
		fmt.Printf("  %s %.3f (of %d)", name, stat.Mean(ratios[name], nil), len(ratios[name]))
	}
	fmt.Println()
	return nil
}

// readWorkflow returns a plan's graph, with ids that every runner accepts, and its lower bound in seconds.
func readWorkflow(file string) (g graph, bound float64, err error) {
	p, err := plan.Load(file)
	if err != nil {
		return g, 0, err
	}
	report := validate.Plan(p, validate.Options{})
	seconds, work := make([]float64, len(report.Plan.Tasks)), 0.0
	for i := range report.Plan.Tasks {
		t := task{id: "t" + strconv.Itoa(i), command: report.Plan.Tasks[i].Action()}
		if _, err := fmt.Sscanf(t.command, "sleep %g", &seconds[i]); err != nil {
			return g, 0, fmt.Errorf("%s: task %q does not sleep", file, report.Plan.Tasks[i].ID)
		}
		for _, dep := range report.Graph.Deps(int32(i)) {
			t.deps = append(t.deps, "t"+strconv.Itoa(int(dep)))
		}
		g.tasks, work = append(g.tasks, t), work+seconds[i]
	}
	_, critical := report.Graph.CriticalPath(func(i int32) float64 { return seconds[i] })
	return g, max(critical, work/workflowJobs), report.Err()
}
