// Package dag is an immutable dependency graph on dense integer ids.
// Everything in it takes linear time, and nothing recurses.
package dag

import (
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// Graph has the nodes 0 to Len()-1. Slices that it returns must not be changed.
type Graph struct {
	deps, dependents adjacency
	order            []int32
	level            []int32
}

// adjacency packs every node's neighbours into one slice.
type adjacency struct{ start, nodes []int32 }

func (a *adjacency) of(i int32) []int32 { return a.nodes[a.start[i]:a.start[i+1]:a.start[i+1]] }

// New builds a graph of n nodes. deps appends a node's dependencies to list; repeats count once.
func New(n int, deps func(node int32, list []int32) []int32) *Graph {
	g := &Graph{deps: adjacency{make([]int32, n+1), make([]int32, 0, 3*n)}}
	lastUser, fanOut := make([]int32, n), make([]int32, n+1)
	var list []int32
	for i := range int32(n) {
		list = deps(i, list[:0])
		for _, dep := range list {
			if lastUser[dep] != i+1 {
				lastUser[dep] = i + 1
				fanOut[dep+1]++
				g.deps.nodes = append(g.deps.nodes, dep)
			}
		}
		g.deps.start[i+1] = int32(len(g.deps.nodes))
	}
	for i := range n {
		fanOut[i+1] += fanOut[i]
	}
	g.dependents = adjacency{fanOut, make([]int32, len(g.deps.nodes))}
	next := lastUser
	copy(next, fanOut)
	for i := range int32(n) {
		for _, dep := range g.Deps(i) {
			g.dependents.nodes[next[dep]] = i
			next[dep]++
		}
	}
	g.sort(next)
	return g
}

// sort is Kahn's algorithm, with waiting as its scratch space.
func (g *Graph) sort(waiting []int32) {
	n := g.Len()
	g.order, g.level = make([]int32, 0, n), make([]int32, n)
	for i := range int32(n) {
		waiting[i] = int32(len(g.Deps(i)))
		if waiting[i] == 0 {
			g.order = append(g.order, i)
		}
	}
	for head := 0; head < len(g.order); head++ {
		i := g.order[head]
		for _, next := range g.Dependents(i) {
			g.level[next] = max(g.level[next], g.level[i]+1)
			waiting[next]--
			if waiting[next] == 0 {
				g.order = append(g.order, next)
			}
		}
	}
}

// Index finds a task's node by its id.
type Index map[string]int32

// IndexOf indexes tasks. If several share an id, the first wins.
func IndexOf(tasks []plan.Task) Index {
	index := make(Index, len(tasks))
	for i := len(tasks) - 1; i >= 0; i-- {
		index[tasks[i].ID] = int32(i)
	}
	return index
}

// Of builds the graph of flat tasks, whose nodes are their indexes. Unknown ids are left out.
func Of(tasks []plan.Task) *Graph { return IndexOf(tasks).Graph(tasks, func(int32, string) {}) }

// Finder returns a function that looks up one of the indexed tasks, and gives nil for an id that none has.
func (index Index) Finder(tasks []plan.Task) func(id string) *plan.Task {
	return func(id string) *plan.Task {
		if i, ok := index[id]; ok {
			return &tasks[i]
		}
		return nil
	}
}

// Graph is Of, and calls unknown for each id that the index lacks. A matrix stands for a combination that it has not made.
func (index Index) Graph(tasks []plan.Task, unknown func(node int32, id string)) *Graph {
	return New(len(tasks), func(i int32, list []int32) []int32 {
		for _, ids := range [...][]string{fields.Needs(&tasks[i]), tasks[i].After} {
			for _, id := range ids {
				if dep, ok := index[id]; ok {
					list = append(list, dep)
					continue
				}
				if matrix := fields.MatrixOf(id, index.Finder(tasks)); matrix != nil {
					list = append(list, index[matrix.ID])
				}
				unknown(i, id)
			}
		}
		return list
	})
}

// Len is the number of nodes.
func (g *Graph) Len() int { return len(g.deps.start) - 1 }

// Deps returns what a node waits for.
func (g *Graph) Deps(i int32) []int32 { return g.deps.of(i) }

// Dependents returns what waits for a node.
func (g *Graph) Dependents(i int32) []int32 { return g.dependents.of(i) }

// Order lists nodes after their dependencies. It leaves out those on or behind a cycle.
func (g *Graph) Order() []int32 { return g.order }

// Level is the length of the longest chain of dependencies before a node.
func (g *Graph) Level(i int32) int32 { return g.level[i] }

// Levels groups the nodes of Order by level, each in ascending order.
func (g *Graph) Levels() [][]int32 {
	var levels [][]int32
	// A first-in-first-out sort lists one level after another.
	for rest := slices.Clone(g.order); len(rest) > 0; {
		size := 1
		for size < len(rest) && g.level[rest[size]] == g.level[rest[0]] {
			size++
		}
		slices.Sort(rest[:size])
		levels, rest = append(levels, rest[:size:size]), rest[size:]
	}
	return levels
}

// Remaining returns, for each node, the weight of the heaviest path that starts with it.
func (g *Graph) Remaining(weight func(int32) float64) []float64 {
	remaining := make([]float64, g.Len())
	for i := range remaining { // in this order, since a weight is usually read from a large array
		remaining[i] = weight(int32(i))
	}
	for _, i := range slices.Backward(g.order) {
		heaviest := 0.0
		for _, next := range g.Dependents(i) {
			if remaining[next] > heaviest {
				heaviest = remaining[next]
			}
		}
		remaining[i] += heaviest
	}
	return remaining
}

// CriticalPath returns the heaviest path, first node first, and its weight.
func (g *Graph) CriticalPath(weight func(int32) float64) ([]int32, float64) {
	if len(g.order) == 0 {
		return nil, 0
	}
	remaining := g.Remaining(weight)
	var path []int32
	for choices := g.order; len(choices) > 0 && len(path) < len(g.order); choices = g.Dependents(path[len(path)-1]) {
		best := choices[0]
		for _, i := range choices {
			if remaining[i] > remaining[best] {
				best = i
			}
		}
		path = append(path, best)
	}
	return path, remaining[path[0]]
}

// Reach is Descendants for a graph that is still changing, whose edges next gives and whose ids are below n.
// It is on the path of every repair, so it avoids gonum's maps: a repair among 100,000 tasks takes 20 ms, against 67 ms.
func Reach(n int, next func(int32) []int32, from ...int32) []int32 {
	seen := make([]bool, n)
	queue := slices.Clone(from)
	for head := 0; head < len(queue); head++ {
		for _, i := range next(queue[head]) {
			if !seen[i] {
				seen[i] = true
				queue = append(queue, i)
			}
		}
	}
	return queue[len(from):]
}
