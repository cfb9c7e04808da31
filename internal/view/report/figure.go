package report

import (
	"time"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

// figure is a graph as people see it, which every format draws.
type figure struct {
	nodes []node
	graph *dag.Graph
	// path is the critical path.
	path []string
}

type node struct {
	def *plan.Task
	// label is the id, made safe for one line.
	label string
	// record, status and took are zero for a plan that has not run.
	record *journal.Task
	status plan.Status
	took   time.Duration
	// step is its place on the critical path, from 1, or 0.
	step int
}

func newFigure(s Subject) *figure {
	var tasks []plan.Task
	if s.Run == nil {
		tasks = s.Plan.Tasks
	} else {
		tasks = make([]plan.Task, len(s.Run.Tasks))
		for i, t := range s.Run.Tasks {
			tasks[i] = *t.Def
		}
	}
	f, whole := &figure{}, dag.Of(tasks)
	if s.Run == nil {
		f.path, _ = digest.CriticalPath(tasks, whole, (*plan.Task).Weight)
	} else {
		f.path = digest.Time(s.Run).Path
	}
	steps := make(map[string]int, len(f.path))
	for i, id := range f.path {
		steps[id] = i + 1
	}
	var shown []int32
	for i := range tasks {
		def := &tasks[i]
		if def.From().Hidden {
			continue
		}
		n := node{def: def, label: term.Clean(def.ID), step: steps[def.ID]}
		if s.Run != nil {
			n.record = s.Run.Tasks[i]
			n.status, n.took = digest.Status(s.Run, n.record), digest.Took(s.Run, n.record)
		}
		f.nodes, shown = append(f.nodes, n), append(shown, int32(i))
	}
	f.graph = restrict(whole, shown)
	return f
}

// restrict returns the subgraph of the kept nodes, with an edge for each path through removed ones.
func restrict(whole *dag.Graph, kept []int32) *dag.Graph {
	if len(kept) == whole.Len() {
		return whole
	}
	standsFor := make([][]int32, whole.Len())
	for i, old := range kept {
		standsFor[old] = []int32{int32(i)}
	}
	deps := func(old int32, list []int32) []int32 {
		for _, dep := range whole.Deps(old) {
			list = append(list, standsFor[dep]...)
		}
		return list
	}
	for _, old := range whole.Order() {
		if standsFor[old] == nil {
			standsFor[old] = deps(old, nil)
		}
	}
	return dag.New(len(kept), func(i int32, list []int32) []int32 { return deps(kept[i], list) })
}

// edge leads from a dependency to its dependent.
type edge struct {
	from, to int32
	critical bool
}

func (f *figure) edges() (edges []edge) {
	for to := range int32(len(f.nodes)) {
		for _, from := range f.graph.Deps(to) {
			step := f.nodes[from].step
			edges = append(edges, edge{from, to, step > 0 && f.nodes[to].step == step+1})
		}
	}
	return edges
}

// state is the status in words, and empty for a plan that has not run.
func (n *node) state() string {
	if n.record != nil && n.record.Cached {
		return "up to date"
	}
	return term.Clean(string(n.status))
}

// caption is what stands beside the id: "completed 1.2s".
func (n *node) caption() string {
	if n.took > 0 {
		return n.state() + " " + plan.Duration(n.took).String()
	}
	return n.state()
}

// tone is the CSS class of a status.
type tone string

func toneOf(status plan.Status) tone {
	switch status {
	case plan.Completed:
		return "good"
	case plan.Failed:
		return "bad"
	case plan.Replaced:
		return "mended"
	case plan.InProgress:
		return "busy"
	case plan.Blocked, plan.Cancelled:
		return "halted"
	}
	return "idle"
}

// fills are the colours of DOT and Mermaid, which have no style sheet.
var fills = [...]struct {
	tone   tone
	colour string
}{{"good", "#d8f3df"}, {"bad", "#fddcdc"}, {"mended", "#eadffc"}, {"busy", "#d9eafd"}, {"halted", "#fcefc7"}, {"idle", "#eef0f3"}}

const criticalColour = "#d9640b"
