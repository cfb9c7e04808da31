// Package scheduler runs a plan. Core is a passive state machine that decides
// everything; Drive carries out its jobs on an errgroup; Run is the two together.
package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Core is the state of one run. It has no goroutine, clock or I/O, and is not safe for
// concurrent use. A driver takes jobs from Next and reports each to Finish, until Done.
type Core struct {
	plan  *plan.Plan
	cfg   Config
	emit  func(Event)
	nodes []node
	// index is the validator's, and is never written to. added finds the tasks of patches.
	index, added dag.Index
	// env is the plan's env and parameters, filled in.
	env map[string]string

	// parts says, of each matrix that is to fan out, which combinations the run needs. It is nil if the plan has none.
	parts         map[int32][]part
	wavesPerStage int32

	// arrivals are the nodes whose last dependency has just settled.
	arrivals []int32
	ready    queue
	pools    map[string]*pool
	wave     int32
	slots    slots
	// side holds jobs that take no slot, and out counts all jobs that a driver has.
	side []Job
	out  int
	// holders are the nodes that have their locks, and go before the ready ones.
	holders []int32

	// executions are the starts of tasks with an undo or a cleanup, and starts counts every start.
	executions []*execution
	starts     int
	// successes counts those of the tasks that call a program's functions, in this part of the run.
	successes map[string]int
	// cleanups are due, dependencies first. overdue are those that a crash left, which come before anything else.
	cleanups, overdue []*execution
	// contributions is by node, and nil without Config.Records.
	contributions []contribution
	caching       *caching

	// services is nil unless the run has any.
	services *services

	repairs  repairs
	failures []*TaskError
	mode     Mode
	// reason is why the run stopped, unless that was a task's failure.
	reason error
	// rewound says that a repair has sent settled nodes back to be checked.
	rewound bool
	// anyHeld says that some node has a hold. Until then, nobody needs to look for one.
	anyHeld bool
	// undo is the core of the run's undo while that is under way, and undone says that it has begun.
	undo    *Core
	undone  bool
	undoErr error

	finished             bool
	done, total, planned int
	estimate             float64
}

// NewCore prepares a run of a validated plan. It emits nothing until the first Next.
// The error, for a bad plan, target or parameter, is a plan.Diagnostics. emit may be nil.
func NewCore(report *validate.Report, cfg Config, emit func(Event)) (*Core, error) {
	if err := cmp.Or(report.Err(), cfg.check()); err != nil {
		return nil, err
	}
	cfg.Concurrency = cmp.Or(cfg.Concurrency, DefaultConcurrency())
	cfg.MaxReplans = cmp.Or(cfg.MaxReplans, DefaultMaxReplans)
	g := report.Graph
	// The spare room is for patches, which would otherwise copy every node.
	nodes := make([]node, g.Len(), g.Len()+64)
	c := &Core{plan: report.Plan, cfg: cfg, emit: emit, nodes: nodes, index: report.Index, added: dag.Index{}, pools: map[string]*pool{}}
	c.slots.limit = cfg.Concurrency
	for i := range int32(len(nodes)) {
		n := &nodes[i]
		n.define(&c.plan.Tasks[i])
		n.deps, n.dependents, n.plain = g.Deps(i), g.Dependents(i), true
	}
	for _, i := range report.Unusual {
		nodes[i].plain = false
	}
	if err := c.selectTasks(report); err != nil {
		return nil, err
	}
	for _, i := range report.Unusual {
		if nodes[i].inRun() && nodes[i].task.Service {
			c.enrollService(i)
		}
	}
	for i := int32(0); len(cfg.Prior) > 0 && i < int32(len(nodes)); i++ {
		if nodes[i].inRun() {
			c.restore(i)
		}
	}
	if err := c.bindParams(); err != nil {
		return nil, err
	}
	c.rankTasks(g)
	for i := range int32(len(nodes)) {
		if nodes[i].inRun() {
			c.enroll(i)
		}
	}
	if cfg.Records {
		c.contributions = make([]contribution, len(nodes), cap(nodes))
		c.startCaching(report.Unusual)
	}
	if len(cfg.Prior)+len(cfg.Executions) > 0 {
		c.loadExecutions(g.Order())
	}
	c.planned = c.total
	return c, nil
}

func (cfg *Config) check() error {
	var problem string
	switch {
	case cfg.Concurrency < 0:
		problem = fmt.Sprintf("concurrency is %d; it must be at least 1", cfg.Concurrency)
	case !slices.Contains([]Schedule{"", ScheduleReady, ScheduleLevels}, cfg.Schedule):
		problem = fmt.Sprintf("there is no schedule %q; use ready or levels", cfg.Schedule)
	case !slices.Contains([]FailureMode{Stop, KeepGoing, FailFast}, cfg.OnFailure):
		problem = fmt.Sprintf("there is no failure mode %q", cfg.OnFailure)
	case !(cfg.Threshold >= 0 && cfg.Threshold <= 1):
		problem = fmt.Sprintf("the replan threshold is %v; it must be from 0 to 1", cfg.Threshold)
	default:
		return nil
	}
	return plan.Diagnostics{{Severity: plan.Error, Code: "usage", Message: problem}}
}

// enroll counts a node in, and makes it wait for its dependencies.
func (c *Core) enroll(i int32) {
	n := &c.nodes[i]
	if !n.hidden() {
		c.total++
		if n.restored {
			c.done++
		}
	}
	c.markReads(i)
	c.await(i)
}

// markReads notes whose output a task needs.
func (c *Core) markReads(i int32) {
	n := &c.nodes[i]
	note := func(t *plan.Task) {
		fields.EachRef(t, func(_ fields.Piece, ref refs.Ref) {
			n.hasRefs = true
			if read, ok := c.lookup(ref.Name); ok && ref.IsOutput() {
				c.nodes[read].isRead = true
			}
		})
	}
	if !n.plain {
		n.task.Walk(note)
	}
	if c.cfg.Agent && n.task.IsStep() {
		for _, input := range c.inputsOf(i) {
			c.nodes[input].isRead = true
		}
	}
}

func (c *Core) isRead(i int32) bool {
	return c.nearest(i, func(n *node) bool { return n.isRead }) != none
}

// owner returns the node in the run that i is a part of, or none.
func (c *Core) owner(i int32) int32 {
	if id := c.nodes[i].task.From().Owner; id != "" {
		if owner, ok := c.lookup(id); ok && c.nodes[owner].inRun() {
			return owner
		}
	}
	return none
}

// nearest returns the first of i and its owners that match accepts, or none.
func (c *Core) nearest(i int32, match func(*node) bool) int32 {
	for i != none && !match(&c.nodes[i]) {
		i = c.owner(i)
	}
	return i
}

func (c *Core) within(i int32, owner string) bool {
	return c.nearest(i, func(n *node) bool { return n.task.ID == owner }) != none
}

// find returns the current definition of a task, or nil.
func (c *Core) find(id string) *plan.Task {
	if i, ok := c.lookup(id); ok {
		return c.nodes[i].task
	}
	return nil
}

func (c *Core) lookup(id string) (int32, bool) {
	if i, ok := c.index[id]; ok {
		return i, true
	}
	i, ok := c.added[id]
	return i, ok
}

// at is lookup for an id that is known to exist.
func (c *Core) at(id string) int32 {
	i, _ := c.lookup(id)
	return i
}
