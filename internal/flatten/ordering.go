package flatten

import (
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/plan"
)

// ordering says what waits for what in a tree of tasks, before it is expanded. Each task has three moments: its start,
// when what it waits for has ended; its entry, when its subtasks may begin; and its end.
type ordering struct {
	index map[string]int32
	next  [][]int32
}

const moments = 3

func newOrdering(tasks []plan.Task) *ordering {
	o := &ordering{index: map[string]int32{}}
	each := func(visit func(*plan.Task)) {
		for i := range tasks {
			tasks[i].Walk(visit)
		}
	}
	each(func(t *plan.Task) {
		o.index[t.ID] = int32(len(o.next))
		o.next = append(o.next, make([][]int32, moments)...)
	})
	each(func(t *plan.Task) {
		for _, id := range namedBy(t) {
			if moment, known := o.momentOf(id); known {
				o.link(moment, o.start(t.ID))
			}
		}
		if t.From().Sharers == nil {
			o.link(o.start(t.ID), o.entry(t.ID))
		}
		o.link(o.start(t.ID), o.end(t.ID))
		for i := range t.Subtasks {
			o.link(o.entry(t.ID), o.start(t.Subtasks[i].ID))
		}
		for _, member := range append(membersOf(t), t.From().Members...) {
			o.link(o.end(member), o.end(t.ID))
		}
		for i := range t.Fallback { // a task waits for what its fallback needs
			t.Fallback[i].Walk(func(standIn *plan.Task) { o.link(o.start(standIn.ID), o.start(t.ID)) })
		}
	})
	return o
}

func (o *ordering) start(id string) int32 { return o.index[id] }
func (o *ordering) entry(id string) int32 { return o.index[id] + 1 }
func (o *ordering) end(id string) int32   { return o.index[id] + 2 }

// momentOf returns what a task that names id waits for. A combination counts as its whole matrix.
func (o *ordering) momentOf(id string) (moment int32, known bool) {
	owner, isGate := strings.CutSuffix(id, "/"+gateName)
	if _, known = o.index[owner]; known && isGate {
		return o.start(owner), true
	}
	for end := len(id); end >= 0; end = strings.LastIndexByte(id[:end], '[') {
		if _, known = o.index[id[:end]]; known {
			return o.end(id[:end]), true
		}
	}
	return 0, false
}

func (o *ordering) link(first, then int32) { o.next[first] = append(o.next[first], then) }

// behind returns the moments that wait for one, directly or not.
func (o *ordering) behind(moment int32) map[int32]bool {
	found := map[int32]bool{}
	for _, later := range dag.Reach(len(o.next), func(i int32) []int32 { return o.next[i] }, moment) {
		found[later] = true
	}
	return found
}
