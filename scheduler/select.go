package scheduler

import (
	"slices"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
)

// selectTasks marks the tasks of the run, and gives each the stage of the first target that needs it as its wave.
func (c *Core) selectTasks(g *dag.Graph) error {
	stages, err := c.stages()
	if err != nil {
		return err
	}
	if stages == nil {
		for i := range c.nodes {
			c.nodes[i].state, c.nodes[i].target = waiting, true
		}
		return nil
	}
	for stage, roots := range stages {
		for _, i := range roots {
			c.nodes[i].target = true
		}
		c.pull(roots, int32(stage))
	}
	var included []int32
	for _, id := range c.cfg.Include {
		if i, ok := c.lookup(id); ok {
			included = append(included, i)
		}
	}
	c.pull(included, int32(len(stages)-1))
	// "after" can point at a task of a later stage, which must then come forward.
	for _, i := range slices.Backward(g.Order()) {
		if n := &c.nodes[i]; n.inRun() {
			for _, dep := range n.deps {
				c.nodes[dep].wave = min(c.nodes[dep].wave, n.wave)
			}
		}
	}
	return nil
}

// stages returns the targets, in groups that run one after another. Nil means every task at once.
func (c *Core) stages() ([][]int32, error) {
	names, together := c.cfg.Targets, c.cfg.Parallel
	if len(names) == 0 {
		names, together = c.plan.Targets, true
	}
	var roots []int32
	var problems plan.Diagnostics
	for _, name := range names {
		i, ok := c.lookup(name)
		if !ok {
			hint := spell.Suggest(name, maputil.SortedKeys(c.index)) + ` ("dagrun list" shows them)`
			if variable, _, assigns := strings.Cut(name, "="); assigns { // as make would take it; the value may be secret
				name, hint = variable+"=...", "; give a parameter as "+option.Params.With(variable+"=VALUE")
			}
			problems.Add(plan.Error, "unknown_target", plan.Place{}, "there is no task %q%s", name, hint)
		}
		roots = append(roots, i)
	}
	switch {
	case problems != nil:
		return nil, problems
	case !together:
		return slices.Collect(slices.Chunk(roots, 1)), nil
	case roots != nil:
		return [][]int32{roots}, nil
	case !slices.ContainsFunc(c.nodes, func(n node) bool { return !n.plain && n.task.From().Idle }):
		return nil, nil
	}
	for i := range c.nodes {
		if c.nodes[i].task.From().Owner == "" {
			roots = append(roots, int32(i))
		}
	}
	return [][]int32{roots}, nil
}

// pull brings nodes, and all that they need, into the run.
func (c *Core) pull(roots []int32, stage int32) {
	for stack := slices.Clone(roots); len(stack) > 0; {
		n := &c.nodes[stack[len(stack)-1]]
		stack = stack[:len(stack)-1]
		if n.inRun() {
			continue
		}
		n.move(waiting)
		n.wave = stage
		if len(n.task.After) == 0 {
			stack = append(stack, n.deps...)
			continue
		}
		for _, id := range fields.Needs(n.task) {
			stack = append(stack, c.at(id))
		}
	}
}

// rankTasks orders the tasks by the longest path that remains, and under ScheduleLevels makes each level a wave.
func (c *Core) rankTasks(g *dag.Graph) {
	work, guessed := 0.0, false
	remaining := g.Remaining(func(i int32) float64 {
		n := &c.nodes[i]
		if !n.inRun() || n.restored {
			return 0
		}
		weight, known := c.weight(n.task)
		work, guessed = work+weight, guessed || !known
		return weight
	})
	levels := int32(0)
	for _, i := range g.Order() {
		n := &c.nodes[i]
		if !n.inRun() {
			continue
		}
		n.rank, n.level = float32(remaining[i]), g.Level(i)
		if c.cfg.Schedule == ScheduleLevels {
			n.level = c.levelInRun(n)
		}
		levels, c.estimate = max(levels, n.level+1), max(c.estimate, remaining[i])
	}
	c.estimate = max(c.estimate, work/float64(c.cfg.Concurrency))
	if guessed {
		c.estimate = 0
	}
	if c.cfg.Schedule == ScheduleLevels {
		for i := range c.nodes {
			c.nodes[i].wave = c.nodes[i].wave*levels + c.nodes[i].level
		}
	}
}

// levelInRun leaves out the tasks that are not in the run, and keeps a stand-in beside the task that it stands in for.
func (c *Core) levelInRun(n *node) (level int32) {
	for _, i := range n.deps {
		dep := &c.nodes[i]
		switch {
		case !dep.inRun():
		case dep.task.From().Owner == n.task.ID:
			level = max(level, dep.level)
		default:
			level = max(level, dep.level+1)
		}
	}
	return level
}

// weight is in seconds if it is known.
func (c *Core) weight(t *plan.Task) (weight float64, known bool) {
	if took, ok := c.cfg.Durations[t.ID]; ok {
		return took.Seconds(), true
	}
	return t.Weight(), t.Estimate > 0 || !t.HasAction()
}
