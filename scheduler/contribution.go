package scheduler

import (
	"cmp"
	"iter"
	"slices"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// contribution is what a settled node adds to the inputs of its dependents. A success is valid only while these stay the same.
type contribution struct {
	// full is for a task that depends on it. read is for one that only refers to its output, which counts there as a value.
	full, read record.Hash
	// why explains a change, and assumed is as in record.Upstream. sticky says that why will hold in every run.
	why, assumed string
	sticky       bool
	// unknown is as in record.Upstream.
	unknown bool
}

// contribute works out the contribution of a node that is settling. The first case that fits decides.
func (c *Core) contribute(i int32) (out contribution) {
	n := &c.nodes[i]
	t, success := n.task, cmp.Or(n.info().success, &record.Success{})
	ran := !n.restored && !n.cached
	own := func(why string, sticky bool, hashes ...record.Hash) contribution {
		hash := record.Hash(0).And(hashes...)
		if !ran {
			return contribution{full: hash, read: hash}
		}
		if c.cfg.DryRun && c.isConditional(i) {
			why = ` may run, if a "when" lets it`
		}
		return contribution{full: hash, read: hash, why: t.ID + why, sticky: sticky}
	}
	switch hasSources, generates := len(t.Sources) > 0, len(t.Generates) > 0; {
	case n.status == plan.Skipped && !n.canServe():
		out = c.passOn(i, record.Of("skipped"))
	case flatten.IsEntry(t):
		return c.contributeEntry(i)
	case t.Stateless && n.isService(): // its dependents talk to what it runs
		return c.passOn(i, cmp.Or(success.Portable, success.Execution))
	case t.Group, t.Stateless && n.kind == action:
		return c.passOn(i, 0)
	case n.canServe():
		return own(startedAfresh, true, success.Execution)
	case t.Cleanup != "" && n.status == plan.Completed && !t.Stateless && !t.Cutoff:
		return own(madeAfresh, true, success.Execution)
	case n.kind == join && n.status.Done():
		return c.passOn(i, 0)
	case !n.status.Done(): // nobody knows how far it got
		out = c.passOn(i, record.Of("failed").And(success.Execution))
	case t.Cutoff:
		out = own(" gave a new result", false, success.Output, success.Files)
		out.unknown = success.Assumed && success.Output == 0
	case hasSources && generates:
		out = own(" changed", false, success.Fingerprint, success.Files)
	case hasSources:
		out = own(" runs again", false, success.Fingerprint, success.Execution)
	case generates:
		out = c.passOn(i, success.Files)
		out.why = cmp.Or(out.why, own(" changed", false).why)
	default:
		out = own(unknownEffect, true, success.Execution)
		out.read = 0
	}
	if success.Assumed {
		out.assumed = t.ID
	}
	return out
}

func (c *Core) isConditional(i int32) bool {
	t := c.nodes[i].task
	if flatten.IsEntry(t) {
		return !slices.ContainsFunc(c.nodes[i].deps, func(gate int32) bool { return c.inRun(gate) && !c.isConditional(gate) })
	}
	return t.When != "" || t.From().Gate != "" && c.isConditional(c.at(t.From().Gate))
}

// These are in the present tense, because a dry run and a resume give them before anything has run.
const (
	madeAfresh    = ` is made afresh each time, since it has a cleanup; give it "stateless: true" if nothing is built on it, as with a lock`
	startedAfresh = ` is a service, and starts afresh; give it "stateless: true" if a new start loses nothing that was built on it`
	unknownEffect = ` runs, and may change anything; give it "sources" or "generates", or "stateless: true" if it leaves nothing behind`
)

// passOn is the contribution of a node that stands for its dependencies. A join stands for its members, which carry the rest.
func (c *Core) passOn(i int32, own record.Hash) contribution {
	n := &c.nodes[i]
	out := contribution{full: own, read: own}
	members := n.kind == join && n.status.Done() && len(n.task.From().Members) > 0
	for dep, hash := range c.inputs(i, members) {
		from := &c.contributions[dep]
		// A sum does not depend on the order of the dependencies, which a resume may change.
		name := record.Of(c.nodes[dep].task.ID)
		out.full += name.And(hash)
		if !members {
			out.read += name.And(hash)
		} else if from.read != 0 {
			out.read += name.And(from.read)
		}
		if out.why == "" || from.sticky && !out.sticky {
			out.why, out.sticky = from.why, from.sticky
		}
		out.assumed = cmp.Or(out.assumed, from.assumed)
		out.unknown = out.unknown || from.unknown
	}
	out.unknown = out.unknown && !out.sticky
	return out
}

// inputs yields the dependencies that contribute something to a node, and what: its members, or else all the others.
func (c *Core) inputs(i int32, members bool) iter.Seq2[int32, record.Hash] {
	n := &c.nodes[i]
	return func(yield func(int32, record.Hash) bool) {
		for _, dep := range n.deps {
			d, from := &c.nodes[dep], &c.contributions[dep]
			isMember := n.kind == join && c.isMember(i, dep) && d.kind != gate
			if !d.inRun() || isMember != members || slices.Contains(n.task.From().Fixes, d.task.ID) || c.onlyAfter(i, dep) {
				continue
			}
			hash := from.full
			if hash != from.read && !members && (n.hasRefs || !n.plain) && c.onlyRead(i, dep) {
				hash = from.read
			}
			if hash != 0 && !yield(dep, hash) {
				return
			}
		}
	}
}

// onlyRead reports whether a node waits for a dependency only because it, or its fallback, reads it.
func (c *Core) onlyRead(i, dep int32) bool {
	t, id := c.nodes[i].task, c.nodes[dep].task.ID
	return !slices.Contains(t.Dependencies, id) && id != t.From().Gate
}

// upstream returns what a node's dependencies contribute to its inputs.
func (c *Core) upstream(i int32) (list []record.Upstream) {
	for dep, hash := range c.inputs(i, false) {
		if list == nil {
			list = make([]record.Upstream, 0, len(c.nodes[i].deps))
		}
		from := &c.contributions[dep]
		list = append(list, record.Upstream{Task: c.nodes[dep].task.ID, Hash: hash, Why: from.why, Assumed: from.assumed, Unknown: from.unknown})
	}
	return list
}

// producers returns the dependencies that generate files, looking through those that only stand for others.
func (c *Core) producers(i int32) (tasks []*plan.Task) {
	for _, dep := range c.through(i, func(t *plan.Task) bool { return !t.HasAction() }, c.onlyAfter) {
		if n := &c.nodes[dep]; len(n.task.Generates) > 0 && !n.task.Stateless {
			if filled, err := c.fill(dep); err == nil {
				tasks = append(tasks, filled)
			}
		}
	}
	return tasks
}

// volatile says why a task with sources can never be up to date in its place in the graph, or "".
func (c *Core) volatile(i int32) string {
	for owner := c.owner(i); owner != none; owner = c.owner(owner) {
		t := c.nodes[owner].task
		switch standsIn := t.From().Join == plan.JoinReplaced || t.From().Round > 0; {
		case t.Cleanup != "" && t.From().Join != plan.JoinReplaced:
			return "it is part of " + t.ID + ", which has a cleanup"
		case standsIn && len(c.nodes[i].task.Generates) == 0:
			return "it makes up for a failure of " + t.ID
		}
	}
	return ""
}

// describeInputs adds to a job what its task's record is made from.
func (c *Core) describeInputs(i int32, job *Job) {
	t := c.nodes[i].task
	job.Upstream = c.upstream(i)
	if len(t.Sources) > 0 {
		job.Volatile = c.volatile(i)
	}
	if len(t.Sources) > 0 || c.cfg.Remote || c.cfg.Agent && t.IsStep() {
		job.Producers = c.producers(i)
	}
	if c.caching != nil {
		c.describeCaching(i, job)
	}
	if job.Secrets != nil {
		job.Hashed = c.fillExcept(i, func(ref refs.Ref) bool {
			source := c.secretSource(ref)
			return source != none && c.nodes[source].task.Stateless
		})
	}
}

// nextExecution returns a new id for a start of a task.
func (c *Core) nextExecution() record.Hash {
	c.starts++
	return c.cfg.Seed.And(record.Hash(c.starts))
}
