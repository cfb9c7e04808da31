package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// demand is a node that the run needs. part is as in flatten.Match, and target says that it was asked for.
type demand struct {
	node   int32
	target bool
	part   string
}

func demandsOf(target flatten.Match) []demand {
	demands := []demand{{node: target.Node, target: true, part: target.Part}}
	for _, gate := range target.Gates {
		demands = append(demands, demand{node: gate})
	}
	return demands
}

// selectTasks marks the tasks of the run, and gives each the stage of the first target that needs it as its wave.
func (c *Core) selectTasks(report *validate.Report) error {
	stages, err := c.stages()
	if err != nil {
		return err
	}
	matrices := slices.DeleteFunc(slices.Clone(report.Unusual), func(i int32) bool { return c.nodes[i].task.Matrix == nil })
	if len(matrices) > 0 {
		c.parts = map[int32][]part{}
	}
	if stages == nil {
		for i := range c.nodes {
			c.nodes[i].state, c.nodes[i].target = waiting, true
		}
	} else {
		c.pullStages(stages, report)
	}
	for _, i := range matrices {
		c.rewire(i) // see awaited
	}
	return nil
}

func (c *Core) pullStages(stages [][]flatten.Match, report *validate.Report) {
	for stage, targets := range stages {
		var roots []demand
		if c.cfg.Affected != nil {
			roots = c.narrow(targets)
		} else {
			for _, target := range targets {
				roots = append(roots, demandsOf(target)...)
			}
		}
		c.pull(roots, int32(stage))
	}
	var included []demand
	for _, id := range c.cfg.Include {
		// A matrix that was in the run for the sake of one combination does not bring the others.
		isPart := func(target string) bool { return strings.HasPrefix(target, id+"[") }
		if i, ok := c.lookup(id); ok && !c.inRun(i) && (c.nodes[i].task.From().Reads != nil || !slices.ContainsFunc(c.cfg.Targets, isPart)) {
			included = append(included, demand{node: i})
		}
	}
	c.pull(included, int32(len(stages)-1))
	c.pullGates(report.Unusual, int32(len(stages)-1))
	for i := range int32(len(c.nodes)) {
		if c.inRun(i) && c.partsBefore(c.nodes[i].task) != nil {
			c.rewire(i)
		}
	}
	// "after" can point at a task of a later stage, which must then come forward.
	for _, i := range slices.Backward(report.Graph.Order()) {
		if n := &c.nodes[i]; n.inRun() {
			for _, dep := range n.deps {
				c.nodes[dep].wave = min(c.nodes[dep].wave, n.wave)
			}
		}
	}
}

// stages returns the targets, in groups that run one after another. Nil means every task at once.
func (c *Core) stages() (stages [][]flatten.Match, _ error) {
	names, together := c.cfg.Targets, c.cfg.Parallel
	if len(names) == 0 {
		names, together = c.plan.Targets, true
	}
	var problems plan.Diagnostics
	for _, name := range names {
		matches := flatten.Select(name, c.plan.Tasks, c.index)
		if matches == nil {
			problems.Add(plan.Error, "unknown_target", plan.Place{}, "%s", c.describeUnknown(name))
		}
		stages = append(stages, matches)
	}
	switch {
	case problems != nil:
		return nil, problems
	case !together:
		return stages, nil
	case stages != nil:
		return [][]flatten.Match{slices.Concat(stages...)}, nil
	case c.cfg.Affected == nil && !slices.ContainsFunc(c.nodes, func(n node) bool { return !n.plain && n.task.From().Idle }):
		return nil, nil
	}
	var roots []flatten.Match
	for i := range c.nodes {
		if c.nodes[i].task.From().Owner == "" {
			roots = append(roots, flatten.Match{Node: int32(i)})
		}
	}
	return [][]flatten.Match{roots}, nil
}

func (c *Core) describeUnknown(target string) string {
	const list = ` ("dagrun list" shows them)`
	variable, _, assigns := strings.Cut(target, "=")
	switch matrix := fields.MatrixOf(target, c.find); {
	case assigns: // as make would take it; the value may be secret
		return fmt.Sprintf("there is no task %q; give a parameter as %s", variable+"=...", option.Params.With(variable+"=VALUE"))
	case flatten.IsPattern(target):
		return fmt.Sprintf(`no task matches %q, in which "*" does not cross a "/" and "**/" does%s`, target, list)
	case matrix != nil && matrix.Matrix != nil:
		return fmt.Sprintf("%q fans out during the run, so %q is not known yet; name a whole combination", matrix.ID, target)
	}
	return fmt.Sprintf("there is no task %q%s%s", target, spell.Suggest(target, maputil.SortedKeys(c.index)), list)
}

// pull brings nodes, and all that they need, into the run.
func (c *Core) pull(roots []demand, stage int32) {
	for stack := slices.Clone(roots); len(stack) > 0; {
		d := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		n := &c.nodes[d.node]
		n.target = n.target || d.target
		if n.task.Matrix != nil {
			known := c.parts[d.node]
			if slices.ContainsFunc(known, func(p part) bool { return p.name == d.part && (p.target || !d.target) }) {
				continue
			}
			c.parts[d.node] = append(known, part{d.part, stage, d.target})
		} else if n.inRun() {
			continue
		}
		if !n.inRun() {
			n.move(waiting)
			n.wave = stage
		}
		stack = c.appendNeeds(stack, d)
	}
}

func (c *Core) appendNeeds(stack []demand, d demand) []demand {
	n := &c.nodes[d.node]
	var needs []string
	switch {
	case !n.plain && flatten.IsEntry(n.task): // each includer brings its own gate
	case d.part != "":
		needs = flatten.CombinationNeeds(n.task, d.part)
	case len(n.task.After)+len(c.cfg.Args) > 0 || c.parts != nil:
		needs = fields.Needs(n.task)
	default:
		for _, dep := range n.deps {
			stack = append(stack, demand{node: dep})
		}
	}
	for _, id := range needs {
		need := c.demandFor(id)
		need.target = d.target && n.task.From().Same != "" && c.isMember(d.node, need.node)
		stack = append(stack, need)
	}
	return stack
}

// demandFor takes an id that a valid plan names.
func (c *Core) demandFor(id string) demand {
	i, _ := c.standsFor(id)
	if t := c.nodes[i].task; t.Matrix != nil && t.ID != id && !refs.Has(id) {
		return demand{node: i, part: id}
	}
	return demand{node: i}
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
	c.wavesPerStage = 1
	if c.cfg.Schedule == ScheduleLevels {
		c.wavesPerStage = levels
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
