package engine

import (
	"fmt"
	"iter"
	"slices"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/plan"
)

// A parameter reaches tasks as a variable, so one that the caller has set under its name must not be overridden in silence.

func eachParam(p *plan.Plan, tasks iter.Seq[*plan.Task], visit func(name string, param plan.Param, at plan.Place)) {
	for _, name := range maputil.SortedKeys(p.Params) {
		visit(name, p.Params[name], p.At("params", name).Key())
	}
	own := func(t *plan.Task) {
		if t.Params == nil {
			return
		}
		for _, name := range maputil.SortedKeys(t.Params) {
			visit(name, t.Params[name], t.At("params", name).Key())
		}
	}
	for t := range tasks {
		t.Walk(own)
	}
}

func everyTask(p *plan.Plan) iter.Seq[*plan.Task] {
	return func(yield func(*plan.Task) bool) {
		for i := range p.Tasks {
			if !yield(&p.Tasks[i]) {
				return
			}
		}
	}
}

// ParamsFor returns Params, with the variables of the parameters that take theirs: by "from_env", or from the run that started this one.
func (o *Options) ParamsFor(p *plan.Plan) map[string]string {
	env, taken := environ.OrInherited(o.Environ), map[string]string{}
	parent := nested.From(env)
	eachParam(p, everyTask(p), func(name string, param plan.Param, _ plan.Place) {
		if value := environ.Get(env, name); value != "" && (param.FromEnv || slices.Contains(parent.Values, name)) {
			taken[name] = value
		}
	})
	return maputil.Overlay(taken, o.Params)
}

// noteOverridden tells of each variable that a resume passes over, because the run has another value for its parameter.
func (s *session) noteOverridden(p *plan.Plan, params map[string]string) {
	noted := map[string]bool{}
	eachParam(p, everyTask(p), func(name string, param plan.Param, _ plan.Place) {
		used, known := params[name]
		if !known && param.Default != nil {
			used, known = *param.Default, true
		}
		_, given := s.Params[name]
		if value := environ.Get(s.Environ, name); known && !given && value != "" && value != used && !noted[name] {
			noted[name] = true
			s.notice(fmt.Sprintf("the variable %s is set, but the run keeps its own value of that parameter; %s with %s changes it",
				name, option.Reload, option.Params.With(name+"=VALUE")))
		}
	})
}

// IgnoredVariables reports the parameters of tasks whose variables the caller has set to something other than their defaults.
func (o *Options) IgnoredVariables(p *plan.Plan, tasks iter.Seq[*plan.Task], params map[string]string) (problems plan.Diagnostics) {
	env, reported := environ.OrInherited(o.Environ), map[string]bool{}
	eachParam(p, tasks, func(name string, param plan.Param, at plan.Place) {
		_, given := params[name]
		if value := environ.Get(env, name); !given && !reported[name] && value != "" && param.Default != nil && value != *param.Default {
			reported[name] = true
			problems.Add(plan.Error, "invalid_param", at, `the variable %s is set, and differs from this parameter's default; choose with %s, `+
				`unset the variable, or give the parameter "from_env: true"`, name, option.Params.With(name+"=VALUE"))
		}
	})
	return problems
}
