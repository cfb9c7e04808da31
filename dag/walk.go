package dag

import (
	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/iterator"
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/traverse"
)

// successors adapts a function to the graph interface of gonum's traversals.
type successors func(node int32) []int32

func (next successors) From(id int64) graph.Nodes { return nodesOf(next(int32(id))) }

func (successors) Edge(from, to int64) graph.Edge {
	return simple.Edge{F: simple.Node(from), T: simple.Node(to)}
}

func nodesOf(ids []int32) graph.Nodes {
	return iterator.NewImplicitNodes(0, len(ids), func(i int) graph.Node { return simple.Node(ids[i]) })
}

// Reach returns the nodes that next leads to from the given ones, in breadth-first order.
// A given node is among them only if an edge leads to it. All ids are below n.
func Reach(n int, next func(int32) []int32, from ...int32) []int32 {
	// A traversal has one start, so an extra node stands for all the given ones.
	root := int32(n)
	var first, reached []int32
	for _, i := range from {
		first = append(first, next(i)...)
	}
	walk := traverse.BreadthFirst{Visit: func(node graph.Node) { reached = append(reached, int32(node.ID())) }}
	walk.Walk(successors(func(i int32) []int32 {
		if i == root {
			return first
		}
		return next(i)
	}), simple.Node(root), nil)
	return reached[1:]
}
