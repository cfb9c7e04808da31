package fields

import (
	"errors"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// FillKnown returns a task of p with the values that it has before a run, and with the plan's env and parameters in its own env.
// given are the run's parameters, and variable looks up an inherited one. Other references stay.
func FillKnown(p *plan.Plan, t *plan.Task, given map[string]string, variable func(name string) (string, bool)) *plan.Task {
	shared := map[string]string{}
	for name := range maputil.Overlay(p.Params, t.Params) {
		if value, known := p.Param(t, name, given); known {
			shared[name] = refs.Escape(value)
		}
	}
	whole := *t
	whole.Env = maputil.Overlay(maputil.Overlay(p.Env, shared), t.Env)
	return FillExcept(&whole, func(ref refs.Ref) (value string, err error) {
		known := false
		switch ref.Root {
		case "matrix":
			value, known = t.From().Matrix[ref.Name]
		case "params":
			value, known = p.Param(t, ref.Name, given)
		case "env":
			value, known = variable(ref.Name)
		}
		if !known {
			err = errors.New("it has no value yet")
		}
		return value, err
	}, func(refs.Ref) bool { return false })
}
