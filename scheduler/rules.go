package scheduler

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// review is the judgement of a model's proposal, and the one place that says what a model may do to a run.
type review struct {
	c      *Core
	anchor int32
	// patch is the proposal as it would be applied.
	patch *plan.Patch
	// problems rule it out. needsYes are what only a person can allow.
	problems, needsYes []string
}

func (r *review) refuse(format string, args ...any) {
	r.problems = append(r.problems, fmt.Sprintf(format, args...))
}

func (r *review) ask(format string, args ...any) {
	r.needsYes = append(r.needsYes, fmt.Sprintf(format, args...))
}

// Adopt returns a copy of tasks, marked at every depth as written by a model.
func Adopt(tasks []plan.Task) []plan.Task {
	adopted := make([]plan.Task, len(tasks))
	for i := range tasks {
		adopted[i] = fields.Rename(&tasks[i], func(id string) string { return id })
		adopted[i].Walk(func(t *plan.Task) {
			t.Origin = &plan.Origin{Model: true, Confined: len(t.Env) > 0 || t.Dir != "" || t.Shell != ""}
		})
	}
	return adopted
}

// Vet judges what a model's own tasks ask for. Nothing allows the problems; a person's yes allows the rest.
func Vet(tasks []plan.Task, cfg *Config) (problems, needsYes []string) {
	for i := range tasks {
		tasks[i].Walk(func(t *plan.Task) {
			if forbidden := fieldsSet(t, "Plan", "Secrets", "Params", "Interactive", "Queue"); forbidden != "" {
				problems = append(problems, fmt.Sprintf("task %q has %s, which only a person's task may have", t.ID, forbidden))
			}
			if powers := fieldsSet(t, "Run", "Check", "When", "Undo", "Cleanup", "Env", "Dir", "Shell", "Sources", "Generates"); powers != "" && !cfg.AllowShell {
				needsYes = append(needsYes, fmt.Sprintf("task %q has its own %s (--allow-shell allows this)", t.ID, powers))
			}
		})
	}
	return problems, needsYes
}

// fieldsSet lists those of the named fields that t sets, as a plan spells them.
func fieldsSet(t *plan.Task, names ...string) string {
	var set []string
	for _, name := range names {
		field := reflect.ValueOf(t).Elem().FieldByName(name)
		if empty := field.IsZero() || (field.Kind() == reflect.Map || field.Kind() == reflect.Slice) && field.Len() == 0; !empty {
			set = append(set, strings.ToLower(name))
		}
	}
	return strings.Join(set, ", ")
}

// mayChange reports whether a model may replace, skip, remove or rewrite a task unasked.
func mayChange(t *plan.Task) bool { return !isPersons(t) || t.Replaceable }

// decisions lists what review could accept for an incident.
func (c *Core) decisions(req request) []plan.Decision {
	if req.cause == plan.CauseMonitor {
		return []plan.Decision{plan.DecideRevise, plan.DecideAbort}
	}
	t := c.nodes[req.node].task
	var decisions []plan.Decision
	if !c.spent(req.node) {
		decisions = append(decisions, plan.DecideRetry, plan.DecideFix)
	}
	if mayChange(t) || c.cfg.Attended {
		decisions = append(decisions, plan.DecideReplace)
		if c.whyNeeded(req.node, c.find) == "" {
			decisions = append(decisions, plan.DecideSkip)
		}
	}
	return append(decisions, plan.DecideAbort)
}

// spent reports whether a task must not be started again.
func (c *Core) spent(i int32) bool {
	n := &c.nodes[i]
	return n.task.Once && n.is(started) && n.task.HasAction()
}

// whyNeeded says why a task cannot be dropped from the graph that find describes, or "".
func (c *Core) whyNeeded(i int32, find func(id string) *plan.Task) string {
	n := &c.nodes[i]
	if n.task.Check != nil {
		return "it has a check"
	}
	if n.task.Confirm != "" && n.phase != phaseAttempt {
		return "its question has not been answered"
	}
	for source := i; source != none; source = c.owner(source) {
		id := c.nodes[source].task.ID
		for _, next := range c.nodes[source].dependents {
			if reader := find(c.nodes[next].task.ID); c.inRun(next) && !reader.From().Dropped && reads(reader, id) {
				return fmt.Sprintf("task %q reads its output", reader.ID)
			}
		}
		if owner := c.owner(source); owner != none && !givesOutput(c.nodes[owner].task, id) {
			break
		}
	}
	return ""
}

func givesOutput(owner *plan.Task, member string) bool {
	o := owner.From()
	return o.Join == plan.JoinMatrix || len(o.Members) > 0 && o.Members[len(o.Members)-1] == member
}

