package scheduler

import (
	"errors"
	"slices"

	"example.com/dagrun/plan"
)

// Carry is the state of a run, beyond that of its tasks, that one Core hands to the next.
type Carry struct {
	Planned  int           `json:"planned"`
	Failures []Failure     `json:"failures,omitempty"`
	Begun    int           `json:"begun,omitzero"`
	Applied  []*plan.Patch `json:"applied,omitempty"`
	Tried    []string      `json:"tried,omitempty"`
}

// Failure is a TaskError as data.
type Failure struct {
	Task  string `json:"task"`
	Error string `json:"error"`
	Tail  string `json:"tail,omitzero"`
}

// Pause starts no more tasks, so that the run comes to rest. It has no effect once the run is stopping.
func (c *Core) Pause() { c.paused = true }

// Snapshot returns a plan and a configuration from which a new Core goes on where this one is.
// It reports false unless the run is at rest: Next has returned false, no job is out, and work remains.
// A driver whose history is bounded uses it to start afresh.
func (c *Core) Snapshot() (*plan.Plan, Config, bool) {
	if c.out > 0 || c.finished || c.stopped || c.containsFailure() {
		c.paused = c.paused && c.out > 0
		return nil, Config{}, false
	}
	p, cfg := *c.plan, c.cfg
	p.Tasks, cfg.Prior, cfg.Include = make([]plan.Task, len(c.nodes)), map[string]Prior{}, nil
	for i := range int32(len(c.nodes)) {
		n := &c.nodes[i]
		p.Tasks[i] = *n.task
		if n.is(inRun) && (int(i) >= len(c.plan.Tasks) || slices.Contains(c.cfg.Include, n.task.ID)) {
			cfg.Include = append(cfg.Include, n.task.ID)
		}
		prior := Prior{Started: n.is(started), Attempts: int(n.attempts)}
		if n.is(released | restored) {
			prior.Status, prior.Withheld, prior.Blocks = n.status, n.info().withheld, c.idOf(n.cause)
			prior.Armed = n.is(wasArmed) || !n.is(restored) && n.status == plan.Completed && n.task.Cleanup != ""
			if prior.Output = n.output; !c.cfg.KeepOutputs && n.output != "" && !c.isRead(i) {
				prior.Output, prior.Withheld = "", WithheldSize
			}
		}
		if prior != (Prior{}) {
			cfg.Prior[n.task.ID] = prior
		}
	}
	r := &c.repairs
	cfg.Carry = &Carry{Planned: c.planned, Begun: r.begun, Applied: r.applied, Tried: r.tried}
	for _, failure := range c.failures {
		cfg.Carry.Failures = append(cfg.Carry.Failures, Failure{failure.Task, failure.Err.Error(), failure.Tail})
	}
	return &p, cfg, true
}

// containsFailure reports whether an owner has yet to deal with a failure inside it, which a Prior cannot say.
func (c *Core) containsFailure() bool {
	return c.troubled && slices.ContainsFunc(c.nodes, func(n node) bool {
		catcher, caught := c.lookup(n.info().catcher)
		return caught && !c.nodes[catcher].is(released) && slices.ContainsFunc(c.nodes[catcher].task.From().Members, func(id string) bool {
			return c.within(c.at(n.task.ID), id)
		})
	})
}

func (c *Core) isRead(i int32) bool {
	return c.nearest(i, func(n *node) bool { return n.is(kept) }) != none
}

func (c *Core) carryOn(carry *Carry) {
	if carry == nil {
		return
	}
	c.planned = carry.Planned
	c.repairs.begun, c.repairs.applied, c.repairs.tried = carry.Begun, carry.Applied, carry.Tried
	for _, failure := range carry.Failures {
		c.failures = append(c.failures, &TaskError{Task: failure.Task, Err: errors.New(failure.Error), Tail: failure.Tail})
	}
}
