package planedit

import (
	"regexp"
	"slices"
	"strings"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/plan"
)

// findTask returns the task that defines the one with this id, which a run may have added, or nil.
func findTask(flat []plan.Task, id string) *plan.Task {
	all := slices.Clone(flat)
	for i := 0; i < len(all); i++ {
		if all[i].ID == id {
			return &all[i]
		}
		all = append(all, flatten.Latent(&all[i])...)
	}
	for i := range all {
		if madeFrom(id, all[i].ID) {
			return &all[i]
		}
	}
	return nil
}

var unknownCombination = regexp.MustCompile(`\\\[\\\*(,\\\*)*\\\]`)

// madeFrom reports whether id is template in a later round, or with values in place of the "[*]" of a run-time matrix.
func madeFrom(id, template string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(template), "/", `(?:#\d+)?/`)
	pattern = unknownCombination.ReplaceAllLiteralString(pattern, `\[(?:[^\]]|\][^/])*\]?\]`)
	matches, _ := regexp.MatchString("^"+pattern+"$", id)
	return matches
}

type position struct{ line, column int }

// step is one entry of a list of tasks: "tasks", "subtasks" or "fallback".
type step struct {
	list  string
	index int
}

// walkTasks visits each task as it is written, with the way to it from the top of the file.
func walkTasks(tasks []plan.Task, list string, outer []step, visit func(*plan.Task, []step)) {
	for i := range tasks {
		path := append(slices.Clip(outer), step{list, i})
		visit(&tasks[i], path)
		walkTasks(tasks[i].Subtasks, "subtasks", path, visit)
		walkTasks(tasks[i].Fallback, "fallback", path, visit)
	}
}

func taskAt(p *plan.Plan, path []step) *plan.Task {
	task := &p.Tasks[path[0].index]
	for _, next := range path[1:] {
		if next.list == "subtasks" {
			task = &task.Subtasks[next.index]
		} else {
			task = &task.Fallback[next.index]
		}
	}
	return task
}
