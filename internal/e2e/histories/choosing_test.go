//go:build unix

package histories

import (
	"maps"
	"slices"
	"strings"
)

// How a second task includes the plan of the first.
const (
	twinAlike = "alike"
	twinGated = "with a condition of its own"
)

const twinSuffix = "-twin"

// addTwins includes some plans a second time, and has some matrices need only the counterparts of their combinations.
// Neither changes what a run must leave.
func (g *generator) addTwins(p *plan) {
	for _, t := range p.tasks {
		if t.kind == includeKind && t.cleanupStyle == "" && t.undo == "" && !t.check && t.when == "" {
			t.twin = g.sometimes(100, twinAlike, twinGated)
		}
	}
	for _, t := range withChildren(p.tasks) {
		for _, other := range t.dependencies {
			if !other.hasMatrix() || t.folder == "" || t.cleanup || t.counterpart != nil || slices.Contains(t.references, other) {
				continue
			}
			if !t.hasMatrix() && !t.referenced && t.parent == nil {
				t.staticMatrix, t.list = other.staticMatrix, other.list
			}
			if t.hasMatrix() && t.staticMatrix == other.staticMatrix {
				// The other may itself wait for only one combination of a matrix that it offers.
				waitedFor := func(read *task) bool {
					return read != other && (!read.hasMatrix() || !slices.Contains(other.offers(), read))
				}
				t.counterpart, t.reads = other, filter(t.reads, waitedFor)
			}
		}
	}
}

// dependencyIDs gives the names by which t asks for its dependencies.
func (t *task) dependencyIDs() (names []string) {
	for _, other := range t.dependencies {
		switch {
		case other == t.counterpart:
			names = append(names, other.id+"[${{ matrix.ITEM }}]")
		case other.twin != "":
			names = append(names, other.id+twinSuffix)
		default:
			names = append(names, other.id)
		}
	}
	return names
}

func (t *task) twinText(first taskText) taskText {
	twin := taskText{ID: t.id + twinSuffix, Plan: first.Plan, Dependencies: first.Dependencies, After: first.After}
	if t.twin == twinGated {
		twin.When = "true"
	}
	return twin
}

// execAffected commits a project that is up to date, and changes it. To run only what is affected must then leave what a clean run does.
func (h *history) execAffected(d dice) bool {
	if !h.git {
		return false
	}
	whole := h.exec(nil, command{})
	if whole.status != 0 {
		return true
	}
	h.commit()
	h.note("git add and commit")
	if !d.chance("source", 60) || !h.editSource(d) {
		h.editTask(d)
	}
	// It is held to the files here. What it leaves up to date differs from what a whole run would.
	c := command{run: h.newRun(nil), args: []string{"exec", "--affected", "HEAD", "--set", parameter + "=" + h.stage}}
	c.run.unreliable, c.run.answers = true, maps.Clone(whole.run.answers)
	if r := h.attempt(c); r.status != 0 {
		violate("affected run failed", "exit status %d", r.status)
	}
	products, expected := h.products(), model{inputs: h.inputs, answers: c.run.answers}.files(h.plan.selection(nil))
	for _, file := range slices.Sorted(maps.Keys(expected)) {
		mayBeRestored := h.plan.cache && strings.HasPrefix(file, verdictFolder+"/") // a restored test leaves no verdict
		if products[file] != expected[file] && !mayBeRestored {
			violate("affected task left out", "%s holds\n\t%s\nand after a clean run\n\t%s", file, products[file], expected[file])
		}
	}
	if len(c.run.started) < len(h.instances(filter(h.plan.selection(nil), (*task).hasAction)...)) {
		h.cover("unaffected task left out")
	}
	return true
}

// checkStartedOnce demands that an exec does the tasks of a plan once, however many tasks include it.
func (h *history) checkStartedOnce(r result) {
	if r.verb() != "exec" || r.metFlaw() {
		return
	}
	started := map[string]bool{}
	for _, e := range r.events {
		if i := h.lookup(e.name); e.verb == "start" && i.parent != nil && i.parent.twin != "" && !strings.HasSuffix(e.name, fallbackSuffix) {
			if started[e.name] {
				violate("shared task repeated", "%s started twice", i)
			}
			started[e.name] = true
		}
	}
}
