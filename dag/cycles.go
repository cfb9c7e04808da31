package dag

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/traverse"
)

// Knot is a set of nodes that all wait for each other.
type Knot struct {
	Nodes []int32
	// Cycle is one shortest loop through the knot's lowest node: each node
	// depends on the next, and the last on the first.
	Cycle []int32
}

// Knots returns the graph's knots, by lowest node. It is Kosaraju's algorithm on
// gonum's breadth-first walk, because topo.TarjanSCC recurses as deep as a cycle is long.
func (g *Graph) Knots() []Knot {
	if len(g.order) == g.Len() {
		return nil
	}
	var knots []Knot
	var members []int32
	walk := traverse.BreadthFirst{Visit: func(n graph.Node) { members = append(members, int32(n.ID())) }}
	for _, i := range slices.Backward(g.unsortedPostorder()) {
		if walk.Visited(simple.Node(i)) {
			continue
		}
		members = nil
		walk.Walk(g, simple.Node(i), nil)
		if len(members) > 1 || g.HasEdgeFromTo(int64(i), int64(i)) {
			slices.Sort(members)
			knots = append(knots, Knot{members, g.cycleIn(members)})
		}
	}
	slices.SortFunc(knots, func(a, b Knot) int { return cmp.Compare(a.Nodes[0], b.Nodes[0]) })
	return knots
}

// unsortedPostorder lists the nodes that Order lacks, as a depth-first search along dependencies leaves them.
func (g *Graph) unsortedPostorder() []int32 {
	seen := make([]bool, g.Len())
	for _, i := range g.order {
		seen[i] = true
	}
	type frame struct{ node, next int32 }
	var postorder []int32
	var stack []frame
	enter := func(i int32) {
		if !seen[i] {
			seen[i] = true
			stack = append(stack, frame{node: i})
		}
	}
	for i := range int32(g.Len()) {
		for enter(i); len(stack) > 0; {
			top := &stack[len(stack)-1]
			if deps := g.Deps(top.node); int(top.next) < len(deps) {
				top.next++
				enter(deps[top.next-1])
			} else {
				postorder, stack = append(postorder, top.node), stack[:len(stack)-1]
			}
		}
	}
	return postorder
}

func (g *Graph) cycleIn(knot []int32) []int32 {
	start := int64(knot[0])
	dependency := map[int64]int64{}
	walk := traverse.BreadthFirst{Traverse: func(e graph.Edge) bool {
		to := e.To().ID()
		_, inside := slices.BinarySearch(knot, int32(to))
		if _, known := dependency[to]; inside && !known {
			dependency[to] = e.From().ID()
		}
		return inside
	}}
	walk.Walk(g, simple.Node(start), nil)
	cycle := []int32{knot[0]}
	for i := dependency[start]; i != start; i = dependency[i] {
		cycle = append(cycle, int32(i))
	}
	return cycle
}
