//go:build unix

package histories

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
)

// An operation is something that a person does to a project. It reports whether the project's state allowed it.
type operation struct {
	name   string
	weight int
	do     func(*history, dice) bool
}

// changes alter what a run would work on.
var changes = []operation{
	{"edit a source", 8, (*history).editSource},
	{"revert", 4, (*history).revert},
	{"damage an output", 3, (*history).damageOutput},
	{"change a variable", 5, (*history).changeVariable},
	{"change the parameter", 3, (*history).changeParameter},
	{"rotate the secrets", 3, (*history).rotateSecrets},
	{"flip a switch", 4, (*history).flipSwitch},
	{"edit a task", 4, (*history).editTask},
	{"add or remove a task", 1, (*history).addOrRemoveTask},
	{"copy the checkout", 2, (*history).copyCheckout},
}

// commands run dagrun.
var commands = []operation{
	{"exec", 6, (*history).plainExec},
	{"exec with a fault", 10, (*history).faultyExec},
	{"resume", 22, (*history).resume},
	{"undo", 7, (*history).undo},
	{"overlap two runs", 2, (*history).overlap},
	{"edit during a run", 1, (*history).editDuringRun},
	{"lose a checked effect", 6, (*history).loseEffect},
	{"exec against a variable", 2, (*history).execAgainstVariable},
	{"exec what is affected", 3, (*history).execAffected},
	{"repair unattended", 2, (*history).repairUnattended},
	{"repair later", 2, (*history).repairLater},
	{"repair in vain", 1, (*history).repairInVain},
}

// A step does the first of its operations that the project's state allows.
type step struct {
	operations []operation
	dice       dice
}

func randomSteps(seed uint64) (steps []step) {
	random := rand.New(rand.NewPCG(seed, 1))
	for range 3 + random.IntN(3) {
		steps = append(steps, randomStep(random, commands))
		for range random.IntN(3) {
			steps = append(steps, randomStep(random, changes))
		}
	}
	return withCacheSteps(seed, steps)
}

func randomStep(random *rand.Rand, operations []operation) step {
	rank := map[string]float64{}
	for _, o := range operations {
		rank[o.name] = random.ExpFloat64() / float64(o.weight)
	}
	order := slices.SortedFunc(slices.Values(operations), func(a, b operation) int { return cmp.Compare(rank[a.name], rank[b.name]) })
	return step{order, dice(random.Uint64())}
}

func (h *history) take(s step) {
	for _, o := range s.operations {
		if o.do(h, s.dice) {
			h.cover(o.name)
			return
		}
	}
}

// settle ends every history: with no more faults, following dagrun's advice must lead to success.
func (h *history) settle() {
	if runs := h.resumable(); len(runs) > 0 {
		h.resumeRun(runs[len(runs)-1], false, command{})
	}
	h.exec(nil, command{})
	h.checkNoLeak()
}

// dice answer a question by its label, not by its turn. So a step makes the same choices when shrinking has removed others.
type dice uint64

func (d dice) roll(label any) uint64 {
	sum := sha256.Sum256(fmt.Appendln(nil, uint64(d), label))
	return binary.BigEndian.Uint64(sum[:])
}

func (d dice) chance(label string, percent uint64) bool { return d.roll(label)%100 < percent }

func pick[T any](d dice, label string, choices []T) T {
	return slices.MinFunc(choices, func(a, b T) int { return cmp.Compare(d.roll(fmt.Sprint(label, a)), d.roll(fmt.Sprint(label, b))) })
}

func (t *task) String() string { return t.id }

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func (h *history) allInstances() []instance { return h.instances(h.plan.selection(nil)...) }

// set changes an entry of the sources or the variables so that revert can take it back. An empty value removes it.
func (h *history) set(entries map[string]string, name, value string) {
	old := entries[name]
	h.reverts = append(h.reverts, func() { h.assign(entries, name, old) })
	h.assign(entries, name, value)
}

func (h *history) assign(entries map[string]string, name, value string) {
	h.note("set %s to %q", name, value)
	entries[name] = value
	if value == "" {
		delete(entries, name)
	}
	h.save()
}

