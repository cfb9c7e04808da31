package digest

import (
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/plan"
)

// Graph returns the run's tasks and their graph, in the order in which things ran. The scheduler makes a
// replaced task wait for its stand-ins; here they follow it, and its dependents follow them. The first
// len(r.Tasks) nodes are the run's tasks, and any others are hidden.
func (r *Run) Graph() ([]plan.Task, *dag.Graph) {
	tasks := make([]plan.Task, len(r.Tasks))
	for i, t := range r.Tasks {
		tasks[i] = *t.Def
	}
	index := dag.IndexOf(tasks)
	// exits maps a replaced task to the hidden node that its dependents wait for, and replaces a stand-in to its task.
	exits, replaces, standIns := map[int32]int32{}, map[int32]int32{}, map[int32][]int32{}
	for _, revision := range r.Revisions {
		patch := revision.Patch
		i, known := index[patch.Task]
		if !known || !isRepair(patch) || patch.Decision != plan.DecideReplace || tasks[i].From().Join != plan.JoinReplaced {
			continue
		}
		if _, seen := exits[i]; !seen {
			exits[i] = int32(len(tasks))
			tasks = append(tasks, plan.Task{Group: true, Origin: &plan.Origin{Hidden: true}})
			tasks[i] = *tasks[i].With(func(o *plan.Origin) { o.Members = definition(revision.Before, patch.Task).From().Members })
		}
		for j := range patch.Tasks {
			if standIn, known := index[patch.Tasks[j].ID]; known {
				replaces[standIn], standIns[exits[i]] = i, append(standIns[exits[i]], standIn)
			}
		}
	}
	scheduled := index.Graph(tasks, func(int32, string) {})
	if len(exits) == 0 {
		return tasks, scheduled
	}
	return tasks, dag.New(len(tasks), func(i int32, list []int32) []int32 {
		replaced, isStandIn := replaces[i]
		for _, dep := range scheduled.Deps(i) {
			// A stand-in inherits the dependencies of its task, which it now follows.
			if !isStandIn || !slices.Contains(scheduled.Deps(replaced), dep) {
				list = append(list, dep)
			}
		}
		first := isStandIn && !anyIn(list, standIns[exits[replaced]])
		for _, standIn := range standIns[i] {
			if !anyIn(scheduled.Dependents(standIn), standIns[i]) {
				list = append(list, standIn)
			}
		}
		for at, dep := range list {
			if exit, ok := exits[dep]; ok {
				list[at] = exit
			}
		}
		if first {
			list = append(list, replaced)
		}
		return list
	})
}

func anyIn(nodes, set []int32) bool {
	return slices.ContainsFunc(nodes, func(i int32) bool { return slices.Contains(set, i) })
}

// CriticalPath returns the ids on the heaviest path, without the zero-weight tasks at either end.
func CriticalPath(tasks []plan.Task, graph *dag.Graph, weight func(*plan.Task) float64) (ids []string, total float64) {
	path, total := graph.CriticalPath(func(i int32) float64 { return weight(&tasks[i]) })
	end := 0
	for _, i := range path {
		t := &tasks[i]
		if t.From().Hidden {
			continue
		}
		if weight(t) > 0 {
			end = len(ids) + 1
		}
		if end > 0 {
			ids = append(ids, t.ID)
		}
	}
	return ids[:end], total
}
