// Package validate finds every problem in a plan, as data with positions. It runs nothing.
package validate

import (
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/argschema"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

// Options say which tools exist beside those that the plan declares.
type Options struct {
	// Tools are the built-in, MCP and Go tools. A built-in or MCP tool that the plan
	// turns on but that is not listed here is accepted with any arguments.
	Tools map[string]plan.Tool
	// AnyTool accepts every name, for a caller that runs tools itself.
	AnyTool bool
}

// Report is the result of validating a plan.
type Report struct {
	// Plan is the flat plan. Graph's nodes are indexes into its tasks.
	Plan  *plan.Plan
	Graph *dag.Graph
	Index dag.Index
	// Unusual lists the nodes whose tasks are not plain: they have references, nested tasks, parameters or conditions.
	Unusual []int32
	// Inherits says that the plan has a dotenv file, or a reference to a variable.
	Inherits    bool
	Diagnostics plan.Diagnostics
}

// Err returns the diagnostics if any is an error, and otherwise nil.
func (r *Report) Err() error { return r.Diagnostics.Err() }

// Levels returns the ids of the tasks, by topological level.
func (r *Report) Levels() [][]string {
	levels := [][]string{}
	for _, nodes := range r.Graph.Levels() {
		levels = append(levels, r.IDs(nodes))
	}
	return levels
}

// IDs returns the id of each node.
func (r *Report) IDs(nodes []int32) []string { return idsOf(r.Plan.Tasks, nodes) }

func idsOf(tasks []plan.Task, nodes []int32) []string {
	ids := make([]string, len(nodes))
	for i, node := range nodes {
		ids[i] = tasks[node].ID
	}
	return ids
}

// Plan flattens p and checks all of it.
func Plan(p *plan.Plan, opts Options) *Report {
	flat, problems := flatten.Plan(p)
	if flat == nil {
		return &Report{Plan: &plan.Plan{Flat: true}, Graph: dag.Of(nil), Diagnostics: problems.Sorted()}
	}
	links, tasks := newChecker(flat, opts), newChecker(flat, opts)
	links.written, tasks.written = !p.Flat, !p.Flat
	r := &Report{Plan: flat}
	// Links and fields take about as long as each other in a large plan.
	var group sync.WaitGroup
	group.Go(func() {
		tasks.header()
		for i := range flat.Tasks {
			tasks.task(&flat.Tasks[i])
			if !fields.IsPlain(&flat.Tasks[i]) {
				r.Unusual = append(r.Unusual, int32(i))
			}
		}
	})
	r.Index, r.Graph = links.links(flat.Tasks, func(string) *plan.Task { return nil })
	group.Wait()
	r.Inherits = links.inherits || tasks.inherits
	links.targets(r.Index)
	if tasks.generates {
		links.sharedOutputs(r)
	}
	// A misspelt action is one mistake, though its task also does nothing.
	tasks.problems = slices.DeleteFunc(tasks.problems, func(d plan.Diagnostic) bool {
		return strings.HasSuffix(d.Message, doesNothing) && slices.ContainsFunc(problems, func(other plan.Diagnostic) bool { return other.Task == d.Task })
	})
	r.Diagnostics = slices.Concat(problems, tasks.problems, links.problems).Sorted()
	return r
}

// Additions checks flat tasks that are to join the flat plan p, whose own tasks find looks up.
// A cycle that passes through one of those is the caller's to find.
func Additions(p *plan.Plan, tasks []plan.Task, find func(id string) *plan.Task, opts Options) plan.Diagnostics {
	c := newChecker(p, opts)
	c.additions(tasks, find)
	return c.problems
}

type checker struct {
	plan     *plan.Plan
	opts     Options
	problems plan.Diagnostics

	// latent holds the tasks that only a fallback or a matrix would add.
	latent      map[string]*plan.Task
	schemas     map[string]*argschema.Schema
	parser      *syntax.Parser
	suggestions int
	generates   bool
	inherits    bool
	// written says that the plan is as someone wrote it. One that a run recorded must still open, whatever its habits.
	written bool
}

func newChecker(p *plan.Plan, opts Options) *checker {
	return &checker{plan: p, opts: opts, latent: map[string]*plan.Task{}, schemas: map[string]*argschema.Schema{}, parser: syntax.NewParser()}
}

func (c *checker) additions(tasks []plan.Task, find func(id string) *plan.Task) {
	for i := range tasks {
		c.task(&tasks[i])
	}
	c.links(tasks, find)
}

func (c *checker) fail(code string, at plan.Place, format string, args ...any) *plan.Diagnostic {
	return c.problems.Add(plan.Error, code, at, format, args...)
}

func (c *checker) warn(code string, at plan.Place, format string, args ...any) *plan.Diagnostic {
	return c.problems.Add(plan.Warning, code, at, format, args...)
}

// suggest returns a "did you mean" hint. Its total work is capped, because each search reads every candidate.
func suggest[M ~map[string]V, V any](c *checker, word string, candidates M) string {
	if c.suggestions += len(candidates); c.suggestions > plan.MaxTasks {
		return ""
	}
	return spell.Suggest(word, maputil.SortedKeys(candidates))
}
