package dag

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/traverse"
)

// Knot is a strongly connected component that holds a cycle: its nodes all wait for each other.
type Knot struct {
	Nodes []int32
	// Cycle is one shortest loop through the knot's lowest node: each node
	// depends on the next, and the last on the first.
	Cycle []int32
}

// Knots returns the graph's knots, by lowest node. It is Kosaraju's algorithm on
// gonum's iterative traversals, because topo.TarjanSCC recurses as deep as a cycle is long.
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

// unsortedPostorder lists the nodes that Order lacks, in depth-first postorder along dependencies.
// gonum reports only preorder, so each node i gets the marker ^i as its first successor:
// pushed first, it is popped after everything below i.
func (g *Graph) unsortedPostorder() (postorder []int32) {
	sorted := make([]bool, g.Len())
	for _, i := range g.order {
		sorted[i] = true
	}
	withMarkers := successors(func(i int32) []int32 {
		if i < 0 || sorted[i] {
			return nil
		}
		return append([]int32{^i}, g.Deps(i)...)
	})
	walk := traverse.DepthFirst{Visit: func(n graph.Node) {
		if n.ID() < 0 {
			postorder = append(postorder, ^int32(n.ID()))
		}
	}}
	for i := range g.Len() {
		if !sorted[i] {
			walk.Walk(withMarkers, simple.Node(i), nil)
		}
	}
	return postorder
}

// cycleIn finds a shortest cycle through the first node of a knot.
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
