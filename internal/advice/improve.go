package advice

import (
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/traverse"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

const (
	broadComplexity = 8
	broadLines      = 30
	// edgesExamined bounds the searches for needless edges, each of which reads the whole graph.
	edgesExamined = 50
)

var riskyWords = []string{"deploy", "migrate", "migration", "publish", "promote", "rollout", "apply", "push", "delete", "drop", "destroy"}

// improvements suggests changes to the tasks that took has a time for.
func improvements(report *validate.Report, took map[string]time.Duration) plan.Diagnostics {
	advice := plan.Diagnostics{}
	tasks := report.Plan.Tasks
	for i := range tasks {
		t := &tasks[i]
		if _, runs := took[t.ID]; !runs {
			continue
		}
		if t.Complexity >= broadComplexity || strings.Count(t.Run.Script, "\n") >= broadLines {
			advice.Add(plan.Warning, "too_broad", t.At("id"), `task %q is broad, so a failure repeats much and nothing in it runs in parallel; split it ("dagrun decompose" can)`, t.ID)
		}
		if isRisky(t) && !isChecked(report, t) {
			advice.Add(plan.Warning, "unchecked", t.At("id"), `task %q looks as if it changes something live, and has no "check"; add one that proves it worked`, t.ID)
		}
	}
	path, _ := report.Graph.CriticalPath(func(i int32) float64 { return took[tasks[i].ID].Seconds() })
	for step := 1; step < min(len(path), edgesExamined); step++ {
		before, t := &tasks[path[step-1]], &tasks[path[step]]
		if slices.Contains(t.Dependencies, before.ID) && passesNothing(before, t) {
			advice.Add(plan.Warning, "needless_edge", t.At("dependencies", before.ID),
				"task %q waits for %q on the critical path, but reads neither its output nor what it generates; if the order does not matter, drop the dependency", t.ID, before.ID)
		}
		for _, implied := range impliedDeps(report.Graph, path[step]) {
			if id := tasks[implied].ID; slices.Contains(t.Dependencies, id) && len(tasks[implied].Generates) == 0 && !t.IsStep() && !t.Always {
				advice.Add(plan.Warning, "needless_edge", t.At("dependencies", id), "task %q already waits for %q through another dependency; the entry can go", t.ID, id)
			}
		}
	}
	return advice.Sorted()
}

func isRisky(t *plan.Task) bool {
	words := strings.FieldsFunc(strings.ToLower(t.ID+" "+t.Tool+" "+t.Action()), func(r rune) bool { return !unicode.IsLetter(r) })
	return t.Once || t.Confirm != "" || t.Undo != "" || slices.ContainsFunc(words, func(word string) bool { return slices.Contains(riskyWords, word) })
}

func isChecked(report *validate.Report, t *plan.Task) bool {
	for t.Check == nil && t.From().Owner != "" {
		t = &report.Plan.Tasks[report.Index[t.From().Owner]]
	}
	return t.Check != nil
}

// passesNothing reports whether both tasks declare their files, and nothing goes from one to the other.
func passesNothing(before, t *plan.Task) bool {
	if len(before.Generates) == 0 || len(t.Sources) == 0 {
		return false
	}
	reads := false
	fields.EachRef(t, func(_ fields.Piece, ref refs.Ref) { reads = reads || ref.Name == before.ID })
	for _, made := range before.Generates {
		for _, source := range t.Sources {
			made, source := filepath.Join(before.From().Home, before.Dir, made), filepath.Join(t.From().Home, t.Dir, source)
			folder, _ := doublestar.SplitPattern(made)
			reads = reads || strings.Contains(made+source, "${{") || doublestar.MatchUnvalidated(source, made) || doublestar.MatchUnvalidated(made, source) ||
				strings.HasPrefix(made, source+"/") || folder != "." && strings.HasPrefix(source, folder+"/")
		}
		reads = reads || strings.Contains(t.Action(), made)
	}
	return !reads
}

// impliedDeps returns the dependencies of a node that its other dependencies already wait for.
func impliedDeps(g *dag.Graph, i int32) []int32 {
	lowest, needed := g.Level(i), map[int64]bool{}
	for _, dep := range g.Deps(i) {
		lowest = min(lowest, g.Level(dep))
	}
	walk := traverse.BreadthFirst{Traverse: func(e graph.Edge) bool {
		needed[e.To().ID()] = needed[e.To().ID()] || e.From().ID() != int64(i)
		return g.Level(int32(e.To().ID())) >= lowest // no direct dependency lies below that
	}}
	walk.Walk(reversed{g}, simple.Node(i), nil)
	return slices.DeleteFunc(slices.Clone(g.Deps(i)), func(dep int32) bool { return !needed[int64(dep)] })
}

// reversed leads from a node to its dependencies.
type reversed struct{ *dag.Graph }

func (r reversed) From(id int64) graph.Nodes      { return r.To(id) }
func (r reversed) Edge(from, to int64) graph.Edge { return r.Graph.Edge(to, from).ReversedEdge() }
