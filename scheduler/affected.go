package scheduler

import (
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
)

// Affected narrows a run to the targets that a change can affect. A target that only stands for other tasks is narrowed to those of them.
type Affected struct {
	// Since is the revision that the project was compared with.
	Since string `json:"since"`
	// Tasks are the ids of the affected tasks.
	Tasks []string `json:"tasks"`
}

// narrower finds the affected tasks that targets stand for.
type narrower struct {
	*Core
	affected map[string]bool
	// whole says of each node that has been visited whether all that it stands for is kept, and some whether any is.
	whole, some map[int32]bool
	kept        []demand
}

// narrow returns what is left of some targets.
func (c *Core) narrow(targets []flatten.Match) (kept []demand) {
	n := narrower{Core: c, affected: map[string]bool{}, whole: map[int32]bool{}, some: map[int32]bool{}}
	for _, id := range c.cfg.Affected.Tasks {
		n.affected[id] = true
	}
	for _, target := range targets {
		switch {
		case n.isAffected(target.Node):
			n.kept = append(n.kept, demandsOf(target)...)
		case n.visit(target.Node, true):
			n.keep(target.Gates...)
		}
	}
	return n.kept
}

// isAffected also accepts a combination that was made after the affected tasks were listed.
func (n *narrower) isAffected(i int32) bool {
	t := n.nodes[i].task
	return n.affected[t.ID] || t.From().Key != "" && n.affected[t.From().Owner]
}

func (n *narrower) keep(nodes ...int32) {
	for _, i := range nodes {
		n.kept = append(n.kept, demand{node: i})
	}
}

// visit keeps what is affected of a node, and reports whether anything is. isTarget passes from a join to its members.
func (n *narrower) visit(i int32, isTarget bool) bool {
	t := n.nodes[i].task
	if n.isAffected(i) {
		n.whole[i], n.kept = true, append(n.kept, demand{node: i, target: isTarget})
		return true
	}
	if some, visited := n.some[i]; visited || !flatten.OnlyNames(t) {
		return some
	}
	named := fields.Needs(t)
	if t.From().Join != "" {
		named = slices.Concat(t.From().Members, []string{t.From().Gate})
	}
	var gates []int32
	whole, some := true, false
	for _, id := range named {
		dep, known := n.standsFor(id)
		switch {
		case !known:
		case n.nodes[dep].kind == gate || flatten.IsEntry(n.nodes[dep].task):
			gates = append(gates, dep)
		case n.nodes[dep].task.ID != id && n.isAffected(dep):
			some, n.kept = true, append(n.kept, n.demandFor(id))
		default:
			some = n.visit(dep, isTarget && t.From().Join != "") || some
			whole = whole && n.whole[dep]
		}
	}
	if some {
		n.keep(gates...)
	}
	if some && whole {
		n.keep(i)
	}
	n.whole[i], n.some[i] = some && whole, some
	return some
}
