package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

func (c *Core) values(t *plan.Task) refs.Values {
	return func(ref refs.Ref) (string, error) {
		switch ref.Root {
		case "params":
			return c.param(t, ref.Name)
		case "env":
			if c.cfg.Variable != nil {
				return c.variable(t, ref.Name)
			}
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

func (c *Core) variable(t *plan.Task, name string) (string, error) {
	files := make([]string, len(t.Dotenv))
	for i, file := range t.Dotenv {
		bare := *t
		bare.Dotenv = nil // the name of a file cannot come from that file
		var err error
		if files[i], err = refs.Fill(file, c.values(&bare)); err != nil {
			return "", err
		}
	}
	return c.cfg.Variable(files, name)
}

func (c *Core) output(i int32) (string, error) {
	n := &c.nodes[i]
	if n.status != plan.Completed && n.status != plan.Replaced {
		return "", fmt.Errorf("task %q gave no output: its status is %s", n.task.ID, n.status)
	}
	switch n.info().withheld {
	case WithheldSecret:
		return "", fmt.Errorf("the output of task %q held a secret, and was not stored; resume with %s", n.task.ID, option.Rerun.With(n.task.ID))
	case WithheldSize:
		return "", fmt.Errorf("the output of task %q was too large to keep (the limit is %d MiB); pass it in a file", n.task.ID, plan.MaxOutputBytes>>20)
	case WithheldNone:
		if n.task.From().List != nil {
			return "", fmt.Errorf("task %q gives no list, since one of its items was skipped; resume with %s for that item", n.task.ID, option.Rerun)
		}
		return "", fmt.Errorf("task %q gives no output", n.task.ID)
	}
	return n.output, nil
}

// joinOutput is the output of a task that stands for others: a JSON object for a matrix, and else its last member's.
func (c *Core) joinOutput(i int32) (string, Withheld) {
	origin := c.nodes[i].task.From()
	if origin.Join == plan.JoinMatrix && origin.List != nil {
		return c.gather(origin)
	}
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
	if c.env == nil && c.cfg.Args == nil && (n.plain || !n.hasRefs && t.Params == nil && t.From().Home == "") {
		return t, nil
	}
	filled, err := fields.Fill(t, c.values(t))
	if err != nil {
		return t, err
	}
	return c.withShared(i, filled, c.sharedEnv(t)), nil
}

// fillExcept is fill for a task that is stored or compared, and not run as it is: see fields.FillExcept.
func (c *Core) fillExcept(i int32, skip func(refs.Ref) bool) *plan.Task {
	t := c.nodes[i].task
	return c.withShared(i, fields.FillExcept(t, c.values(t), skip), fields.RewriteMap(c.sharedEnv(t), refs.Escape))
}

func (c *Core) sharedEnv(t *plan.Task) map[string]string {
	return maputil.Overlay(c.env, c.paramValues(t, t.Params))
}

// withShared adds to a filled task what it gets from the plan and the command line.
func (c *Core) withShared(i int32, filled *plan.Task, env map[string]string) *plan.Task {
	filled.Env = maputil.Overlay(env, filled.Env)
	if c.takesArgs(i) {
		filled = filled.With(func(o *plan.Origin) { o.Args = c.cfg.Args })
	}
	return filled
}

// secretSource returns the "secret" task whose output a reference reads, looking through parents and stand-ins, or none.
func (c *Core) secretSource(ref refs.Ref) int32 {
	i, known := c.lookup(ref.Name)
	if !known || !ref.IsOutput() {
		return none
	}
	secret := false
	for {
		origin := c.nodes[i].task.From()
		secret = secret || c.nodes[i].task.Secret
		if len(origin.Members) == 0 || origin.Join == plan.JoinMatrix && secret {
			break
		}
		i = c.at(origin.Members[len(origin.Members)-1])
	}
	if !secret {
		return none
	}
	return i
}

// isSecret reports whether the output that a reference reads must not be stored.
func (c *Core) isSecret(ref refs.Ref) bool {
	i, known := c.lookup(ref.Name)
	return c.secretSource(ref) != none || known && ref.IsOutput() && c.cfg.HoldsSecret != nil && c.cfg.HoldsSecret(c.nodes[i].output)
}

func (c *Core) secretFields(i int32) (values []string) {
	n := &c.nodes[i]
	if !n.hasRefs {
		return nil
	}
	fields.EachRef(n.task, func(_ fields.Piece, ref refs.Ref) {
		if c.secretSource(ref) != none {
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

// inputsOf returns the dependencies whose results a model is shown.
func (c *Core) inputsOf(i int32) []int32 {
	isGroup := func(t *plan.Task) bool { return t.Group }
	return slices.DeleteFunc(c.through(i, isGroup, func(int32, int32) bool { return false }), func(dep int32) bool { return isGroup(c.nodes[dep].task) })
}

// through returns a task's dependencies in the run, and theirs where transparent says so. It follows no edge that is cut.
func (c *Core) through(i int32, transparent func(*plan.Task) bool, cut func(from, dep int32) bool) []int32 {
	found := slices.DeleteFunc(slices.Clone(c.nodes[i].deps), func(dep int32) bool { return cut(i, dep) })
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
			if !seen[next] && !cut(found[head], next) {
				seen[next] = true
				found = append(found, next)
			}
		}
	}
	return slices.DeleteFunc(found, func(dep int32) bool { return !c.inRun(dep) })
}
