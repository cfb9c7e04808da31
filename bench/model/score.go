package main

import (
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// graph is a plan with each task reduced to its tool's name. Repeated names are kept.
type graph struct{ nodes, edges []string }

func graphOf(tasks []plan.Task) graph {
	var g graph
	tools := map[string]string{}
	for _, t := range tasks {
		tools[t.ID] = t.Tool
		g.nodes = append(g.nodes, t.Tool)
	}
	for _, t := range tasks {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(fields.Needs(&t)))) {
			g.edges = append(g.edges, tools[id]+" -> "+t.Tool)
		}
	}
	return g
}

// f1 is 1 when nothing is wanted and nothing is given.
func f1(got, want []string) float64 {
	if len(got)+len(want) == 0 {
		return 1
	}
	missing := map[string]int{}
	for _, item := range want {
		missing[item]++
	}
	matched := 0
	for _, item := range got {
		if missing[item] > 0 {
			missing[item]--
			matched++
		}
	}
	return 2 * float64(matched) / float64(len(got)+len(want))
}

// planResult is how one method did on one goal.
type planResult struct {
	Goal   string `json:"goal"`
	Method string `json:"method"`
	Text   string `json:"text"`
	// Problem is why there is no valid plan.
	Problem string `json:"problem,omitzero"`
	// Invented says that some reply, even one that was then corrected, named a tool that was not offered.
	Invented bool        `json:"invented"`
	NodeF1   float64     `json:"node_f1"`
	EdgeF1   float64     `json:"edge_f1"`
	Calls    int         `json:"calls"`
	Tokens   int         `json:"tokens"`
	Seconds  float64     `json:"seconds"`
	Tasks    []plan.Task `json:"tasks,omitempty"`
}

// score leaves both figures at 0 for a goal with no valid plan.
func (r *planResult) score(want graph) {
	if r.Problem == "" {
		got := graphOf(r.Tasks)
		r.NodeF1, r.EdgeF1 = f1(got.nodes, want.nodes), f1(got.edges, want.edges)
	}
}
