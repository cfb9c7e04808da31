//go:build unix

package histories

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// checkEvent judges an event before it is applied. The run was last active at the given time before this command.
func (h *history) checkEvent(c command, e event, since int) {
	i := h.lookup(e.name)
	if e.verb == "start" && i.once && !h.permitted[i.planID()] && (c.run.started[e.name] || h.crashed[e.name] != nil) {
		violate("once repeated", "%s started again without --rerun", i)
	}
	if (e.verb == "undo" || e.verb == "cleanup") && e.detail != "" && !c.run.receipts[e.detail] {
		violate("wrong values taken back", "the %s of %s removed %s, which its run never set out to make", e.verb, i, e.detail)
	}
	lasting := i.folder != "" && !i.stateless && !i.temporary()
	if c.verb() == "resume" && i.generates && !i.once && i.undo == "" {
		lasting = false // a plain build may be repeated, since its files are checked
	}
	if (e.verb == "start" || e.verb == "undo") && lasting && c.verb() != "exec" && !c.has("--despite-newer") {
		for _, newer := range h.newerThan(c.run) {
			if !newer.undone && newer.doneAt[e.name] > since && newer.outcomes[e.name] == succeeded {
				violate("newer run overwritten", "%s of %s, though run %s has done it since", e.verb, i, newer.id)
			}
		}
	}
}

func (h *history) newerThan(r *run) []*run { return h.runs[slices.Index(h.runs, r)+1:] }

// overwritten reports whether a newer run has replaced a product of r that no "sources" or "generates" lets dagrun judge.
func (h *history) overwritten(r *run) bool {
	for name, at := range r.doneAt {
		i := h.lookup(name)
		unknowable := i.folder == effectFolder && !i.temporary() && (!i.sources || name != i.String())
		startedSince := func(newer *run) bool { return newer.started[i.String()] && newer.lastActive > at }
		if unknowable && slices.ContainsFunc(h.newerThan(r), startedSince) {
			return true
		}
	}
	return false
}

// checkAttempt judges a command that has ended.
func (h *history) checkAttempt(r result, stdout string) {
	h.printed += stdout + r.stderr
	if strings.Contains(r.stderr, "using ") && strings.Contains(r.stderr, "***") {
		h.cover("secret masked")
	}
	h.checkSources(r)
	h.checkService(r)
	if strings.Contains(r.stderr, "by the model, verified") {
		h.cover("repair verified") // never, with no sandbox
	}
	if r.killed {
		return
	}
	if r.status < 0 || r.status > 2 || strings.Contains(r.stderr, "goroutine ") || strings.Contains(r.stderr, "DATA RACE") {
		violate("crash or hang", "exit status %d\n%s", r.status, r.stderr)
	}
	if r.status == 0 && h.explains(r) {
		violate("failure dropped", "exit status 0 after %v", r.failures())
	}
	if r.verb() == "apply" {
		return
	}
	h.checkOrder(r)
	h.checkStartedOnce(r)
	h.checkCleanups(r)
	switch {
	case r.status != 0:
	case r.verb() == "undo":
		h.checkUndone(r)
	default:
		h.checkSuccess(r)
	}
}

// explains reports whether the test caused a failure that nothing in the plan makes up for.
func (h *history) explains(r result) bool {
	standing := map[string]bool{}
	for _, e := range r.events {
		i := h.lookup(e.name)
		switch {
		case e.verb == "fail" && (e.detail == "cleanup" || r.verb() == "undo"):
			return true
		case e.verb == "fail" && !i.optional:
			standing[i.String()] = true
		case e.verb == "done": // by a fallback, or by a task that was up to date until its check failed
			delete(standing, i.String())
		}
	}
	return len(standing) > 0
}

// checkDeadEnd judges a failure that the test did not cause, and for which dagrun offers no flag.
func (h *history) checkDeadEnd(r result) {
	switch {
	case r.verb() == "undo" && !r.run.hasWorkToUndo() && !r.traced("undo") && !r.run.undone:
		// There was nothing to undo, and dagrun may point to a run that has something.
	case r.verb() == "exec" && r.metFlaw() && strings.Contains(r.stderr, "resume with --redo --rerun"):
		// A repair has outdated a "once" task. The way on is a resume, whatever the exec was given.
	case r.verb() == "undo":
		violate("undo stuck", "exit status %d, with no way forward", r.status)
	case !r.run.unreliable:
		violate(r.verb()+" stuck", "exit status %d, with no fault and no way forward", r.status)
	}
}

// checkOrder holds an exec to its pool and to "after".
func (h *history) checkOrder(r result) {
	if r.verb() != "exec" || r.run.unreliable {
		return
	}
	holder, started := "", map[*task]bool{}
	for _, e := range r.events {
		i := h.lookup(e.name)
		if e.verb != "start" {
			if e.name == holder && (e.verb == "done" || e.verb == "fail") {
				holder = ""
			}
			continue
		}
		if i.pooled && holder != "" {
			violate("pool exceeded", "%s started while %s ran", e.name, holder)
		}
		if i.pooled {
			holder = e.name
		}
		for other := range started {
			if slices.Contains(other.after, i.task) && !r.metFlaw() { // a repair repeats tasks
				violate("order broken", "%s started before %s", other.id, i)
			}
		}
		started[i.task] = true
	}
}

