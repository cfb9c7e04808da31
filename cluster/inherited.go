package cluster

import (
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// refuseInherited refuses dotenv files and references to variables. The workflow fills values in, and it has no machine to read them on.
func refuseInherited(report *validate.Report) error {
	if !report.Inherits || report.Err() != nil {
		return nil
	}
	var problems plan.Diagnostics
	check := func(t *plan.Task, at func(...string) plan.Place) {
		if t.Dotenv != nil {
			problems.Add(plan.Error, "cluster_env", at("dotenv"), `a cluster reads no "dotenv"; set those variables on the workers, or use "params"`)
		}
		fields.EachRef(t, func(piece fields.Piece, ref refs.Ref) {
			if ref.Root == "env" {
				problems.Add(plan.Error, "cluster_env", at(piece.Name, piece.Key),
					`a cluster cannot fill in %s; read the worker's variable in the script, as "$%s", or use "params"`, ref, ref.Name)
			}
		})
	}
	p := report.Plan
	check(&plan.Task{Env: p.Env, Dotenv: p.Dotenv}, p.At)
	for name, tool := range p.Tools {
		check(&plan.Task{Run: tool.Run, Env: tool.Env, Dir: tool.Dir}, func(...string) plan.Place { return p.At("tools", name) })
	}
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *plan.Task) { check(t, t.At) })
	}
	return problems.Sorted().Err()
}
