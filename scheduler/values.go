package scheduler

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/refs"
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
		return plan.Diagnostics{{Severity: plan.Error, Code: "invalid_reference", Message: "env: " + err.Error()}}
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

func (c *Core) values(t *plan.Task) refs.Values {
	return func(ref refs.Ref) (string, error) {
		switch ref.Root {
		case "params":
			return c.param(t, ref.Name)
		case "matrix":
			if value, ok := t.From().Matrix[ref.Name]; ok {
				return value, nil
			}
		case "tasks":
			if i, ok := c.lookup(ref.Name); ok && ref.IsOutput() {
				return c.output(i)
			} else if ok {
				return string(c.nodes[i].status), nil
			}
		}
		return "", errors.New("it has no value here")
	}
}

func (c *Core) output(i int32) (string, error) {
	n := &c.nodes[i]
	if n.status != plan.Completed && n.status != plan.Replaced {
		return "", fmt.Errorf("task %q gave no output: its status is %s", n.task.ID, n.status)
	}
	switch n.info().withheld {
	case WithheldSecret:
		if id, isUndo := strings.CutPrefix(n.task.ID, sourcePrefix); isUndo {
			return "", fmt.Errorf("the output of task %q held a secret, and was not stored; take this step back by hand, then pass over it with %s", id, option.Skip)
		}
		return "", fmt.Errorf("the output of task %q held a secret, and was not stored; resume with %s", n.task.ID, option.Rerun.With(n.task.ID))
	case WithheldSize:
		return "", fmt.Errorf("the output of task %q was too large to keep (the limit is %d MiB); pass it in a file", n.task.ID, plan.MaxOutputBytes>>20)
	case WithheldNone:
		return "", fmt.Errorf("task %q gives no output", n.task.ID)
	}
	return n.output, nil
}

// joinOutput is the output of a task that stands for others: a JSON object for a matrix, and else its last member's.
func (c *Core) joinOutput(i int32) (string, Withheld) {
	origin := c.nodes[i].task.From()
	members := origin.Members
	if origin.Join != plan.JoinMatrix {
		members = members[max(len(members)-1, 0):]
	}
	byKey := map[string]string{}
	for _, id := range members {
		member := &c.nodes[c.at(id)]
		withheld := member.info().withheld
		if withheld == WithheldSecret || withheld == WithheldSize {
			return "", withheld
		}
		output, err := c.output(c.at(id))
		if err == nil && origin.Join != plan.JoinMatrix {
			return output, ""
		} else if err == nil {
			byKey[member.task.From().Key] = output
		}
	}
	if origin.Join != plan.JoinMatrix || len(byKey) == 0 && len(members) > 0 {
		return "", WithheldNone
	}
	object, err := json.Marshal(byKey, json.Deterministic(true))
	if err != nil {
		return "", WithheldNone
	}
	if len(object) > plan.MaxOutputBytes {
		return "", WithheldSize
	}
	return string(object), ""
}

// fill returns a task as it is to run. Most tasks of a large plan need no copy.
func (c *Core) fill(i int32) (*plan.Task, error) {
	n := &c.nodes[i]
	t := n.task
	if !n.hasRefs && c.env == nil && t.Params == nil && t.From().Home == "" && c.cfg.Args == nil {
		return t, nil
	}
	filled, err := fields.Fill(t, c.values(t))
	if err != nil {
		return t, err
	}
	filled.Env = maputil.Overlay(maputil.Overlay(c.env, c.paramValues(t, t.Params)), filled.Env)
	if c.takesArgs(i) {
		filled = filled.With(func(o *plan.Origin) { o.Args = c.cfg.Args })
	}
	return filled, nil
}

func (c *Core) secretFields(i int32) (values []string) {
	n := &c.nodes[i]
	if !n.hasRefs {
		return nil
	}
	fields.EachRef(n.task, func(_ fields.Piece, ref refs.Ref) {
		source := c.find(ref.Name)
		for source != nil && !source.Secret && len(source.From().Members) > 0 {
			source = c.find(source.From().Members[len(source.From().Members)-1])
		}
		if source != nil && source.Secret && ref.IsOutput() {
			if value, err := refs.Fill(ref.String(), c.values(n.task)); err == nil {
				values = append(values, value)
			}
		}
	})
	return values
}

func (c *Core) takesArgs(i int32) bool {
	t := c.nodes[i].task
	return c.cfg.Args != nil && !t.From().Model && (t.Run.Script != "" || len(c.cfg.Targets) > 0) &&
		c.nearest(i, func(n *node) bool { return n.target }) != none
}

// upstream returns the dependencies that generate files, looking through those that only stand for others.
func (c *Core) upstream(i int32) (tasks []*plan.Task) {
	for _, dep := range c.through(i, func(t *plan.Task) bool { return !t.HasAction() }) {
		if n := &c.nodes[dep]; len(n.task.Generates) > 0 {
			if filled, err := c.fill(dep); err == nil {
				tasks = append(tasks, filled)
			}
		}
	}
	return tasks
}

// inputsOf returns the dependencies whose results a model is shown.
func (c *Core) inputsOf(i int32) []int32 {
	isGroup := func(t *plan.Task) bool { return t.Group }
	return slices.DeleteFunc(c.through(i, isGroup), func(dep int32) bool { return isGroup(c.nodes[dep].task) })
}

// through returns a task's dependencies in the run, and theirs where transparent says so.
func (c *Core) through(i int32, transparent func(*plan.Task) bool) []int32 {
	found := slices.Clone(c.nodes[i].deps)
	var seen map[int32]bool
	for head := 0; head < len(found); head++ {
		dep := &c.nodes[found[head]]
		if !transparent(dep.task) {
			continue
		}
		if seen == nil {
			seen = map[int32]bool{}
			for _, known := range found {
				seen[known] = true
			}
		}
		for _, next := range dep.deps {
			if !seen[next] {
				seen[next] = true
				found = append(found, next)
			}
		}
	}
	return slices.DeleteFunc(found, func(dep int32) bool { return !c.inRun(dep) })
}
