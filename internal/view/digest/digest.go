// Package digest computes the facts about a run that the terminal and the reports share.
// Its text is not escaped: each view does that itself.
package digest

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/plan"
)

// Count gives a number with its noun: "1 task", "2 tasks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Visible returns the tasks that people are shown. They are in plan order, with those of a repair
// after the task that it was for. The steps of an undo are in the order in which they began.
func (r *Run) Visible() []*journal.Task {
	tasks := slices.DeleteFunc(slices.Clone(r.Tasks), func(t *journal.Task) bool { return t.Def.From().Hidden })
	if r.isUndo {
		began := func(t *journal.Task) int64 {
			if len(t.Attempts) == 0 {
				return math.MaxInt64
			}
			return t.Attempts[0].Start.UnixNano()
		}
		slices.SortStableFunc(tasks, func(a, b *journal.Task) int { return cmp.Compare(began(a), began(b)) })
	} else if len(r.Revisions) > 0 {
		place := make(map[string][]int, len(tasks))
		for i, t := range tasks {
			place[t.Def.ID] = []int{i}
		}
		for n, repair := range r.Repairs() {
			for i := range repair.Patch.Tasks {
				place[repair.Patch.Tasks[i].ID] = slices.Concat(place[repair.Patch.Task], []int{n, i})
			}
		}
		slices.SortFunc(tasks, func(a, b *journal.Task) int { return slices.Compare(place[a.Def.ID], place[b.Def.ID]) })
	}
	return tasks
}

// Notable returns at most limit of the Visible tasks. It prefers the root cause, those in a state
// that few others share, failed ones, those on path, parents, and then the slowest.
func (r *Run) Notable(limit int, path []string) []*journal.Task {
	tasks := r.Visible()
	if len(tasks) <= limit {
		return tasks
	}
	counts, critical := map[State]int{}, map[string]bool{}
	for _, t := range tasks {
		counts[r.State(t)]++
	}
	for _, id := range path {
		critical[id] = true
	}
	ranks, order := make([]int, len(tasks)), make([]int, len(tasks))
	for i, t := range tasks {
		state := r.State(t)
		tests := []bool{t.Def.ID == r.Cause, counts[state] <= limit/10, state == Failed, critical[t.Def.ID], len(t.Def.From().Members) > 0, true}
		ranks[i], order[i] = slices.Index(tests, true), i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cmp.Compare(r.Took(tasks[b]), r.Took(tasks[a])))
	})
	chosen := make([]*journal.Task, limit)
	for place, i := range slices.Sorted(slices.Values(order[:limit])) {
		chosen[place] = tasks[i]
	}
	return chosen
}

// Failures are the tasks that failed for good, the root cause last. A task that failed only
// because a part of it did is left out, and so is a part whose owner recovered.
func (r *Run) Failures() (failed []*journal.Task) {
	var root []*journal.Task
	for _, t := range r.Tasks {
		switch {
		case t.Status != plan.Failed:
		case t.Def.ID == r.Cause:
			root = append(root, t)
		case t.Def.From().Hidden, t.Cause != "" && t.Cause != t.Def.ID && !t.Def.Optional, r.Recovered(t):
		default:
			failed = append(failed, t)
		}
	}
	return append(failed, root...)
}

// Recovered reports whether a parent of t succeeded, or was optional, despite the failure of t.
func (r *Run) Recovered(t *journal.Task) bool {
	for range r.Tasks {
		t = r.Task(t.Def.From().Owner)
		if t == nil {
			break
		} else if t.Status.Done() || t.Status == plan.Failed && t.Def.Optional {
			return true
		}
	}
	return false
}
