package flow

import (
	"context"
	"reflect"
	"strings"

	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Graph is a set of tasks. Build it in one goroutine. Mistakes in that are reported by Run, Resume and Undo.
type Graph struct {
	name     string
	nodes    []*node
	byID     map[string]*node
	inputs   []*source
	problems plan.Diagnostics
}

// New returns an empty graph. Its name tells its runs from others in the state folder, so keep it the same from build to build.
func New(name string) *Graph {
	g := &Graph{name: name, byID: map[string]*node{}}
	if name == "" || strings.ContainsAny(name, "/\\\x00") {
		g.problems.Add(plan.Error, "invalid_plan", plan.Place{}, "the graph's name is %q; give it one that a file could have", name)
	}
	return g
}

// node is a task, less its types.
type node struct {
	id     string
	result *source
	// inputs are the arguments of act. A script has variables instead.
	act       func(ctx context.Context, in arguments) (reflect.Value, error)
	inputs    []*source
	script    string
	variables map[string]*source

	after, conditions []*source
	settings          *Settings
	hooks             map[string]hook
	// fallback takes its place, and it takes that of replaces.
	fallback, replaces *node
	// items is the slice that it fans out over.
	items *source
}

// hook is a check, a cleanup or an undo.
type hook func(ctx context.Context, value reflect.Value) error

// The keys of hooks.
const (
	checkHook   = "check"
	cleanupHook = "cleanup"
	undoHook    = "undo"
)

func (g *Graph) fail(id, format string, args ...any) { addProblem(&g.problems, id, format, args...) }

func addProblem(problems *plan.Diagnostics, id, format string, args ...any) {
	problems.Add(plan.Error, "invalid_task", plan.Place{}, "task %q "+format, append([]any{id}, args...)...).Task = id
}

func add[T any](g *Graph, id string) *Step[T] {
	n := &node{id: id}
	var err error
	n.result, err = newSource[T](g, outputOf(id), n)
	switch {
	case err != nil:
		g.fail(id, "has a result that no resume could read: %v", err)
	case g.byID[id] != nil:
		g.fail(id, "is added twice; give each task an id of its own")
	case strings.ContainsAny(id, "/[]{}"):
		g.fail(id, `has a slash, a bracket or a brace in its id, and those mark parts and references; use other characters`)
	}
	g.nodes, g.byID[id] = append(g.nodes, n), n
	return &Step[T]{n}
}

func outputOf(id string) refs.Ref { return refs.Ref{Root: "tasks", Name: id, Path: []string{"output"}} }

// sourcesOf returns what the handles that a task was given stand for.
func (g *Graph) sourcesOf(id string, handles ...Handle) (sources []*source) {
	for _, handle := range handles {
		switch {
		case handle == nil || handle.source() == nil:
			g.fail(id, "is given a nil handle; add the task that gives it first")
		case handle.source().graph != g:
			g.fail(id, "is given a handle of another graph")
		default:
			sources = append(sources, handle.source())
		}
	}
	return sources
}
