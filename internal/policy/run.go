// Package policy says what a model may do, as pure functions. Code enforces these rules; no prompt does.
package policy

import (
	"fmt"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Graph is the tasks of a run, as the rules see them.
type Graph interface {
	Len() int
	Lookup(id string) (int32, bool)
	Node(i int32) Node
	// Attach ties a patch's new tasks to the task that they are for. It changes only the patch.
	Attach(i int32, patch *plan.Patch)
}

// Node is one task of a Graph.
type Node struct {
	Task             *plan.Task
	Deps, Dependents []int32
	Status           plan.Status
	// Restored says that it ended in an earlier part of the run, and Confirmed that it is past its question.
	InRun, Restored, Started, Failed, Confirmed bool
	// WentOn says that it no longer waits for its dependencies, as happens behind a service that starts on demand.
	WentOn bool
}

// Run is a run, and what the person who started it has allowed.
type Run struct {
	Graph
	Plan                        *plan.Plan
	Tools                       validate.Options
	AllowShell, Agent, Attended bool
}

func (r Run) find(id string) *plan.Task {
	if i, ok := r.Lookup(id); ok {
		return r.Node(i).Task
	}
	return nil
}

// at is Lookup for an id that is known to exist.
func (r Run) at(id string) int32 {
	i, _ := r.Lookup(id)
	return i
}

// Region returns the tasks that wait behind i and have not ended, nearest first. A repair may change no others.
func (r Run) Region(i int32) []int32 {
	behind := dag.Reach(r.Len(), func(i int32) []int32 {
		if n := r.Node(i); n.InRun {
			return n.Dependents
		}
		return nil
	}, i)
	return slices.DeleteFunc(behind, func(i int32) bool { n := r.Node(i); return !n.InRun || n.Restored || n.WentOn })
}

// Decisions lists what Review could accept for a task.
func (r Run) Decisions(i int32, cause plan.Cause) []plan.Decision {
	if cause == plan.CauseMonitor {
		return []plan.Decision{plan.DecideRevise, plan.DecideAbort}
	}
	var decisions []plan.Decision
	if !r.spent(i) {
		decisions = append(decisions, plan.DecideRetry, plan.DecideFix, plan.DecideAmend)
	}
	if MayChange(r.Node(i).Task) || r.Attended {
		decisions = append(decisions, plan.DecideReplace)
		if r.whyNeeded(i, r.find) == "" {
			decisions = append(decisions, plan.DecideSkip)
		}
	}
	return append(decisions, plan.DecideAbort)
}

// spent reports whether a task must not be started again.
func (r Run) spent(i int32) bool {
	n := r.Node(i)
	return n.Task.Once && n.Started && n.Task.HasAction()
}

// whyNeeded says why a task cannot be dropped from the graph that find describes, or "".
func (r Run) whyNeeded(i int32, find func(id string) *plan.Task) string {
	n := r.Node(i)
	if n.Task.Check != nil {
		return "it has a check"
	}
	if n.Task.Confirm != "" && !n.Confirmed {
		return "its question has not been answered"
	}
	for {
		for _, next := range n.Dependents {
			if reader := find(r.Node(next).Task.ID); r.Node(next).InRun && !reader.From().Dropped && fields.Reads(reader, n.Task.ID) {
				return fmt.Sprintf("task %q reads its output", reader.ID)
			}
		}
		owner, owned := r.Lookup(n.Task.From().Owner)
		if !owned || !r.Node(owner).InRun || !givesOutput(r.Node(owner).Task, n.Task.ID) {
			return ""
		}
		n = r.Node(owner)
	}
}

func givesOutput(owner *plan.Task, member string) bool {
	o := owner.From()
	return o.Join == plan.JoinMatrix || len(o.Members) > 0 && o.Members[len(o.Members)-1] == member
}