func (h *history) editSource(d dice) bool {
	readers := filter(h.allInstances(), func(i instance) bool { return i.source != "" })
	if len(readers) == 0 {
		return false
	}
	folder := pick(d, "reader", readers).source
	main, extra := folder+"/main.txt", folder+"/extra.txt"
	switch fresh := d.roll("text") % 1000; {
	case d.chance("comment", 25):
		h.set(h.sources, main, fmt.Sprintf("%s comment%d\n", strings.Fields(h.sources[main])[0], fresh))
	case d.chance("content", 75):
		h.set(h.sources, main, fmt.Sprintf("v%d comment0\n", fresh))
	case h.sources[extra] == "":
		h.set(h.sources, extra, "extra\n")
	default:
		h.set(h.sources, extra, "")
	}
	return true
}

// revert takes back the latest change that has not been taken back.
func (h *history) revert(dice) bool {
	if len(h.reverts) == 0 {
		return false
	}
	last := len(h.reverts) - 1
	h.reverts[last]()
	h.reverts = h.reverts[:last]
	return true
}

func (h *history) damageOutput(d dice) bool {
	products := h.products()
	built := filter(h.allInstances(), func(i instance) bool { return i.generates && products[i.product()] != "" })
	if len(built) == 0 {
		return false
	}
	victim := pick(d, "output", built)
	h.forget(victim)
	if d.chance("delete", 50) {
		h.note("delete %s", victim.product())
		check(os.Remove(h.path(victim.product())))
	} else {
		h.note("tamper with %s", victim.product())
		write(h.path(victim.product()), "tampered\n")
	}
	return true
}

var variableValues = map[string][]string{
	namedVariable:    {"eu", "us", ""},
	listVariable:     {"x y", "x", "z x"},
	declaredVariable: {"gcc", "clang", ""},
	builtinVariable:  {"linux", "plan9", ""},
}

func (h *history) changeVariable(d dice) bool {
	text := fmt.Sprint(h.written)
	used := filter(slices.Collect(maps.Keys(variableValues)), func(name string) bool { return strings.Contains(text, name) })
	if len(used) == 0 {
		return false
	}
	name := pick(d, "variable", used)
	others := filter(variableValues[name], func(value string) bool { return value != h.variables[name] })
	h.set(h.variables, name, pick(d, "value", others))
	return true
}

func otherStage(stage string) string {
	if stage == defaultStage {
		return "prod"
	}
	return defaultStage
}

func (h *history) changeParameter(dice) bool {
	h.stage = otherStage(h.stage)
	h.note("want %s=%s", parameter, h.stage)
	return true
}

func (h *history) rotateSecrets(dice) bool {
	if !slices.ContainsFunc(h.allInstances(), func(i instance) bool { return i.secret || i.secretName != "" }) {
		return false
	}
	h.generation++
	h.note("rotate the secrets")
	return true
}

func (h *history) flipSwitch(d dice) bool {
	gates := filter(h.allInstances(), func(i instance) bool { return i.when == whenSwitch })
	if len(gates) == 0 {
		return false
	}
	gate := pick(d, "switch", gates)
	h.note("flip the switch of %s", gate)
	marker := h.control("off." + gate.String())
	if os.Remove(marker) != nil {
		write(marker, "")
	}
	return true
}

// editTask changes a script, in its plan file or in its own.
func (h *history) editTask(d dice) bool {
	t := pick(d, "task", filter(h.plan.selection(nil), (*task).hasAction))
	revise := func(by int) {
		t.revision += by
		h.note("edit %s to revision %d", t, t.revision)
		h.save()
	}
	h.reverts = append(h.reverts, func() { revise(-1) })
	revise(1)
	return true
}

// addOrRemoveTask takes a task out of the plan, or puts back the one that is out.
func (h *history) addOrRemoveTask(d dice) bool {
	candidates := filter(h.plan.tasks, func(t *task) bool { return t.absent })
	if len(candidates) == 0 {
		candidates = filter(h.plan.tasks, func(t *task) bool {
			return h.plan.removable(t) && !slices.ContainsFunc(h.runs, func(r *run) bool { return slices.Contains(r.targets, t) })
		})
	}
	if len(candidates) == 0 {
		return false
	}
	t := pick(d, "task", candidates)
	t.absent = !t.absent
	h.note("%s is absent from the plan: %t", t, t.absent)
	h.save()
	return true
}

