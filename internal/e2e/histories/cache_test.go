//go:build unix

package histories

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/must"
)

// cacheOperations are for a plan that has "cache: true". Every other invariant holds there too, so a restore must give the right files.
var cacheOperations = []operation{
	{"switch branches and back", 4, (*history).switchAndBack},
	{"build in a second checkout", 4, (*history).buildElsewhere},
	{"damage the cache", 3, (*history).damageCache},
	{"shrink the cache", 2, (*history).shrinkCache},
	{"empty the cache", 1, (*history).emptyCache},
}

func usesCache(seed uint64) bool { return seed%2 == 0 && !*version1 }

// useCache turns the cache on in the plans of some seeds. It adds a build and a test, since most tasks have something that rules it out.
func (p *plan) useCache(seed uint64, git bool) {
	if p.cache = usesCache(seed); !p.cache {
		return
	}
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 3)), git: git, count: 100}
	for _, k := range filter(kinds, func(k kind) bool { return k.name == "build" || k.name == "test" }) {
		t := g.place(k, nil, filter(p.tasks, func(t *task) bool { return p.decidedByInputs(t) && t.services() == nil && !t.service }))
		g.chooseInputs(t, nil)
		t.check = g.chance(30)
		p.tasks = append(p.tasks, t)
	}
}

// withCacheSteps puts operations on the cache among the steps of a seed whose plan has one.
func withCacheSteps(seed uint64, steps []step) []step {
	random := rand.New(rand.NewPCG(seed, 2))
	for i := 0; i < 2 && usesCache(seed); i++ {
		steps = slices.Insert(steps, 1+random.IntN(len(steps)), randomStep(random, cacheOperations))
	}
	return steps
}

func (p *project) cacheDir() string { return filepath.Join(p.root, "home", "cache") }

// optsOut reports whether t needs "cache: false": its parent's check looks for a file that it does not declare.
func (t *task) optsOut() bool {
	return t.folder == verdictFolder && t.parent != nil && t.parent.check && instance{task: t.parent}.checked().task == t
}

// cached reports whether a stored result may stand in for t.
func (h *history) cached(t *task) bool {
	takenBack := slices.ContainsFunc(t.lineage(), func(t *task) bool { return t.undo != "" || t.cleanupStyle != "" })
	return h.plan.cache && t.sources && (t.generates || t.stateless) && !t.once && !takenBack && !t.optsOut() && t.secretWords() == nil
}

// decidedByInputs reports whether what t adds to a key is the same in every checkout. It errs towards no.
func (p *plan) decidedByInputs(t *task) bool {
	return !slices.ContainsFunc(p.selection([]*task{t}), func(need *task) bool {
		unknown := need.hasAction() && !need.sources && !need.generates && !need.stateless
		// A key covers the files that a skipped task has left from earlier.
		unknown = unknown || need.generates && instance{task: need}.gates() != nil
		return unknown || need.service || need.temporary() || need.cleanupStyle != "" || need.secret || need.secretWords() != nil
	})
}

// observeRestores takes in the tasks that a command says it has restored. They leave no trace.
func (h *history) observeRestores(r result) {
	for _, i := range h.allInstances() {
		if !strings.Contains(r.stderr, " "+i.planID()+" restored from") {
			continue
		}
		if !h.cached(i.task) {
			violate("wrongly restored", "%s may not be cached", i)
		}
		h.cover("restored in " + r.verb())
		if !slices.ContainsFunc(r.events, func(e event) bool { return e.verb == "start" && h.lookup(e.name) == i }) {
			r.run.outcomes[i.String()], h.lastOutcomes[i.String()] = succeeded, succeeded
			delete(h.recorded, i.String())
		}
	}
}

// fill runs every task, so that the cache has their results, and reports whether it does.
func (h *history) fill() bool {
	clear(h.recorded)
	r := h.exec(nil, command{args: []string{"--force"}})
	return r.status == 0 && len(r.failures()) == 0 && h.cacheSize == ""
}

