package scheduler

import (
	"cmp"
	"slices"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// The tasks of a plan that is included more than once wait for an entry, and that for the gates of the includers in the run.

// nobodyEnters reports whether every includer that an entry waits for was skipped.
func (c *Core) nobodyEnters(entry int32) bool {
	return !slices.ContainsFunc(c.nodes[entry].deps, c.enters)
}

func (c *Core) enters(gate int32) bool { return c.inRun(gate) && c.nodes[gate].status != plan.Skipped }

// contributeEntry leaves out the gates' names, so that the shared tasks stay up to date whichever includer asks for them.
func (c *Core) contributeEntry(entry int32) (out contribution) {
	counted := map[record.Hash]bool{}
	for _, gate := range c.nodes[entry].deps {
		if from := &c.contributions[gate]; c.enters(gate) && !counted[from.full] {
			counted[from.full] = true
			out.full += from.full
			out.why, out.assumed = cmp.Or(out.why, from.why), cmp.Or(out.assumed, from.assumed)
			out.sticky, out.unknown = out.sticky || from.sticky, out.unknown || from.unknown
		}
	}
	out.read, out.unknown = out.full, out.unknown && !out.sticky
	return out
}

// entryKeyPart is contributeEntry for the cache.
func (c *Core) entryKeyPart(entry int32) (out keyPart) {
	counted := map[keyPart]bool{}
	for _, gate := range c.nodes[entry].deps {
		if from := c.caching.contributions[gate]; c.enters(gate) && !counted[from] {
			counted[from] = true
			out = keyPart{out.hash + from.hash, cmp.Or(out.barrier, from.barrier)}
		}
	}
	return out
}

// isMember reports whether a join stands for a dependency: a part of its own, or of the includer whose tasks it shares.
func (c *Core) isMember(join, dep int32) bool {
	t, d := c.nodes[join].task, c.nodes[dep].task
	if origin := t.From(); origin.Same != "" {
		return slices.Contains(origin.Members, d.ID)
	}
	return d.From().Owner == t.ID
}

// pullGates brings in the first gate of each entry that is in the run with none, as for an includer that only follows others.
func (c *Core) pullGates(candidates []int32, stage int32) {
	for pulled := true; pulled; {
		pulled = false
		for _, i := range candidates {
			if n := &c.nodes[i]; n.inRun() && flatten.IsEntry(n.task) && !slices.ContainsFunc(n.deps, c.inRun) {
				c.pull([]demand{c.demandFor(n.task.Dependencies[0])}, stage)
				pulled = true
			}
		}
	}
}