// checkCleanups demands that a command which did any work leaves nothing that its run's cleanups remove.
func (h *history) checkCleanups(r result) {
	hindered := slices.ContainsFunc(r.failures(), func(e event) bool {
		return e.detail == "cleanup" || e.detail == "undo" || h.lookup(e.name).secret
	})
	worked := r.traced("undo") || r.verb() != "undo" && (r.status == 0 || r.traced("start"))
	if hindered || !worked || len(r.run.temporary) == 0 {
		return
	}
	h.demandGone("cleanup left files", r.run.temporary)
	h.cover("cleanup checked")
	if r.verb() != "exec" {
		h.cover("cleanup checked after " + r.verb())
	}
}

func (h *history) checkUndone(r result) {
	if len(r.run.undoable) > 0 {
		h.cover("undo checked")
	}
	h.demandGone("undo left files", r.run.undoable)
	if repair := r.run.repair; repair != nil {
		if h.sources[repair.file] == repair.after {
			violate("undo left a repair", "%s still holds %q", repair.file, repair.after)
		}
		r.run.repair, r.run.undone = nil, true
	}
	maps.DeleteFunc(h.crashed, func(_ string, crashed *run) bool { return crashed == r.run && r.run.undone })
}

// demandGone empties the set, since a later run may make the same files again.
func (h *history) demandGone(kind string, files map[string]bool) {
	products := h.products()
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if _, left := products[file]; left {
			violate(kind, "%s is still there", file)
		}
	}
	clear(files)
}

var secretGeneration = regexp.MustCompile(`key#\d+`)

// checkSuccess holds an exec or a resume that gave exit status 0 to the files of a clean run.
func (h *history) checkSuccess(r result) {
	run := r.run
	run.completed = true
	if run.unreliable {
		return
	}
	m := model{h.inputs, run.outcomes, run.answers}
	m.stage = run.stage
	for name, o := range run.outcomes {
		if o == replaced && h.lastOutcomes[name] == succeeded || o == unfinished && !h.lookup(name).optional {
			run.outcomes[name] = succeeded // another run may have made it up to date; if none has, the files differ
		}
	}
	tasks := h.plan.selection(run.targets)
	rotated := run.generation != h.generation // which invalidates nothing on a resume
	products, expected := h.products(), m.files(tasks)
	same := func(a, b string) bool {
		return a == b || rotated && secretGeneration.ReplaceAllString(a, "key") == secretGeneration.ReplaceAllString(b, "key")
	}
	for _, file := range slices.Sorted(maps.Keys(expected)) {
		// A test that passed in this run still has, though another run has since written its own verdict.
		name, isVerdict := strings.CutPrefix(file, verdictFolder+"/")
		passed := isVerdict && r.verb() == "resume" && same(run.values[name], expected[file])
		// A restored test writes no verdict, but must have passed on the same inputs.
		passed = passed || isVerdict && h.cached(h.lookup(name).task) && h.verdicts[expected[file]]
		if !passed && !same(products[file], expected[file]) {
			violate("wrong files after "+r.verb(), "%s holds\n\t%s\nand after a clean run\n\t%s", file, products[file], expected[file])
		}
	}
	h.cover("files checked after " + r.verb())
	for _, i := range m.instances(tasks...) {
		// A parent that has completed takes back what its children did.
		if i.parent != nil && i.parent.undo != "" && i.folder != "" && !i.temporary() && run.started[i.String()] && !m.skipped(i) {
			run.undoable[i.product()] = true
		}
		if _, left := products[i.product()]; left && i.parent != nil && i.parent.cleanupStyle != "" && !m.skipped(i) {
			violate("cleanup left files", "%s is still there", i.product())
		}
	}
	if !rotated && len(h.newerThan(run)) == 0 {
		h.checkSkips(r, m, tasks)
	}
}

// checkSkips demands that an exec repeated no task whose fingerprint was that of its last success, and records the new ones.
func (h *history) checkSkips(r result, m model, tasks []*task) {
	current := fingerprints{m, h.executions, map[instance]string{}}
	for _, i := range m.instances(tasks...) {
		name := i.String()
		if !i.skippable() || m.skipped(i) {
			continue
		}
		failedCheck := slices.Contains(r.events, event{"fail", name, "check"})
		if r.verb() == "exec" && r.run.recordedBefore[name] == current.of(i) && !failedCheck {
			if r.run.started[name] {
				violate("needless repeat", "%s ran again on the same inputs", i)
			}
			h.cover("skip checked")
		}
		if m.outcomes[name] == succeeded {
			h.recorded[name] = current.of(i)
		}
	}
}

// checkNoLeak comes last, so that a leak does not hide the history's other violations.
func (h *history) checkNoLeak() {
	for line := range strings.Lines(h.printed) {
		if strings.Contains(line, secretMark) {
			violate("secret printed", "%s", line)
		}
	}
	for _, request := range h.server.Requests() {
		if strings.Contains(request.Body, secretMark) {
			violate("secret sent to the model", "%s", request.Text())
		}
	}
	if files := h.leaks(); files != nil {
		violate("secret stored", "in %s", strings.Join(files, ", "))
	}
}