// execFromCache demands that a run does nothing of which fill has stored the result.
func (h *history) execFromCache(filled bool) {
	r := h.exec(nil, command{})
	if !filled || r.status != 0 {
		return
	}
	for _, i := range h.allInstances() {
		if !h.cached(i.task) || !h.plan.decidedByInputs(i.task) || slices.Contains(r.events, event{"fail", i.String(), "check"}) {
			continue
		}
		if r.run.started[i.String()] {
			violate("needless rebuild", "%s ran, though the cache had its result", i)
		}
		h.cover("no rebuild checked")
	}
}

func (h *history) switchAndBack(d dice) bool {
	filled := h.fill()
	if h.editSource(d) {
		h.exec(h.randomTargets(d), command{})
		h.revert(d)
	}
	h.execFromCache(filled)
	return true
}

// buildElsewhere builds an edit in a fresh clone and then here, or builds here and then in a fresh clone.
func (h *history) buildElsewhere(d dice) bool {
	var filled bool
	h.editSource(d)
	if d.chance("there first", 50) {
		h.inClone(func() { filled = h.fill() })
		// Outside git, a restore replaces only the files that a stored result shows to be the task's.
		mayHaveForgotten := h.coverage["kill"]+h.coverage["fallback taken"]+h.coverage["empty the cache"]+h.coverage["damage the cache"] > 0
		h.execFromCache(filled && (h.git || !mayHaveForgotten))
	} else {
		filled = h.fill()
		h.inClone(func() { h.execFromCache(filled) })
	}
	return true
}

func (h *history) inClone(do func()) {
	h.note("go to a fresh clone")
	dir, written, runs, refused := h.dir, h.written, h.runs, h.refusedExec
	outcomes, recorded, crashed := h.lastOutcomes, h.recorded, h.crashed
	h.dir, h.written, h.runs = must.Get(os.MkdirTemp(h.root, "clone")), nil, nil
	h.lastOutcomes, h.recorded, h.crashed = map[string]outcome{}, map[string]string{}, map[string]*run{}
	for _, folder := range productFolders {
		check(os.Mkdir(h.path(folder), 0o755))
	}
	h.save()
	do()
	h.note("go back")
	h.dir, h.written, h.runs, h.refusedExec = dir, written, runs, refused
	h.lastOutcomes, h.recorded, h.crashed = outcomes, recorded, crashed
}

// damageCache spoils about half of the cache's objects, and then has a fresh clone draw on it.
func (h *history) damageCache(d dice) bool {
	h.fill()
	objects := filter(must.Get(filepath.Glob(h.cacheDir()+"/objects/*.*")), func(path string) bool { return filepath.Base(path)[0] != '.' })
	if len(objects) == 0 {
		return false
	}
	h.note("damage the cache")
	for n, path := range objects {
		text := must.Get(os.ReadFile(path))
		at := d.roll(fmt.Sprint("byte", n)) % uint64(len(text)+1)
		switch d.roll(n) % 8 {
		case 0:
			check(os.Remove(path))
		case 1:
			write(path, string(text[:at]))
		case 2:
			write(path, string(text[:at])+"?"+string(text[min(int(at)+1, len(text)):]))
		case 3:
			other, _ := os.ReadFile(objects[(n+1)%len(objects)]) // it may have been removed
			write(path, string(other))
		}
	}
	h.inClone(func() { h.execFromCache(false) })
	return true
}

// shrinkCache leaves room for about two results, so that later runs evict all the time.
func (h *history) shrinkCache(d dice) bool {
	h.cacheSize = "16KiB"
	h.note("limit the cache to %s", h.cacheSize)
	return h.switchAndBack(d)
}

func (h *history) emptyCache(dice) bool {
	h.note("dagrun prune --cache")
	if status := h.start(h.inputs, []string{"prune", "--cache"}).wait(); status != 0 {
		violate("prune failed", "exit status %d", status)
	}
	return true
}
