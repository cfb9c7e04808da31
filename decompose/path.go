package decompose

import (
	"slices"
	"strings"

	"example.com/dagrun/plan"
)

// path leads to a nested task by its index at each level. The empty path is the plan itself.
type path []int

func find(tasks []plan.Task, id string) path {
	for i := range tasks {
		if tasks[i].ID == id {
			return path{i}
		}
		if child, inside := strings.CutPrefix(id, tasks[i].ID+"/"); inside {
			if rest := find(tasks[i].Subtasks, child); rest != nil {
				return append(path{i}, rest...)
			}
		}
	}
	return nil
}

func (at path) children(tasks []plan.Task) []plan.Task {
	for _, i := range at {
		tasks = tasks[i].Subtasks
	}
	return tasks
}

func (at path) task(tasks []plan.Task) *plan.Task {
	return &at[:len(at)-1].children(tasks)[at[len(at)-1]]
}

// replace copies what it changes, and shares the rest.
func (at path) replace(tasks []plan.Task, with plan.Task) []plan.Task {
	tasks = slices.Clone(tasks)
	if t := &tasks[at[0]]; len(at) == 1 {
		*t = with
	} else {
		t.Subtasks = at[1:].replace(t.Subtasks, with)
	}
	return tasks
}

// open returns the paths of the tasks below this one that are worth splitting.
func (at path) open(tasks []plan.Task) []path {
	var found []path
	for i, t := range at.children(tasks) {
		child := append(slices.Clip(at), i)
		if !isAtomic(&t) {
			found = append(found, child)
		}
		found = append(found, child.open(tasks)...)
	}
	return found
}