func reads(reader *plan.Task, id string) (found bool) {
	reader.Walk(func(t *plan.Task) {
		fields.EachRef(t, func(_ fields.Piece, ref refs.Ref) { found = found || ref.Name == id && readsOutput(ref) })
	})
	return found
}

func (c *Core) review(req request, proposal *plan.Patch) *review {
	r := &review{c: c, anchor: req.node, patch: &plan.Patch{
		Author: plan.Model, Cause: req.cause, Task: c.nodes[req.node].task.ID, Decision: proposal.Decision,
		Reason: proposal.Reason, Reasoning: proposal.Reasoning, Remove: proposal.Remove,
	}}
	r.problems, r.needsYes = Vet(slices.Concat(proposal.Tasks, proposal.Update), &c.cfg)
	r.decision(proposal)
	// Each step relies on those before it.
	for _, step := range []func(){
		func() { r.newTasks(proposal.Tasks) }, func() { r.rewrites(proposal.Update) }, r.validate, r.drops, r.tools, r.commands,
	} {
		if r.problems == nil {
			step()
		}
	}
	return r
}

func (r *review) decision(proposal *plan.Patch) {
	t, decision := r.c.nodes[r.anchor].task, r.patch.Decision
	adds := decision == plan.DecideFix || decision == plan.DecideReplace
	if r.patch.Cause == plan.CauseMonitor {
		if decision == plan.DecideReplace || decision == plan.DecideSkip {
			r.refuse("task %q has completed, and cannot be changed; decide revise", t.ID)
		}
		r.patch.Decision = plan.DecideRevise
		return
	}
	switch {
	case !adds && decision != plan.DecideRetry && decision != plan.DecideSkip:
		r.refuse("%q is not a decision; use retry, fix, replace, skip or abort", decision)
	case adds && len(proposal.Tasks) == 0:
		r.refuse("%s needs at least one new task", decision)
	case !adds && len(proposal.Tasks) > 0 && len(proposal.Update) == 0:
		r.refuse("%s adds no tasks; to run new tasks first, decide fix", decision)
	case (decision == plan.DecideRetry || decision == plan.DecideFix) && r.c.spent(r.anchor):
		r.refuse(`task %q is "once", and must not be started again`, t.ID)
	case (decision == plan.DecideReplace || decision == plan.DecideSkip) && !mayChange(t):
		r.ask("it would %s %q, a person's task that is not replaceable", decision, t.ID)
	}
}

func (r *review) newTasks(written []plan.Task) {
	anchor, replaces := r.c.nodes[r.anchor].task, r.patch.Decision == plan.DecideReplace
	tasks := Adopt(written)
	for i := range tasks {
		t := &tasks[i]
		// A script is written for the failed task's surroundings. Another tool has its own.
		if !t.Run.IsZero() || replaces && t.Tool == anchor.Tool {
			fields.For(fields.ToRepair).Inherit(t, anchor)
			t.Origin.Home = anchor.From().Home
		}
		t.Walk(func(t *plan.Task) {
			t.Queue, t.Origin.Matrix = anchor.Queue, anchor.From().Matrix
			t.Origin.Guarded = replaces && !mayChange(anchor)
			t.Once = t.Once || replaces && anchor.Once && t.HasAction() && len(t.Subtasks) == 0
		})
		if replaces {
			t.Origin.Owner = anchor.ID
		}
	}
	flat, problems := flatten.Plan(&plan.Plan{Tasks: tasks})
	if r.note(problems); flat != nil {
		r.patch.Tasks = flat.Tasks
	}
	if len(r.patch.Tasks) > maxPatchTasks {
		r.refuse("a repair may add at most %d tasks", maxPatchTasks)
	}
}

const maxPatchTasks = 200

func (r *review) note(problems plan.Diagnostics) {
	for _, problem := range problems {
		if problem.Severity == plan.Error {
			r.refuse("%s", problem.Message)
		}
	}
}

