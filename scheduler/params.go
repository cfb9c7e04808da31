package scheduler

import (
	"fmt"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

// bindParams checks the given parameters, and demands those that the tasks to be run need.
func (c *Core) bindParams() error {
	var problems plan.Diagnostics
	declared, judged := map[string]bool{}, map[string]bool{}
	demand := func(t *plan.Task, params map[string]plan.Param, at func(...string) plan.Place) {
		for _, name := range maputil.SortedKeys(params) {
			value, err := c.param(t, name)
			if err == nil {
				err = params[name].Allows(name, value)
			}
			if err != nil && !judged[name] {
				judged[name] = true
				problems.Add(plan.Error, "invalid_param", at("params", name).Key(), "%v", err)
			}
		}
	}
	demand(&plan.Task{}, c.plan.Params, c.plan.At)
	for i := range c.nodes {
		if c.nodes[i].plain {
			continue
		}
		c.nodes[i].task.Walk(func(t *plan.Task) {
			if t.Params == nil {
				return
			}
			for name := range t.Params {
				declared[name] = true
			}
			if c.nodes[i].inRun() && !c.nodes[i].restored {
				demand(t, t.Params, t.At)
			}
		})
	}
	for name := range c.plan.Params {
		declared[name] = true
	}
	for _, name := range maputil.SortedKeys(c.cfg.Params) {
		if !declared[name] {
			problems.Add(plan.Error, "invalid_param", plan.Place{}, `the plan has no parameter %q%s; declare it under "params"`, name, spell.Suggest(name, maputil.SortedKeys(declared)))
		}
	}
	if problems != nil {
		return problems
	}
	shared, err := fields.Fill(&plan.Task{Env: c.plan.Env}, c.values(&plan.Task{}))
	if err != nil {
		problems.Add(plan.Error, "invalid_reference", c.plan.At("env").Key(), "env: %v", err)
		return problems
	}
	if len(shared.Env)+len(c.plan.Params) > 0 {
		c.env = maputil.Overlay(shared.Env, c.Params())
	}
	return nil
}

// Params returns the value of each of the plan's own parameters.
func (c *Core) Params() map[string]string { return c.paramValues(&plan.Task{}, c.plan.Params) }

func (c *Core) paramValues(t *plan.Task, params map[string]plan.Param) map[string]string {
	values := make(map[string]string, len(params))
	for name := range params {
		values[name], _ = c.param(t, name) // demanded before the run
	}
	return values
}

// Env returns the plan's env and parameters, filled in. It must not be changed.
func (c *Core) Env() map[string]string { return c.env }

func (c *Core) param(t *plan.Task, name string) (string, error) {
	if value, known := c.plan.Param(t, name, c.cfg.Params); known {
		return value, nil
	}
	return "", fmt.Errorf("the parameter %s is required; give it with %s", name, option.Params.With(name+"=VALUE"))
}