// copyCheckout goes on in a copy, state folder and all.
func (h *history) copyCheckout(d dice) bool {
	original := h.dir
	h.shell(`cp -R . "$PWD-copy"`)
	h.dir += "-copy"
	h.note("go on in a copy of the checkout")
	if d.chance("delete", 50) {
		h.note("delete the original")
		check(os.RemoveAll(original))
	}
	return true
}

func (h *history) randomTargets(d dice) []*task {
	if !d.chance("targets", 25) {
		return nil
	}
	return []*task{pick(d, "target", filter(h.plan.present(), func(t *task) bool { return !t.service }))}
}

// points lists where the scripts of a run can be held or failed.
func (h *history) points(targets []*task, holding bool) (points []string) {
	for _, i := range h.instances(h.plan.selection(targets)...) {
		// Work that is half done arms no cleanup, and gives an undo no output to read.
		canBreakLate := !i.cleanup && i.undo != byOutput
		for phase, possible := range map[string]bool{
			"start": i.hasAction(), "end": i.hasAction() && canBreakLate,
			"check": i.check && !holding, "cleanup": i.cleanupStyle != "",
			"service": !holding && i.folder != "" && !i.optional && !i.service && i.services() != nil,
		} {
			if possible {
				points = append(points, i.String()+"."+phase)
			}
		}
	}
	return points
}

// randomFault leans towards late tasks, which leave more completed work for a resume to judge.
func (h *history) randomFault(d dice, targets []*task) fault {
	kill := d.chance("kill", 35)
	points := h.points(targets, kill)
	once := filter(points, func(point string) bool { return h.owner(point).once })
	if kill && len(once) > 0 && d.chance("once", 50) {
		points = once
	}
	order := withChildren(h.plan.tasks)
	point := slices.MaxFunc([]string{pick(d, "one", points), pick(d, "other", points)}, func(a, b string) int {
		return slices.Index(order, h.owner(a).task) - slices.Index(order, h.owner(b).task)
	})
	return fault{point: point, kill: kill}
}

func (h *history) plainExec(d dice) bool {
	targets := h.randomTargets(d)
	r := h.exec(targets, command{stubborn: d.chance("stubborn", 20)})
	if r.status == 0 && d.chance("again", 30) {
		h.exec(targets, command{})
	}
	return true
}

func (h *history) faultyExec(d dice) bool {
	targets := h.randomTargets(d)
	c := command{fault: h.randomFault(d, targets)}
	if d.chance("keep going", 30) {
		c.args = []string{"--keep-going"}
	}
	h.exec(targets, c)
	return true
}

func (h *history) resumable() []*run {
	return filter(h.runs, func(r *run) bool { return !r.completed && !r.undone })
}

// chooseRun mostly gives the latest.
func chooseRun(d dice, runs []*run) *run {
	if d.chance("older", 25) {
		return runs[d.roll("run")%uint64(len(runs))]
	}
	return runs[len(runs)-1]
}

func (h *history) resume(d dice) bool {
	runs := h.resumable()
	if len(runs) == 0 {
		return false
	}
	r := chooseRun(d, runs)
	if len(h.newerThan(r)) > 0 && !d.chance("overtaken", 40) {
		return false
	}
	c := command{stubborn: d.chance("stubborn", 10), keep: d.chance("keep", 10)}
	if d.chance("fault", 35) {
		c.fault = h.randomFault(d, r.targets)
	}
	h.resumeRun(r, d.chance("set", 70), c)
	return true
}

func (h *history) resumeRun(r *run, restage bool, c command) {
	c.run, c.args = r, append([]string{"resume"}, h.address(r)...)
	if restage && r.stage != h.stage {
		r.stage, r.restaged = h.stage, true
		h.cover("resume --set")
	}
	if r.restaged {
		c.args = append(c.args, "--set", parameter+"="+r.stage)
	}
	h.pursue(c)
}

