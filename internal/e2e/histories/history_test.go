//go:build unix

package histories

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"

	"example.com/dagrun/internal/must"
)

// A history is one project, what has been done to it, and what the test knows about it.
type history struct {
	*project
	plan *plan
	git  bool
	inputs
	reverts []func()

	runs         []*run
	refusedExec  bool           // since the latest run, so that a bare resume no longer means that run
	clock        int            // counts events
	executions   map[string]int // starts, by instance
	lastOutcomes map[string]outcome
	recorded     map[string]string // fingerprints of successes that nothing has disturbed
	crashed      map[string]*run   // "once" tasks whose outcome dagrun cannot know
	permitted    map[string]bool   // ids given to --rerun that have not started since

	// verdicts holds the values on which a task has succeeded, in any checkout.
	verdicts map[string]bool

	printed  string // by all commands
	log      []string
	coverage map[string]int
}

// A run is what the test knows about one of dagrun's.
type run struct {
	id         string
	targets    []*task
	stage      string
	restaged   bool // a resume was given --set, which dagrun may or may not have stored before it refused
	generation int  // of the secrets at its start

	recordedBefore map[string]string

	outcomes   map[string]outcome
	answers    map[string]string
	started    map[string]bool
	doneAt     map[string]int
	values     map[string]string // of its latest successes
	lastActive int
	receipts   map[string]bool // that its executions were to write
	undoable   map[string]bool // files that its undo must remove
	temporary  map[string]bool // files that its cleanups must remove
	repair     *edit           // that its undo must take back

	completed, undone bool
	// unreliable means that the person has taken the run's result out of dagrun's hands, as by an edit while it ran.
	// It may then fail or give anything, but later runs must still be right.
	unreliable bool
}

func (r *run) hasWorkToUndo() bool { return len(r.undoable)+len(r.temporary) > 0 || r.repair != nil }

// A violation is a broken invariant. It ends its history by a panic.
type violation struct{ kind, detail string }

func violate(kind, format string, args ...any) {
	panic(&violation{kind, fmt.Sprintf(format, args...)})
}

func newHistory(root string, seed uint64, without []string) *history {
	random := rand.New(rand.NewPCG(seed, 0))
	h := &history{
		project: newProject(root), git: random.IntN(2) == 0,
		inputs: inputs{
			sources: map[string]string{}, stage: defaultStage,
			variables: map[string]string{namedVariable: "eu", listVariable: "x y"},
		},
		executions: map[string]int{}, lastOutcomes: map[string]outcome{}, recorded: map[string]string{},
		crashed: map[string]*run{}, permitted: map[string]bool{}, verdicts: map[string]bool{}, coverage: map[string]int{},
	}
	h.plan = randomPlan(random, h.git)
	h.plan.useCache(seed, h.git)
	h.plan.tasks = slices.DeleteFunc(h.plan.tasks, func(t *task) bool { return slices.Contains(without, t.id) })
	for _, folder := range sourceFolders {
		h.sources[folder+"/main.txt"] = "v0 comment0\n"
	}
	h.save()
	if h.git {
		h.commit()
		h.note("git init, add and commit")
	}
	return h
}

// save writes the plan and the sources.
func (h *history) save() {
	files := h.plan.render()
	maps.Copy(files, h.sources)
	h.sync(files)
}

func (h *history) note(format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf(format, args...))
}

func (h *history) cover(what string) { h.coverage[what]++ }

func (h *history) newRun(targets []*task) *run {
	return &run{
		targets: targets, stage: h.stage, generation: h.generation, recordedBefore: maps.Clone(h.recorded),
		outcomes: map[string]outcome{}, answers: map[string]string{}, started: map[string]bool{}, doneAt: map[string]int{},
		values: map[string]string{}, receipts: map[string]bool{}, undoable: map[string]bool{}, temporary: map[string]bool{},
	}
}

// lookup finds the instance that a probe's name belongs to.
func (h *history) lookup(name string) instance {
	id, item, _ := strings.Cut(strings.TrimSuffix(name, fallbackSuffix), ".")
	all := withChildren(h.plan.tasks)
	return instance{all[slices.IndexFunc(all, func(t *task) bool { return t.id == id })], item}
}

// owner finds the instance that a point belongs to.
func (h *history) owner(point string) instance {
	return h.lookup(point[:strings.LastIndex(point, ".")])
}

