package engine

import (
	"maps"
	"slices"

	"example.com/dagrun/internal/dotenv"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// loadDotenv adds the variables of a flat plan's files to the session's environment. params are those that are known so far.
func (s *session) loadDotenv(p *plan.Plan, params map[string]string) (problems plan.Diagnostics) {
	s.dotenv, problems = dotenv.Open(p, params, s.dir, s.caller, &s.masker)
	s.Environ = s.dotenv.Environ()
	return problems
}

// loadForNewRun is loadDotenv before the parameters are settled, since "from_env" may take one from a file.
func (s *session) loadForNewRun(p *plan.Plan) plan.Diagnostics {
	before := s.ParamsFor(p)
	problems := s.loadDotenv(p, before)
	after := s.ParamsFor(p)
	if maps.Equal(before, after) {
		return problems
	}
	for _, file := range p.Dotenv {
		for _, ref := range refs.In(file) {
			chosen, _ := p.Param(&plan.Task{}, ref.Name, before)
			if value, taken := after[ref.Name]; ref.Root == "params" && taken && value != chosen {
				problems.Add(plan.Error, "dotenv", p.At("dotenv"),
					"the parameter %s chooses a dotenv file, so no such file can set it; remove it from there", ref.Name)
			}
		}
	}
	if problems != nil {
		return problems
	}
	return s.loadDotenv(p, after) // the files of tasks may be others now
}

// toolsOf returns a plan's tools, with the parameters and the inherited variables put in.
func (s *session) toolsOf(p *plan.Plan, params map[string]string) map[string]plan.Tool {
	tools := fields.ToolsWithParams(p.Tools, params)
	if s.dotenv != nil {
		for name, tool := range tools {
			tools[name] = fields.ToolWithVariables(tool, func(name string) (string, bool) { return environ.Lookup(s.Environ, name) })
		}
	}
	return tools
}

// envInputs adds the variables of the plan's files to those that it lists.
func (s *session) envInputs(p *plan.Plan) []string {
	return slices.Concat(p.EnvInputs, s.dotenv.Names())
}

// variable is scheduler.Config.Variable.
func (s *session) variable(files []string, name string) (string, error) {
	if s.dotenv == nil { // the plan had no such reference, and a repair has added one
		loader, _ := dotenv.Open(&plan.Plan{}, nil, s.dir, s.caller, &s.masker)
		return loader.Lookup(files, name)
	}
	return s.dotenv.Lookup(files, name)
}
