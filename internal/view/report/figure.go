package report

import (
	"time"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

// figure is the graph of the visible tasks, which every format draws.
type figure struct {
	nodes []node
	graph *dag.Graph
	// path is the critical path.
	path []string
}

type node struct {
	def *plan.Task
	// label is the id, made safe for one line, and short is its form for a picture.
	label, short string
	// record, state and took are zero for a plan that has not run.
	record *journal.Task
	state  digest.State
	took   time.Duration
	// step is its place on the critical path, from 1, or 0.
	step int
	// parts counts the tasks that are folded into it.
	parts int
}

func newFigure(s Subject) *figure {
	f := &figure{}
	var tasks []plan.Task
	var whole *dag.Graph
	if s.Run == nil {
		tasks, whole = s.Plan.Tasks, dag.Of(s.Plan.Tasks)
		f.path, _ = digest.CriticalPath(tasks, whole, (*plan.Task).Weight)
	} else {
		tasks, whole = s.Run.Graph()
		f.path = s.Run.Timing().Path
	}
	steps := make(map[string]int, len(f.path))
	for i, id := range f.path {
		steps[id] = i + 1
	}
	var shown []int32
	var labels []string
	for i := range tasks {
		def := &tasks[i]
		if def.From().Hidden {
			continue
		}
		n := node{def: def, label: term.Clean(def.ID), step: steps[def.ID]}
		if s.Run != nil {
			n.record = s.Run.Tasks[i]
			n.state, n.took = s.Run.State(n.record), s.Run.Took(n.record)
		}
		f.nodes, shown, labels = append(f.nodes, n), append(shown, int32(i)), append(labels, n.label)
	}
	for i, short := range shorten(labels) {
		f.nodes[i].short = short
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
		// Folding leaves gaps in the steps, so the path comes from the dependency that is latest on it.
		previous := 0
		for _, from := range f.graph.Deps(to) {
			if step := f.nodes[from].step; step < f.nodes[to].step {
				previous = max(previous, step)
			}
		}
		for _, from := range f.graph.Deps(to) {
			edges = append(edges, edge{from, to, previous > 0 && f.nodes[from].step == previous})
		}
	}
	return edges
}

// caption is what stands beside the id: "completed 1.2s". It is empty for a plan that has not run.
func (n *node) caption() string {
	text := term.Clean(string(n.state))
	if n.took > 0 {
		text += " " + plan.Duration(n.took).String()
	}
	if n.parts > 0 {
		text += ", " + digest.Count(n.parts, "task")
	}
	return text
}

// tone is the CSS class of a state.
type tone string

func toneOf(state digest.State) tone {
	switch state {
	case digest.Completed, digest.UpToDate, digest.Restored:
		return "good"
	case digest.Failed:
		return "bad"
	case digest.Repaired:
		return "mended"
	case digest.Running, digest.Up:
		return "busy"
	case digest.Blocked, digest.Cancelled, digest.Interrupted:
		return "halted"
	}
	return "idle"
}

// tone is softer for a failure that does not fail the run.
func (n *node) tone() tone {
	if n.def.Optional && n.state == digest.Failed {
		return toneOf(digest.Blocked)
	}
	return toneOf(n.state)
}

func toneOfRun(status plan.Status) tone {
	switch status {
	case journal.Undone:
		return "mended"
	case journal.Crashed, journal.PartlyUndone:
		return "bad"
	}
	return toneOf(digest.State(status))
}

// fills are the colours of DOT and Mermaid, which have no style sheet.
var fills = [...]struct {
	tone   tone
	colour string
}{{"good", "#d8f3df"}, {"bad", "#fddcdc"}, {"mended", "#eadffc"}, {"busy", "#d9eafd"}, {"halted", "#fcefc7"}, {"idle", "#eef0f3"}}

const criticalColour = "#d9640b"
