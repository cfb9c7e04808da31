package report

import (
	"example.com/dagrun/dag"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

// folded returns the figure with each matrix, and each task with subtasks, as one node. It is nil if there are none.
func (f *figure) folded() *figure {
	index := make(map[string]int32, len(f.nodes))
	for i := range f.nodes {
		index[f.nodes[i].def.ID] = int32(i)
	}
	roots, place := make([]int32, len(f.nodes)), make([]int32, len(f.nodes))
	folded := &figure{path: f.path}
	var kept []int32
	for i := range int32(len(f.nodes)) {
		if roots[i] = f.outermostParent(i, index); roots[i] == i {
			place[i], kept = int32(len(kept)), append(kept, i)
			folded.nodes = append(folded.nodes, f.nodes[i])
		}
	}
	if len(kept) == len(f.nodes) {
		return nil
	}
	deps := make([][]int32, len(kept))
	for i, root := range roots {
		if int32(i) != root {
			folded.nodes[place[root]].absorb(&f.nodes[i])
		}
		for _, dep := range f.graph.Deps(int32(i)) {
			if roots[dep] != root {
				deps[place[root]] = append(deps[place[root]], place[roots[dep]])
			}
		}
	}
	folded.graph = dag.New(len(kept), func(i int32, list []int32) []int32 { return append(list, deps[i]...) })
	// Two parents whose parts depend on each other's would make a cycle.
	if len(folded.graph.Order()) < len(kept) {
		folded.graph = restrict(f.graph, kept)
	}
	return folded
}

func (f *figure) outermostParent(i int32, index map[string]int32) int32 {
	root := i
	for range f.nodes {
		owner, owned := index[f.nodes[i].def.From().Owner]
		if !owned {
			break
		}
		if join := f.nodes[owner].def.From().Join; join == plan.JoinSubtasks || join == plan.JoinMatrix {
			root = owner
		}
		i = owner
	}
	return root
}

func (n *node) absorb(part *node) {
	n.parts, n.took = n.parts+1, n.took+part.took
	n.step = max(n.step, part.step)
	// A parent is blocked behind a part that fails, and not started while one runs.
	if !n.state.Passed() && n.state != digest.Failed && !part.def.Optional &&
		(part.state == digest.Failed || part.state == digest.Running || part.state == digest.Interrupted) {
		n.state = part.state
	}
}