// A fault is something that happens when a script reaches a point. With neither kill nor meanwhile, the script fails.
type fault struct {
	point     string // NAME.PHASE, or "" for no fault
	kill      bool
	meanwhile func()
}

func (f fault) holds() bool { return f.kill || f.meanwhile != nil }

// A command is a request to dagrun on behalf of a run.
type command struct {
	run   *run
	args  []string
	fault fault
	// stubborn gives up at the first refusal. keep answers an offer of --redo with --keep.
	stubborn, keep bool
	mayEdit        *edit
}

func (c command) verb() string         { return c.args[0] }
func (c command) has(flag string) bool { return slices.Contains(c.args, flag) }

// A result is how a command ended.
type result struct {
	command
	status int
	stderr string
	events []event
	killed bool
}

// failures lists the failures that the test caused.
func (r result) failures() []event {
	return slices.DeleteFunc(slices.Clone(r.events), func(e event) bool { return e.verb != "fail" })
}

func (r result) traced(verb string) bool {
	return slices.ContainsFunc(r.events, func(e event) bool { return e.verb == verb })
}

// attempt runs the command once, and checks what must hold however it ends.
func (h *history) attempt(c command) result {
	r := result{command: c}
	marker := h.control("fail." + c.fault.point)
	if c.fault.holds() {
		marker = h.control("hold." + c.fault.point)
	}
	if c.fault.holds() || strings.HasSuffix(c.fault.point, ".service") {
		c.args = append(slices.Clone(c.args), "-j1") // so that nothing else is half done
	}
	write(marker, "")
	for name, answer := range c.run.answers {
		write(h.control("answer."+name), answer+"\n")
	}
	for _, arg := range c.args {
		if id, found := strings.CutPrefix(arg, "--rerun="); found {
			h.permitted[id] = true
		}
	}
	h.note("dagrun %s", strings.Join(c.args, " "))
	running := h.start(h.inputs, c.args)
	defer running.kill()
	held := c.fault.holds() && h.awaitHold(running)
	if held {
		check(os.Remove(marker))
		h.observe(&r)
		h.interrupt(&r, running)
	}
	r.status, r.stderr = running.wait(), running.stderr.String()
	check(os.RemoveAll(marker))
	h.observe(&r)
	h.observeRestores(r)
	if c.verb() == "undo" && r.traced("cleanup") {
		c.run.undone = true
	}
	h.note("    exit status %d", r.status)
	if r.status != 0 && !r.killed || *verbose {
		h.note("    | %s", strings.ReplaceAll(strings.TrimSpace(r.stderr), "\n", "\n    | "))
	}
	h.checkAttempt(r, running.stdout.String())
	return r
}

// interrupt does what the fault asks for, while a script is held.
func (h *history) interrupt(r *result, running *process) {
	if !r.fault.kill {
		h.note("    held at %s", r.fault.point)
		r.fault.meanwhile()
		h.note("    released %s", r.fault.point)
		must.Get(h.release.WriteString("\n"))
		return
	}
	h.note("    kill -9 at %s", r.fault.point)
	h.cover("kill")
	running.kill()
	r.killed = true
	if victim := h.owner(r.fault.point); victim.once && r.verb() != "undo" {
		h.crashed[victim.String()] = r.run
		h.cover("kill in a once task")
	}
}

// observe takes in the new run, if the command made one, and the new events.
func (h *history) observe(r *result) {
	if r.run.id == "" {
		for _, id := range h.runIDs() {
			if !slices.ContainsFunc(h.runs, func(known *run) bool { return known.id == id }) {
				r.run.id, h.runs = id, append(h.runs, r.run)
			}
		}
		h.refusedExec = r.run.id == ""
	}
	events := h.newEvents()
	var summary []string
	for _, e := range events {
		if e.verb != "wrote" && e.verb != "done" && e.verb != "served" {
			summary = append(summary, strings.TrimSpace(e.verb+" "+e.name+" "+e.detail))
		}
	}
	if summary != nil {
		h.note("    %s", strings.Join(summary, ", "))
	}
	since := r.run.lastActive
	for _, e := range events {
		h.checkEvent(r.command, e, since)
		h.apply(r.run, e)
	}
	r.events = append(r.events, events...)
}

