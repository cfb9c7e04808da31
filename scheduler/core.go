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

	// arrivals are the nodes whose dependencies have all just been released.
	arrivals []int32
	ready    queue
	pools    map[string]*pool
	wave     int32
	slots    slots
	// side holds jobs that take no slot, and out counts all jobs that a driver has.
	side []Job
	out  int
	// armed holds the nodes whose cleanup is due, dependencies first. stale is the
	// same for those that a crashed run left behind, which come before anything else.
	armed, stale []int32

	repairs  repairs
	failures []*TaskError
	// stopped means that nothing new starts; halted, that running tasks are to stop too.
	stopped, halted, cancelled bool
	reason, undoErr            error
	// troubled spares a healthy run the search for a failed dependency.
	troubled             bool
	undone, finished     bool
	done, total, planned int
	estimate             float64
}

// node is the run state of one task.
type node struct {
	task             *plan.Task
	deps, dependents []int32
	status           plan.Status
	output           string
	rank             float64
	// more is nil until the task does something unusual.
	more        *detail
	wave, level int32
	// waiting counts the dependencies that have not been released.
	waiting int32
	// cause is the node whose failure holds back this one's dependents, or one of the marks below.
	cause    int32
	attempts int32
	phase    phase
	flags    flags
}

const (
	none       int32 = -1
	byStopping int32 = -2
)

// phase is the next thing that a ready task needs.
type phase uint8

const (
	phaseProbe phase = iota
	phaseConfirm
	phaseAttempt
)

type flags uint16

const (
	inRun    flags = 1 << iota
	released       // its dependents no longer wait for it
	restored       // it ended in an earlier part of the run
	started        // its action, or that of a member, began
	touched        // it started, or succeeded without needing to
	kept           // its output is read
	hasRefs        // it must be filled in
	target         // it was asked for
	declined       // its question got no yes
	unusual        // it is not plain, or a patch added it
	cached
	wasArmed
)

func (n *node) is(f flags) bool { return n.flags&f != 0 }

func (n *node) hidden() bool { return n.is(unusual) && n.task.From().Hidden }

type detail struct {
	err      error
	tail     string
	withheld Withheld
	// reason says why it is not up to date.
	reason string
	// held is the outcome that waits for a verdict.
	held Outcome
	// catcher is the owner that deals with its failure.
	catcher string
	// lineage is the task whose repair added it.
	lineage string
	// lastRound are the members that the current round took over from.
	lastRound []string
	reported  bool
}

var noDetail detail

// info is for reading, and edit for writing.
func (n *node) info() *detail { return cmp.Or(n.more, &noDetail) }

func (n *node) edit() *detail {
	if n.more == nil {
		n.more = &detail{}
	}
	return n.more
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
		n.task, n.deps, n.dependents, n.cause = &c.plan.Tasks[i], g.Deps(i), g.Dependents(i), none
	}
	for _, i := range report.Unusual {
		nodes[i].flags |= unusual
	}
	if err := c.selectTasks(g); err != nil {
		return nil, err
	}
	c.restore(g)
	if err := c.bindParams(); err != nil {
		return nil, err
	}
	c.rankTasks(g)
	for i := range int32(len(nodes)) {
		if nodes[i].is(inRun) {
			c.enrol(i)
		}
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

func (c *Core) restore(g *dag.Graph) {
	if len(c.cfg.Prior) == 0 {
		return
	}
	for _, i := range g.Order() {
		n := &c.nodes[i]
		prior, ok := c.cfg.Prior[n.task.ID]
		if !ok || !n.is(inRun) {
			continue
		}
		if prior.Started {
			n.flags |= started
		}
		if prior.Status == "" {
			if prior.Armed && n.task.Cleanup != "" {
				c.stale = append(c.stale, i)
			}
			continue
		}
		n.flags |= restored
		n.status, n.output = prior.Status, prior.Output
		if prior.Started || prior.Status == plan.Completed {
			n.flags |= touched
		}
		if prior.Armed {
			n.flags |= wasArmed
		}
		if prior.Withheld != "" {
			n.edit().withheld = prior.Withheld
		}
	}
}

// enrol counts a node in, and makes it wait for its dependencies.
func (c *Core) enrol(i int32) {
	n := &c.nodes[i]
	if !n.hidden() {
		c.total++
		if n.is(restored) {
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
			n.flags |= hasRefs
			if read, ok := c.lookup(ref.Name); ok && readsOutput(ref) {
				c.nodes[read].flags |= kept
			}
		})
	}
	if n.is(unusual) {
		n.task.Walk(note)
	}
	if c.cfg.Agent && n.task.IsStep() {
		for _, input := range c.inputsOf(i) {
			c.nodes[input].flags |= kept
		}
	}
}

func (c *Core) isRead(i int32) bool {
	return c.nearest(i, func(n *node) bool { return n.is(kept) }) != none
}

func readsOutput(ref refs.Ref) bool {
	return ref.Root == "tasks" && ref.Problem == "" && ref.Path[0] == "output"
}

// owner returns the node in the run that i is a part of, or none.
func (c *Core) owner(i int32) int32 {
	if id := c.nodes[i].task.From().Owner; id != "" {
		if owner, ok := c.lookup(id); ok && c.nodes[owner].is(inRun) {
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