// undo takes a run back, perhaps after an attempt that fails or is killed.
func (h *history) undo(d dice) bool {
	runs := filter(h.runs, func(r *run) bool { return r.hasWorkToUndo() && !r.undone })
	if len(runs) == 0 {
		return false
	}
	r := chooseRun(d, runs)
	c := command{run: r, args: append([]string{"undo", "--yes"}, h.address(r)...)}
	if r.repair != nil {
		c.mayEdit = r.repair.reversed()
		defer h.mendFlaws()
	}
	h.forgetBuiltOnUndoable(r)
	var points []string
	for name := range r.started {
		if i := h.lookup(name); i.undo != "" {
			points = append(points, name+".undo")
		} else if i.secret {
			points = append(points, name+".start")
		}
	}
	if points != nil && d.chance("fault", 35) {
		troubled := c
		troubled.fault = fault{point: pick(d, "point", points), kill: d.chance("kill", 40)}
		if h.pursue(troubled).status == 0 {
			return true
		}
	}
	h.pursue(c)
	return true
}

// overlap holds one run in a task while a second, perhaps with other values, runs from start to end.
func (h *history) overlap(d dice) bool {
	differ := d.chance("differ", 60)
	// The second run would wait for a lock of the first. Without one, it is a race which of two different executions is recorded.
	points := filter(h.points(nil, true), func(point string) bool {
		i := h.owner(point)
		return !i.pooled && !i.once && (!differ || !i.sources) && !strings.HasSuffix(point, ".cleanup")
	})
	if len(points) == 0 {
		return false
	}
	var second *run
	r := h.exec(nil, command{fault: fault{point: pick(d, "point", points), meanwhile: func() {
		first, stage, changed := h.runs[len(h.runs)-1], h.stage, false
		// The second run overwrites the files of the first, and its cleanups remove them.
		first.unreliable = differ || slices.ContainsFunc(h.allInstances(), func(i instance) bool { return i.temporary() })
		clear(first.recordedBefore)
		if differ {
			changed = d.chance("variable", 50) && h.changeVariable(d)
		}
		if differ && !changed {
			h.changeParameter(d)
		}
		second = h.exec(h.randomTargets(d), command{}).run
		h.stage = stage
		if changed {
			h.revert(d)
		}
	}}})
	if second != nil {
		h.cover("runs overlapped")
		// Of a task that both runs did, dagrun need not know whose execution came last.
		maps.DeleteFunc(h.recorded, func(name, _ string) bool {
			return r.run.started[name] && (second.started[name] || second.outcomes[name] == succeeded) // the latter by a restore
		})
	}
	return true
}

func (h *history) editDuringRun(d dice) bool {
	h.exec(nil, command{fault: fault{point: pick(d, "point", h.points(nil, true)), meanwhile: func() {
		h.runs[len(h.runs)-1].unreliable = h.editSource(d)
	}}})
	return true
}

// loseEffect removes an undeclared product that a "check" looks for. One exec may fail on that, and the next must not.
func (h *history) loseEffect(d dice) bool {
	products := h.products()
	guards := filter(h.allInstances(), func(i instance) bool {
		guarded := i.checked()
		return i.check && guarded.folder == effectFolder && guarded.gates() == nil && products[guarded.product()] != ""
	})
	if len(guards) == 0 {
		return false
	}
	guard := pick(d, "guard", guards)
	h.note("delete %s", guard.checked().product())
	check(os.Remove(h.path(guard.checked().product())))
	h.forget(guard)
	r := h.exec(nil, command{})
	if r.status != 0 {
		r = h.exec(nil, command{})
	}
	if r.status != 0 && r.advice() == nil { // a "once" task that a kill left unknown rightly stops every exec
		violate("exec stuck", "the check of %s fails, and its task is never done again", guard)
	}
	return true
}

// execAgainstVariable sets the parameter's variable and gives no --set. That is refused, and a resume must not then claim success.
func (h *history) execAgainstVariable(dice) bool {
	if len(h.runs) == 0 || len(h.resumable()) > 0 {
		return false
	}
	in := h.inputs
	in.variables = maps.Clone(in.variables)
	in.variables[parameter] = otherStage(defaultStage)
	h.note("%s=%s dagrun exec; dagrun resume", parameter, in.variables[parameter])
	if h.start(in, []string{"exec"}).wait() == 0 {
		violate("variable ignored", "exit status 0, though %s differs from the parameter's default", parameter)
	}
	if h.start(h.inputs, []string{"resume"}).wait() == 0 {
		violate("refusal forgotten", "a bare resume gave exit status 0 after an exec that was refused")
	}
	h.refusedExec = true
	return true
}