// apply updates what the test knows.
func (h *history) apply(r *run, e event) {
	h.clock++
	r.lastActive = h.clock
	i := h.lookup(e.name)
	settle := func(o outcome) { r.outcomes[i.String()], h.lastOutcomes[i.String()] = o, o }
	switch e.verb {
	case "when":
		r.answers[e.name] = e.detail
	case "start":
		settle(unfinished)
		h.executions[e.name]++
		r.started[e.name], r.receipts[e.detail] = true, true
		delete(h.recorded, i.String())
		delete(h.crashed, e.name)
		delete(h.permitted, i.planID())
	case "wrote":
		if i.cleanup || i.inside != nil && !i.inside.service {
			r.temporary[e.detail] = true
		} else if i.undo != "" {
			r.undoable[e.detail] = true
		}
	case "done":
		settle(succeeded)
		r.doneAt[e.name], r.values[e.name] = h.clock, e.detail
		h.verdicts[e.detail] = true
		if e.name != i.String() {
			settle(replaced)
			h.cover("fallback taken")
		}
	case "fail":
		if e.detail == "check" {
			h.forget(i)
		}
		if e.detail == "check" && i.optional {
			settle(unfinished)
		}
	case "undo":
		r.undone = true
		h.forget(i)
	case "cleanup":
		h.executions[e.name]++
		delete(r.temporary, i.product())
	}
}

// forget stops expecting that i, or any child of it, is up to date.
func (h *history) forget(i instance) {
	maps.DeleteFunc(h.recorded, func(name, _ string) bool { return name == i.String() || h.lookup(name).parent == i.task })
}

// forgetBuiltOnUndoable stops expecting a skip of any task that builds on what an undo of the run takes back.
func (h *history) forgetBuiltOnUndoable(r *run) {
	undoable := filter(h.plan.selection(r.targets), func(t *task) bool { return t.undo != "" })
	maps.DeleteFunc(h.recorded, func(name, _ string) bool {
		return slices.ContainsFunc(h.plan.selection([]*task{h.lookup(name).task}), func(t *task) bool {
			return slices.Contains(undoable, t) || slices.Contains(undoable, t.parent)
		})
	})
}

// advicePattern tells an id from the next word of a sentence by its digit.
var advicePattern = regexp.MustCompile(`--(reload|redo|despite-newer)\b|--rerun ['"]?([\w/\[\]-]*\d[\w/\[\]-]*)`)

// advice lists the flags that a refusal offers and the command lacks.
func (r result) advice() (flags []string) {
	for _, match := range advicePattern.FindAllStringSubmatch(r.stderr, -1) {
		flag := "--" + match[1]
		if match[2] != "" {
			flag = "--rerun=" + match[2]
		} else if flag == "--redo" && r.keep {
			flag = "--keep"
		}
		if !r.has(flag) && !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	return flags
}

// pursue runs the command, and again with what each refusal offers. It must then succeed, or fail for a reason that the test gave it.
func (h *history) pursue(c command) result {
	for {
		r := h.attempt(c)
		if r.status == 0 || r.killed || h.explains(r) {
			return r
		}
		advice := r.advice()
		if advice == nil {
			h.checkDeadEnd(r)
			return r
		}
		if c.stubborn {
			return r
		}
		for _, flag := range advice {
			name, _, _ := strings.Cut(flag, "=")
			h.cover(c.verb() + " " + name)
		}
		c.args = slices.Concat(c.args, advice)
		c.run.unreliable = c.run.unreliable || c.has("--keep") || c.has("--despite-newer") && h.overwritten(c.run)
		if c.verb() == "exec" && c.run.id != "" {
			c.run = h.newRun(c.run.targets)
		}
	}
}

// exec starts a new run of the targets, or of every task.
func (h *history) exec(targets []*task, c command) result {
	c.run = h.newRun(targets)
	c.args = slices.Concat([]string{"exec"}, ids(targets), c.args)
	if h.stage != defaultStage {
		c.args = append(c.args, "--set", parameter+"="+h.stage)
	}
	return h.pursue(c)
}

// address gives the words that name a run: none for the latest.
func (h *history) address(r *run) []string {
	if r == h.runs[len(h.runs)-1] && !h.refusedExec {
		return nil
	}
	return []string{r.id}
}