// rewrites turns each update into a whole definition, and checks that it and each removal lie in the region.
func (r *review) rewrites(updates []plan.Task) {
	if len(updates)+len(r.patch.Remove) == 0 {
		return
	}
	region, changed := r.c.region(r.anchor), map[string]bool{}
	claim := func(id, verb string) *plan.Task {
		i, known := r.c.lookup(id)
		switch {
		case !known || !slices.Contains(region, i) || r.c.nodes[i].info().err != nil:
			r.refuse("cannot %s %q: only tasks that wait behind %q and have not started may change", verb, id, r.patch.Task)
			return nil
		case changed[id]:
			r.refuse("task %q is changed twice", id)
			return nil
		case r.c.nodes[i].task.From().Join != "" || r.c.nodes[i].task.Matrix != nil:
			r.refuse("cannot %s %q, which only stands for other tasks", verb, id)
			return nil
		case !mayChange(r.c.nodes[i].task):
			r.ask("it would %s %q, a person's task that is not replaceable", verb, id)
		}
		changed[id] = true
		return r.c.nodes[i].task
	}
	for _, id := range r.patch.Remove {
		claim(id, "remove")
	}
	for _, update := range Adopt(updates) {
		if old := claim(update.ID, "update"); old != nil {
			r.patch.Update = append(r.patch.Update, *r.merge(old, &update))
		}
	}
}

// merge lays the fields that an update gives over a task. Its guards stay as they are.
func (r *review) merge(old, update *plan.Task) *plan.Task {
	if others := fieldsSet(update, "After", "Subtasks", "Group", "Matrix", "Pool", "When", "Confirm", "Sources", "Generates",
		"Fallback", "Cleanup", "Undo", "Rounds", "Optional", "Always", "Once", "Secret", "Replaceable"); others != "" {
		r.refuse("an update cannot set %s of task %q", others, old.ID)
	}
	if update.Check != nil && old.Check != nil && update.Check.Run != old.Check.Run {
		r.refuse("an update cannot change the check of task %q", old.ID)
	}
	newAction := fieldsSet(update, "Run", "Tool", "Prompt") != ""
	t := old.With(func(o *plan.Origin) {
		if newAction || update.Args != nil || update.Origin.Confined || update.Check != nil && old.Check == nil || old.IsStep() && update.Description != "" {
			o.Guarded = !mayChange(old)
			o.Model, o.Confined = true, o.Confined || update.Origin.Confined
		}
	})
	if newAction {
		t.Run, t.Tool, t.Prompt, t.Args, t.Group = update.Run, update.Tool, update.Prompt, nil, false
	}
	if update.Args != nil || update.Tool != "" && update.Tool == old.Tool {
		t.Args = update.Args
		if t.Args == nil {
			t.Args = old.Args
		}
	}
	if update.Dependencies != nil {
		t.Dependencies = update.Dependencies
	}
	t.Env = maputil.Overlay(old.Env, update.Env)
	t.Description, t.Dir, t.Shell = cmp.Or(update.Description, old.Description), cmp.Or(update.Dir, old.Dir), cmp.Or(update.Shell, old.Shell)
	t.Check, t.Expect = cmp.Or(old.Check, update.Check), cmp.Or(old.Expect, update.Expect)
	t.Timeout, t.Retry = cmp.Or(update.Timeout, old.Timeout), cmp.Or(update.Retry, old.Retry)
	return t
}

// drops checks what the patch takes away: tasks, and edges that kept a task behind unfinished work.
func (r *review) drops() {
	c, after := r.c, map[string]*plan.Task{}
	for _, t := range flatten.Edits(r.patch, c.find) {
		after[t.ID] = t
	}
	dropped := r.patch.Remove
	if r.patch.Decision == plan.DecideSkip {
		dropped = slices.Concat(dropped, []string{r.patch.Task})
	}
	for _, id := range dropped {
		why := c.whyNeeded(c.at(id), func(id string) *plan.Task { return cmp.Or(after[id], c.find(id)) })
		for _, other := range sortedKeys(after) {
			if why == "" && !after[other].From().Dropped && reads(after[other], id) {
				why = fmt.Sprintf("task %q reads its output", other)
			}
		}
		if why != "" {
			r.refuse("cannot go on without %q: %s", id, why)
		}
	}
	for i := range r.patch.Update {
		t := &r.patch.Update[i]
		remaining := depsOf(t, c.lookup)
		cut := slices.DeleteFunc(slices.Clone(c.nodes[c.at(t.ID)].deps), func(dep int32) bool { return slices.Contains(remaining, dep) })
		unfinished := func(i int32) bool { return c.inRun(i) && !c.nodes[i].status.Done() }
		for _, ahead := range append(cut, dag.Reach(len(c.nodes), func(i int32) []int32 {
			if !unfinished(i) {
				return nil
			}
			return c.nodes[i].deps
		}, cut...)...) {
			if gate := c.nodes[ahead].task; unfinished(ahead) && (!mayChange(gate) || gate.Confirm != "" || gate.Check != nil && isPersons(gate)) {
				r.ask("it would let %q go ahead without waiting for %q", t.ID, gate.ID)
				break
			}
		}
	}
}
