package scheduler

import (
	"cmp"
	"path"
	"slices"
	"sort"
	"strings"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Caching is what a job needs to use the cache.
type Caching struct {
	// Upstream is what the dependencies contribute to the task's key. Barred, if set, says why no other run could have that key.
	Upstream record.Hash `json:"upstream,omitzero"`
	Barred   string      `json:"barred,omitzero"`
	// Rivals are the tasks, other than those behind this one, whose "generates" may match the same files.
	Rivals []*plan.Task `json:"rivals,omitempty"`
	// Provisional says that a verdict on one of its parents is still to come.
	Provisional bool `json:"provisional,omitzero"`
}

// CacheOrigin says which cache a result came from.
type CacheOrigin string

// The caches.
const (
	LocalCache  CacheOrigin = "local"
	SharedCache CacheOrigin = "shared"
)

// caching is the core's part in the cache. It is nil in a plan that uses none.
type caching struct {
	// contributions are as Core.contributions, but the same in every checkout and every run that has the same inputs.
	contributions map[int32]keyPart
	// claims are what the first indexed nodes generate, sorted.
	claims  []claim
	indexed int
}

// keyPart is a contribution to a key. barrier names a task whose effect is not known, if it stands for one.
type keyPart struct {
	hash    record.Hash
	barrier string
}

// claim is a text that begins "PATH/" for every path that a glob of a node can match.
type claim struct {
	prefix string
	node   int32
}

// UsesCache reports whether a task of the plan may be cached.
func (c *Core) UsesCache() bool { return c.caching != nil }

// startCaching looks for "cache" in a plan. unusual are the tasks that may have "sources".
func (c *Core) startCaching(unusual []int32) {
	found := false
	for _, i := range unusual {
		c.nodes[i].task.Walk(func(t *plan.Task) { found = found || c.plan.Caches(t) })
	}
	if found && c.cfg.Records {
		c.caching = &caching{contributions: map[int32]keyPart{}}
	}
}

// noteKeyPart works out what a node that is settling contributes to keys.
func (c *Core) noteKeyPart(i int32) {
	if c.caching != nil {
		c.caching.contributions[i] = c.contributeToKeys(i)
	}
}

// contributeToKeys is contribute for the cache. It differs for a task that has only "sources", whose execution does not count.
func (c *Core) contributeToKeys(i int32) keyPart {
	n := &c.nodes[i]
	t, own := n.task, cmp.Or(n.info().success, &record.Success{}).Portable
	switch madeAfresh := (t.Cleanup != "" || t.Service) && !t.Stateless && !t.Cutoff; {
	case n.status == plan.Skipped && !n.canServe():
		return c.passKeyOn(i, record.Of("skipped"))
	case flatten.IsEntry(t):
		return c.entryKeyPart(i)
	case t.Group, t.Stateless && n.kind == action && !t.Service, n.kind == join && n.status.Done() && !madeAfresh:
		return c.passKeyOn(i, 0)
	case madeAfresh, !n.status.Done() && !n.canServe(), own == 0:
		return keyPart{barrier: t.ID}
	case t.Cutoff:
		return keyPart{hash: own}
	}
	return c.passKeyOn(i, own)
}

func (c *Core) passKeyOn(i int32, own record.Hash) keyPart {
	n := &c.nodes[i]
	out := keyPart{hash: own}
	for dep := range c.inputs(i, n.kind == join && n.status.Done() && len(n.task.From().Members) > 0) {
		from := c.caching.contributions[dep]
		out.hash += record.Of(c.nodes[dep].task.ID).And(from.hash)
		out.barrier = cmp.Or(out.barrier, from.barrier)
	}
	return out
}

// describeCaching adds to a job what the cache needs, if its task may be cached.
func (c *Core) describeCaching(i int32, job *Job) {
	n := &c.nodes[i]
	job.Portable = true
	if !c.plan.Caches(n.task) || job.Volatile != "" || c.cfg.Undo || n.step == stepRecheck {
		return
	}
	upstream := c.passKeyOn(i, 0)
	job.Cache = &Caching{Upstream: upstream.hash, Rivals: c.rivals(i)}
	if upstream.barrier != "" {
		job.Cache.Barred = "what " + upstream.barrier + " leaves behind is not known"
	}
	for owner := c.owner(i); owner != none; owner = c.owner(owner) {
		t := c.nodes[owner].task
		if t.Undo != "" { // a restore is no start, so there would be nothing to undo
			job.Cache = nil
			return
		}
		job.Cache.Provisional = job.Cache.Provisional || c.cfg.Monitor && t.Expect != "" && !c.cfg.Remote
	}
	if n.step == stepProbe {
		job.Execution = c.nextExecution() // a restore stands in for one
	}
}

// rivals finds the tasks that may generate what a node does. One that comes later is looked at again anyway, as after "rm -rf".
func (c *Core) rivals(i int32) (tasks []*plan.Task) {
	claims := c.claims()
	from := func(prefix string) []claim {
		return claims[sort.Search(len(claims), func(at int) bool { return claims[at].prefix >= prefix }):]
	}
	seen := map[int32]bool{i: true}
	for _, own := range prefixesOf(c.outputsOf(i)) {
		for length := range len(own) + 1 {
			for _, other := range from(own[:length]) {
				if other.prefix != own[:length] && (length < len(own) || !strings.HasPrefix(other.prefix, own)) {
					break
				}
				if !seen[other.node] && c.nodes[other.node].task.HasAction() && !c.isBehind(other.node, i) {
					tasks = append(tasks, c.outputsOf(other.node))
				}
				seen[other.node] = true
			}
		}
	}
	return tasks
}

// claims returns the claims of all nodes, with those that patches have added.
func (c *Core) claims() []claim {
	k := c.caching
	known := len(k.claims)
	for ; k.indexed < len(c.nodes); k.indexed++ {
		if len(c.nodes[k.indexed].task.Generates) > 0 {
			for _, prefix := range prefixesOf(c.outputsOf(int32(k.indexed))) {
				k.claims = append(k.claims, claim{prefix, int32(k.indexed)})
			}
		}
	}
	if len(k.claims) > known {
		slices.SortStableFunc(k.claims, func(a, b claim) int { return strings.Compare(a.prefix, b.prefix) })
	}
	return k.claims
}

// outputsOf returns where a node generates files. A value that is not known yet may be any name.
func (c *Core) outputsOf(i int32) *plan.Task {
	t := c.fillExcept(i, func(refs.Ref) bool { return false })
	out := &plan.Task{ID: t.ID, Dir: t.Dir}
	for _, glob := range t.Generates {
		body, excludes := strings.CutPrefix(glob, "!")
		if refs.Has(t.Dir) && !path.IsAbs(body) {
			out.Dir, body = "", t.Dir+"/"+body
		}
		if !refs.Has(body) {
			out.Generates = append(out.Generates, glob)
		} else if !excludes {
			body = refs.Replace(body, func(refs.Ref, string) string { return "*" })
			out.Generates = append(out.Generates, body, body+"/")
		}
	}
	return out
}

func prefixesOf(t *plan.Task) (prefixes []string) {
	for _, glob := range t.Generates {
		if strings.HasPrefix(glob, "!") {
			continue
		}
		if !path.IsAbs(glob) {
			glob = path.Join(t.Dir, glob)
		}
		prefix := strings.TrimPrefix(path.Clean(glob)+"/", "./")
		if wildcard := strings.IndexAny(prefix, `*?[{\`); wildcard >= 0 {
			prefix = prefix[:wildcard]
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes
}

// isBehind reports whether a node waits for another, however indirectly.
func (c *Core) isBehind(i, first int32) bool {
	seen := map[int32]bool{}
	for queue := []int32{i}; len(queue) > 0; queue = queue[1:] {
		for _, dep := range c.nodes[queue[0]].deps {
			if dep == first {
				return true
			}
			if !seen[dep] {
				seen[dep], queue = true, append(queue, dep)
			}
		}
	}
	return false
}
