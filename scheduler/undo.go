package scheduler

import (
	"fmt"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Reversal is the run that takes back another: the "undo" of each task whose action started, dependents first.
type Reversal struct {
	Plan   *plan.Plan
	Config Config
	// Steps are the ids of the tasks to be undone.
	Steps []string
	// Repeated are the "secret" tasks that run again, because a step needs their output.
	Repeated []string
}

// NewCore prepares the reversal to be driven.
func (r *Reversal) NewCore(emit func(Event)) (*Core, error) {
	return NewCore(validate.Plan(r.Plan, validate.Options{AnyTool: true}), r.Config, emit)
}

// Reverse returns the reversal of what the run has started, or nil if there is nothing to undo.
func (c *Core) Reverse() *Reversal {
	r := reverser{c: c, prior: map[string]Prior{}, sourced: map[string]bool{}}
	var steps []string
	for i := range int32(len(c.nodes)) {
		n := &c.nodes[i]
		if !n.inRun() {
			continue
		}
		step := hidden(n.task.ID)
		if n.task.Undo != "" && c.began(i) {
			step, steps = r.step(n.task), append(steps, n.task.ID)
		}
		step.Dependencies = r.followers(i)
		// Stand-ins ran after the task that they stand in for, so they are undone before it.
		if origin := n.task.From(); origin.Join == plan.JoinReplaced {
			place := hidden(placeOf(n.task.ID))
			place.Dependencies, step.Dependencies = step.Dependencies, slices.Concat(origin.Members, []string{place.ID})
			r.tasks = append(r.tasks, place)
		}
		r.tasks = append(r.tasks, step)
	}
	if steps == nil {
		return nil
	}
	reversed := *c.plan
	reversed.Targets, reversed.Tasks = nil, r.tasks
	params := c.Params()
	for i := range r.tasks {
		for name := range r.tasks[i].Params {
			if value, given := c.cfg.Params[name]; given {
				params[name] = value
			}
		}
	}
	return &Reversal{&reversed, Config{Concurrency: c.cfg.Concurrency, OnFailure: KeepGoing, Undo: true, Params: params, Prior: r.prior}, steps, r.repeated}
}

// began reports whether a task's action started, or that of a task that is part of it.
func (c *Core) began(i int32) bool {
	n := &c.nodes[i]
	if n.progress == started || n.task.From().Join == plan.JoinReplaced {
		return n.progress == started
	}
	return n.task.Group && n.status == plan.Completed ||
		slices.ContainsFunc(n.task.From().Members, func(id string) bool { return c.began(c.at(id)) })
}

type reverser struct {
	c        *Core
	tasks    []plan.Task
	prior    map[string]Prior
	sourced  map[string]bool
	repeated []string
}

var undoFields = fields.KeepFor(fields.ToUndo)

const sourcePrefix = "(output) "

func hidden(id string) plan.Task {
	return plan.Task{ID: id, Group: true, Origin: &plan.Origin{Hidden: true}}
}

func placeOf(id string) string { return "(after) " + id }

// followers are the ids of what must be undone before i.
func (r *reverser) followers(i int32) (ids []string) {
	t := r.c.nodes[i].task
	for _, next := range r.c.nodes[i].dependents {
		switch follower := r.c.nodes[next].task; {
		case !r.c.inRun(next):
		case follower.From().Join == plan.JoinReplaced && slices.Contains(follower.From().Members, t.ID):
			ids = append(ids, placeOf(follower.ID))
		default:
			ids = append(ids, follower.ID)
		}
	}
	return ids
}

// step runs a task's "undo" in the task's own surroundings.
func (r *reverser) step(t *plan.Task) plan.Task {
	step := r.detach(undoFields.Copy(t), t.From())
	step.ID, step.Run.Script = t.ID, t.Undo
	return step
}

// detach points a task's references at sources in the reversed plan.
func (r *reverser) detach(t *plan.Task, from *plan.Origin) plan.Task {
	t.ID, t.Origin = "", &plan.Origin{Model: from.Model, Confined: from.Confined, Home: from.Home, Matrix: from.Matrix}
	return fields.Rename(t, r.source)
}

// source adds a task that gives the recorded result of id. A secret was not recorded, so a "secret" task
// is done again, as in a resume, unless its "once" or "undo" shows that it does more than fetch.
func (r *reverser) source(id string) string {
	name := sourcePrefix + id
	if id == "" || r.sourced[id] {
		return name
	}
	r.sourced[id] = true
	n := &r.c.nodes[r.c.at(id)]
	source := hidden(name)
	if t := n.task; n.info().withheld == WithheldSecret && t.Secret && t.HasAction() && !t.Once && t.Undo == "" && !t.IsStep() {
		r.repeated = append(r.repeated, id)
		again := *n.task
		again.Dependencies, again.After, again.Fallback, again.Undo = nil, nil, nil, ""
		source = r.detach(&again, n.task.From())
		source.ID = name
	} else {
		r.prior[name] = Prior{Status: n.status, Output: n.output, Withheld: n.info().withheld}
	}
	r.tasks = append(r.tasks, source)
	return name
}

// beginUndo starts the undo of a failed run, before its cleanups give up what the undo may need.
func (c *Core) beginUndo() {
	c.undone = true
	reversal := c.Reverse()
	if reversal == nil {
		return
	}
	c.undo, c.undoErr = reversal.NewCore(c.emit)
	if c.undo != nil && c.emit != nil {
		started := c.undo.Started()
		started.Type = UndoStarted
		c.emit(started)
	}
}

// nextOfUndo is Next while the undo is under way. It closes an undo that has ended.
func (c *Core) nextOfUndo(job *Job) bool {
	if c.undo.Next(job) {
		job.StopsAt = Cancelled
		if c.mode > c.undo.mode && c.mode == Cancelled { // the run timed out, and a rollback cut short is worse than a slow one
			job.StopsAt = never
		}
		return true
	}
	if !c.undo.Done() {
		return false
	}
	if c.emit != nil {
		finished := c.undo.Finished()
		finished.Type = UndoFinished
		c.emit(finished)
	}
	if _, err := c.undo.Result(); err != nil {
		c.undoErr = fmt.Errorf("the undo failed too: %w", err)
	}
	c.undo = nil
	return false
}
