package scheduler

import (
	"cmp"
	"errors"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// A service's node settles when its turn comes, with no process: it is dormant. The first task behind it that is about
// to run a script wakes it, and waits. Its attempt then ends when it is ready, and the process lives on as an instance.
// Every task behind a service needs it, however far behind.

// services is the state of a run that has any. It is nil otherwise, and each hook in the core is then one comparison.
type services struct {
	// passes holds the services that a settled node needs, and its dependents with it.
	passes map[int32][]int32
	// all are the nodes of services. wanted are those that stay up until the run is cancelled.
	all, wanted []int32
	// waiters are ready nodes that wait for a service. They get another turn when changed is set, or the mode has risen.
	waiters []int32
	changed bool
	mode    Mode
	// staying says that only the wanted services are left.
	staying bool

	instances
}

// ServiceTarget is the Text of the notice that a run has nothing left to do but keep its services up.
const ServiceTarget = "it stays up until the run is stopped, as by Ctrl-C"

const (
	notNeeded  = "no task that ran needed it"
	mustReturn = "it has stopped, and a task needs it again"
)

var errRemoteService = errors.New("it is a service, and a cluster runs none")

func (n *node) isService() bool { return !n.plain && n.kind == action && n.task.Service }

// canServe reports whether a settled service is up, or can be started: it is dormant, was never needed, or has stopped.
func (n *node) canServe() bool {
	success := n.info().success
	return n.isService() && success != nil && success.Execution != 0 && !success.Failed &&
		(n.status == plan.Pending || n.status == plan.Skipped || n.status == plan.Completed)
}

// newServices returns the state for a run, or for the undo of forward.
func newServices(forward *Core) *services {
	return &services{passes: map[int32][]int32{}, instances: instances{forward: forward, unavailable: map[*execution]error{}}}
}

func (c *Core) enrollService(i int32) {
	if c.services == nil {
		c.services = newServices(c)
	}
	c.services.all = append(c.services.all, i)
	if c.nodes[i].isService() && c.isWanted(i) {
		c.services.wanted = append(c.services.wanted, i)
	}
}

// isWantedAgain reports whether a service that ended in an earlier part of the run is a target, and so starts again.
func (c *Core) isWantedAgain(i int32, prior Prior) bool {
	return c.services != nil && prior.Trust != Final && slices.Contains(c.services.wanted, i)
}

// carries reports whether a node needs the services that a dependency needs. A stand-in has its owner's "after" as dependencies.
func (c *Core) carries(i, dep int32) bool {
	owner := c.owner(i)
	standsIn := owner != none && c.nodes[owner].task.From().Join == plan.JoinReplaced
	return c.inRun(dep) && !c.onlyAfter(i, dep) && (!standsIn || !c.onlyAfter(owner, dep))
}

// leadsTo reports whether a node needs a dependency's services, or the dependency itself: "after" a service means while it is up.
func (c *Core) leadsTo(i, dep int32) bool {
	return c.carries(i, dep) || c.inRun(dep) && c.nodes[dep].task.Service
}

// needs returns the services that a node needs, once its dependencies have settled. One that has been replaced stays among them.
func (c *Core) needs(i int32) (list []int32) {
	for _, dep := range c.nodes[i].deps {
		passed, isService := c.services.passes[dep], c.nodes[dep].task.Service
		if (passed != nil || isService) && c.leadsTo(i, dep) {
			if list = append(list, passed...); isService {
				list = append(list, dep)
			}
		}
	}
	for _, s := range list {
		if c.nodes[s].kind == join { // it has been replaced, perhaps by other services, and perhaps since it was passed on
			list = append(list, c.services.passes[s]...)
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// before returns all that a node is built on, and behind all that is built on it. Unlike needs, they work at any time.
func (c *Core) before(i int32) []int32 {
	return dag.Reach(len(c.nodes), func(at int32) []int32 {
		return slices.DeleteFunc(slices.Clone(c.nodes[at].deps), func(dep int32) bool { return !c.leadsTo(at, dep) })
	}, i)
}

func (c *Core) behind(i int32) []int32 {
	return dag.Reach(len(c.nodes), func(at int32) []int32 {
		return slices.DeleteFunc(slices.Clone(c.nodes[at].dependents), func(next int32) bool { return !c.inRun(next) || !c.leadsTo(next, at) })
	}, i)
}

// isWanted reports whether a service is a target: named, or what a named group or parent stands for, if no task there uses it.
func (c *Core) isWanted(i int32) bool {
	switch {
	case len(c.cfg.Targets)+len(c.plan.Targets) == 0: // every task counts as a target then
		return false
	case c.cfg.Affected != nil: // that narrows a parent to its parts, which nobody named
		return slices.Contains(c.cfg.Targets, c.nodes[i].task.ID)
	case c.nodes[i].target:
		return true
	}
	named := false
	for _, next := range c.behind(i) {
		n := &c.nodes[next]
		if n.kind == action || n.task.Check != nil {
			return false
		}
		named = named || n.target
	}
	return named
}

// rest lets a service settle without starting, and reports whether it did. It starts in its turn if it is wanted, if a caller
// may have it running already, if what follows depends on how its start goes, or if only a cleanup or an undo may need it.
func (c *Core) rest(i int32) bool {
	n := &c.nodes[i]
	if c.cfg.Remote {
		c.fail(i, &Outcome{Err: errRemoteService})
		return true
	}
	takesBackAlone := func(next int32) (found bool) {
		c.nodes[next].task.Walk(func(t *plan.Task) { found = found || takesBack(t) && (!t.HasAction() || t.Subtasks != nil) })
		return found
	}
	if c.cfg.KeepServices || slices.Contains(c.services.wanted, i) || c.ownRecovery(n.task) != "" || c.catcher(i) != none ||
		n.info().err != nil || slices.ContainsFunc(c.behind(i), takesBackAlone) {
		return false
	}
	var promised record.Success
	if probed := n.info().success; probed != nil && n.task.Stateless { // its dependents, and a resume, go by its inputs
		promised = *probed
	}
	promised.Execution = c.nextExecution()
	n.status, n.edit().success = plan.Pending, &promised
	c.settle(i, c.inherited(i))
	return true
}

// noteSettled passes on what a node needs.
func (c *Core) noteSettled(i int32) {
	s := c.services
	if list := c.needs(i); len(list) > 0 {
		s.passes[i] = list
	} else {
		delete(s.passes, i)
	}
	s.changed = s.changed || c.nodes[i].task.Service
}

// toleratesLoss reports whether a node runs even if a service that it needs has failed.
func (c *Core) toleratesLoss(i int32) bool {
	return c.nearest(i, func(n *node) bool { return n.task.Always }) != none
}

// lostService returns the hold of a service that a node needs, and cannot have.
func (c *Core) lostService(i int32) (h hold) {
	if c.toleratesLoss(i) { // it goes on without those that it may
		return c.obstacles(i).blocking
	}
	for _, s := range c.needs(i) {
		if c.nodes[s].state == settled {
			h = firstFailure(h, c.nodes[s].hold)
		}
	}
	return h
}

// runsScript reports whether a node's next job may use a service. To see that files are up to date does not.
func (n *node) runsScript() bool {
	return n.step == stepAttempt || n.step == stepProbe && (n.task.When != "" || n.task.Check != nil && !n.isService())
}

// hasServices reports whether a ready node may start as far as services go. If not, it has been set aside or abandoned.
func (c *Core) hasServices(i int32) bool {
	n := &c.nodes[i]
	if h := c.lostService(i); h.held && n.step != stepRecheck {
		c.abandon(i, h)
		return false
	}
	if !n.runsScript() {
		return true
	}
	if n.isService() {
		c.stopSpare()
	}
	// A service that is on its way out may have the port of another, or files that are about to be made again.
	waits := slices.ContainsFunc(c.services.list, func(x *instance) bool { return x.retired && (x.outdated || n.isService()) })
	for _, s := range c.needs(i) {
		switch service := &c.nodes[s]; {
		case service.state != settled:
			waits = true
		case !service.canServe(), c.isUp(s), c.isAlways(i) && (c.lostService(s).held || c.obstacles(s).blocking.held):
		default:
			c.wake(s, c.isAlways(i))
			waits = true
		}
	}
	if waits {
		c.services.waiters = append(c.services.waiters, i)
	}
	return !waits
}

// wake has a service started that has settled. If tasks were built on an earlier start, they are checked again first.
func (c *Core) wake(i int32, always bool) {
	n := &c.nodes[i]
	info := n.edit()
	builtOn := n.status == plan.Completed && (!n.task.Stateless || slices.Contains(c.cleanups, info.execution))
	if builtOn && c.cfg.Records && !c.cfg.DryRun && c.mode == Running && n.trust < Final {
		n.trust, info.invalid = Invalid, mustReturn
		c.repairs.changes = append(c.repairs.changes, change{node: i, kind: wiped, alone: true})
		return
	}
	if n.status != plan.Pending {
		c.done--
	}
	if builtOn {
		c.setStatus(i, plan.Pending, &Event{Type: TaskInvalid, Reason: mustReturn})
	}
	if n.status == plan.Completed || builtOn {
		info.success = nil
	}
	for _, next := range n.dependents {
		if d := &c.nodes[next]; d.state == waiting {
			d.waiting++
		}
	}
	n.state, n.restored, n.attempts, n.hold, n.step, info.urgent = waiting, false, 0, hold{}, stepAttempt, always
	if n.task.Confirm != "" {
		n.step = stepConfirm
	}
	c.enqueue(i)
}

// recallWaiters gives the nodes that wait for services another turn, if anything has happened. It reports whether there were any.
func (c *Core) recallWaiters() bool {
	s := c.services
	if !s.changed && s.mode == c.mode {
		return false
	}
	waiters := s.waiters
	s.waiters, s.changed, s.mode = nil, false, c.mode
	for _, i := range waiters {
		if h := c.lostService(i); h.held {
			c.abandon(i, h)
		} else {
			c.enqueue(i)
		}
	}
	return len(waiters) > 0
}

// describeServices tells a job which services to end with, and one that starts a service what that is built on.
func (c *Core) describeServices(job *Job) {
	i := job.node
	if n := &c.nodes[i]; !n.runsScript() {
		return
	} else if n.isService() && job.Kind == JobAttempt {
		job.BuiltOn = n.info().execution.BuiltOn
	}
	for _, s := range c.needs(i) {
		if t := c.nodes[s].task; c.isUp(s) && !t.Optional && !c.toleratesLoss(i) {
			job.Services = append(job.Services, t.ID)
		}
	}
}

// foundations returns what record.Execution.BuiltOn holds for a node.
func (c *Core) foundations(i int32) (ids []string) {
	if c.services == nil {
		return nil
	}
	for _, at := range c.before(i) {
		if t := c.nodes[at].task; t.Service || c.nodes[i].isService() && takesBack(t) {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// died makes the early end of a service that was ready its failure. It is too late for a retry, a fallback or a repair.
func (c *Core) died(i int32, lost *TaskError) {
	n := &c.nodes[i]
	info := n.edit()
	info.err, info.tail, info.catcher, info.success = lost.Err, lost.Tail, "", nil
	e := &Event{Type: TaskFailed, Attempt: int(n.attempts), Error: lost.Err.Error(), Tail: lost.Tail}
	switch catcher := c.catcher(i); {
	case n.task.Optional:
		e.Recovery = RecoverOptional
	case catcher != none && c.nodes[catcher].state == waiting:
		e.Recovery, info.catcher = RecoverOwner, c.nodes[catcher].task.ID
	}
	c.setStatus(i, plan.Failed, e)
	if e.Recovery != RecoverOptional {
		n.hold, c.anyHeld = failureOf(i), true
	}
	if e.Recovery == "" {
		c.recordFailure(i)
	}
}

// cutOff ends a node whose job was stopped because a service died, and reports whether that is so.
func (c *Core) cutOff(i int32, out *Outcome) bool {
	if out.Lost == nil || !c.nodes[c.at(out.Lost.Task)].hold.held {
		return false
	}
	e := &Event{Type: TaskCancelled, Reason: "the service " + out.Lost.Task + " ended", Cause: out.Lost.Task, Duration: out.Took}
	c.end(i, plan.Cancelled, e)
	c.passHold(i, c.nodes[c.at(out.Lost.Task)].hold)
	return true
}

// staysUp is asked when every task has ended. It reports whether the run goes on, for the sake of a wanted service.
func (c *Core) staysUp() bool {
	s := c.services
	for _, i := range s.all {
		if n := &c.nodes[i]; n.status == plan.Pending && n.canServe() {
			c.end(i, plan.Skipped, &Event{Type: TaskSkipped, Reason: notNeeded, Record: n.info().success})
		}
	}
	stays := false
	for _, x := range s.list {
		if c.mode == Running && !c.cfg.KeepServices && x.supervised && !x.retired && slices.Contains(s.wanted, x.node) {
			if stays = true; !s.staying {
				c.report(x.node, &Event{Type: Notice, Text: ServiceTarget})
			}
		}
	}
	s.staying = stays
	return stays
}

// executionOf returns the id for a start of a node. A dormant service has given its dependents one already.
func (c *Core) executionOf(n *node) record.Hash {
	if promised := cmp.Or(n.info().success, &record.Success{}); n.isService() && promised.Execution != 0 && n.attempts == 0 && !promised.Failed {
		return promised.Execution
	}
	return c.nextExecution()
}

// followsDormant reports whether a node needs a service that has had its turn, and waits to be woken.
func (c *Core) followsDormant(i int32) bool {
	return c.services != nil && slices.ContainsFunc(c.needs(i), func(s int32) bool {
		return c.nodes[s].canServe() && !c.nodes[s].hold.held
	})
}

// serviceOf returns the id of a service that a node is or needs, or "".
func (c *Core) serviceOf(i int32) string {
	if c.services == nil {
		return ""
	} else if c.nodes[i].isService() {
		return c.nodes[i].task.ID
	} else if list := c.needs(i); len(list) > 0 {
		return c.nodes[list[0]].task.ID
	}
	return ""
}
