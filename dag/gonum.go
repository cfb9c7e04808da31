package dag

import (
	"slices"

	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/iterator"
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/traverse"
)

// A Graph is a gonum graph whose edges lead from a dependency to its dependent.
var _ graph.Directed = (*Graph)(nil)

func (g *Graph) has(id int64) bool { return id >= 0 && id < int64(g.Len()) }

// Node implements graph.Graph.
func (g *Graph) Node(id int64) graph.Node {
	if !g.has(id) {
		return nil
	}
	return simple.Node(id)
}

// Nodes implements graph.Graph.
func (g *Graph) Nodes() graph.Nodes {
	return iterator.NewImplicitNodes(0, g.Len(), func(id int) graph.Node { return simple.Node(id) })
}

// From implements graph.Graph.
func (g *Graph) From(id int64) graph.Nodes { return g.neighbours(id, g.Dependents) }

// To implements graph.Directed.
func (g *Graph) To(id int64) graph.Nodes { return g.neighbours(id, g.Deps) }

func (g *Graph) neighbours(id int64, of func(int32) []int32) graph.Nodes {
	if !g.has(id) {
		return graph.Empty
	}
	return nodesOf(of(int32(id)))
}

// HasEdgeFromTo implements graph.Directed.
func (g *Graph) HasEdgeFromTo(from, to int64) bool {
	if !g.has(from) || !g.has(to) {
		return false
	}
	_, found := slices.BinarySearch(g.Dependents(int32(from)), int32(to))
	return found
}

// HasEdgeBetween implements graph.Graph.
func (g *Graph) HasEdgeBetween(a, b int64) bool {
	return g.HasEdgeFromTo(a, b) || g.HasEdgeFromTo(b, a)
}

// Edge implements graph.Graph.
func (g *Graph) Edge(from, to int64) graph.Edge {
	if !g.HasEdgeFromTo(from, to) {
		return nil
	}
	return simple.Edge{F: simple.Node(from), T: simple.Node(to)}
}

// successors adapts a function to the graph interface of gonum's traversals.
type successors func(node int32) []int32

func (next successors) From(id int64) graph.Nodes { return nodesOf(next(int32(id))) }

func (successors) Edge(from, to int64) graph.Edge {
	return simple.Edge{F: simple.Node(from), T: simple.Node(to)}
}

func nodesOf(ids []int32) graph.Nodes {
	return iterator.NewImplicitNodes(0, len(ids), func(i int) graph.Node { return simple.Node(ids[i]) })
}

// Descendants returns all that waits for the given nodes, directly or not, in breadth-first order.
// A given node is among them only if an edge leads to it.
func (g *Graph) Descendants(from ...int32) (reached []int32) {
	const root = -1 // a traversal has one start, so this node stands for all the given ones
	var first []int32
	for _, i := range from {
		first = append(first, g.Dependents(i)...)
	}
	walk := traverse.BreadthFirst{Visit: func(node graph.Node) { reached = append(reached, int32(node.ID())) }}
	walk.Walk(successors(func(i int32) []int32 {
		if i == root {
			return first
		}
		return g.Dependents(i)
	}), simple.Node(root), nil)
	return reached[1:]
}
