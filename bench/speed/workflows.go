//go:build linux || darwin

package main

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

const workflowJobs = 16

// workflows gives each runner's makespan over the lower bound, on a first and a second run of each plan.
func (b *bench) workflows() error {
	files, _ := filepath.Glob(filepath.Join(b.plans, "*.json"))
	if b.plans == "" || len(files) == 0 {
		fmt.Println("\nRecorded workflows are left out: name a folder of plans with -plans")
		return nil
	}
	fmt.Printf("\nRecorded workflows, %d at a time: makespan over its lower bound, first run / second run\n", workflowJobs)
	var names []string
	means := map[string]*[2]float64{}
	for _, file := range files {
		g, bound, err := readWorkflow(file)
		if err != nil {
			return err
		}
		contenders, err := b.field(g, atJobs(workflowJobs), "just")
		if err != nil {
			return err
		}
		fmt.Printf("  %-28s", strings.TrimSuffix(filepath.Base(file), ".json"))
		for _, c := range contenders {
			if means[c.name] == nil {
				means[c.name], names = new([2]float64), append(names, c.name)
			}
			var ratios [2]float64
			for run := range ratios {
				s, err := c.once()
				if err != nil {
					return err
				}
				ratios[run] = s.wall.Seconds() / bound
				means[c.name][run] += ratios[run] / float64(len(files))
			}
			fmt.Printf("  %s %.2f / %.2f", c.name, ratios[0], ratios[1])
		}
		fmt.Println()
	}
	fmt.Printf("  %-28s", "mean")
	for _, name := range names {
		fmt.Printf("  %s %.3f / %.3f", name, means[name][0], means[name][1])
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
