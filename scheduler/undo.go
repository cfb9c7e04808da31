package scheduler

import (
	"fmt"
	"slices"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Reversal is the run that takes back another: the "undo" of each execution, dependents first.
type Reversal struct {
	Plan   *plan.Plan
	Config Config
	// Steps are the ids of its tasks. A task that ran with several sets of values has a step for each: "ID", "ID (2)" and so on.
	Steps []string
	// Repeated are the "secret" tasks that run again, because a step needs their output.
	Repeated []string
	// Without names services that are not to be started for its steps.
	Without []string

	forward *Core
}

// NewCore prepares the reversal to be driven.
func (r *Reversal) NewCore(emit func(Event)) (*Core, error) {
	core, err := NewCore(validate.Plan(r.Plan, validate.Options{AnyTool: true}), r.Config, emit)
	if err == nil && r.forward.services != nil && !r.forward.undone { // an undo inside a run uses the run's services
		core.services = newServices(r.forward)
		core.services.waived = r.Without
	}
	return core, err
}

// Reverse returns the reversal of what the run has started. It has no Steps if there is nothing to undo.
func (c *Core) Reverse() *Reversal {
	executions := c.toUndo()
	reversed := &plan.Plan{Flat: true, Goal: c.plan.Goal, File: c.plan.File, Dir: c.plan.Dir, Secrets: c.plan.Secrets, EnvInputs: c.plan.EnvInputs, Pools: c.plan.Pools, Builtins: c.plan.Builtins, Hosts: c.plan.Hosts}
	reversed.Tools = fields.ToolsWithParams(c.plan.Tools, c.Params())
	r := &Reversal{Plan: reversed, forward: c, Config: Config{
		Concurrency: c.cfg.Concurrency, OnFailure: KeepGoing, Undo: true, Locks: c.cfg.Locks, DryRun: c.cfg.DryRun,
		Prior: map[string]Prior{}, TakesBack: map[string]*record.Execution{},
	}}
	if c.cfg.Records {
		r.Config.Forget = c.builtOn(executions)
	}
	count, regular := map[string]int{}, true
	for _, e := range executions {
		id := e.Task.ID
		i, known := c.lookup(id)
		count[id]++
		if count[id] > 1 {
			id = fmt.Sprintf("%s (%d)", id, count[id])
		}
		regular = regular && known && c.inRun(i) && id == e.Task.ID
		step := plan.Task{
			ID: id, Description: e.Task.Description, Run: plan.Command{Script: e.Task.Undo}, Shell: e.Task.Shell,
			Secrets: e.Task.Secrets, Dotenv: e.Task.Dotenv, Queue: e.Task.Queue, Timeout: e.Task.Timeout,
		}
		if _, declared := c.plan.Pools[e.Task.Pool]; declared {
			step.Pool = e.Task.Pool
		}
		r.Config.TakesBack[id] = e.takeBack()
		r.Steps, reversed.Tasks = append(r.Steps, id), append(reversed.Tasks, step)
		r.Repeated = fields.Union(r.Repeated, maputil.SortedKeys(r.Config.TakesBack[id].Sources))
	}
	if regular {
		reversed.Tasks = c.inReverseOrder(reversed.Tasks)
		return r
	}
	// The graph says nothing of a task that ran twice or has left it. To go back through time is always right.
	for i := 1; i < len(reversed.Tasks); i++ {
		reversed.Tasks[i].Dependencies = r.Steps[i-1 : i]
	}
	return r
}

// toUndo returns the executions that need an undo, latest first. One that covers earlier ones takes the place of the earliest.
func (c *Core) toUndo() (list []*execution) {
	previous := map[string]int{}
	for _, e := range slices.SortedFunc(slices.Values(c.executions), func(a, b *execution) int { return a.order - b.order }) {
		if e.Task.Undo == "" || e.Idle {
			continue
		}
		if at, known := previous[e.Task.ID]; known && e.Covers(&list[at].Execution) {
			if earlier := list[at]; e.Ending == "" && (earlier.Ending == record.CutShort || !earlier.Ended) {
				e.Ending = record.CutShort // a later failure does not show that the earlier start left nothing
			}
			list[at] = e
		} else {
			previous[e.Task.ID], list = len(list), append(list, e)
		}
	}
	slices.Reverse(list)
	return list
}

// builtOn returns the tasks that are no longer up to date once these executions are undone:
// their own, and those behind them that have no files to show whether their work is still there.
func (c *Core) builtOn(executions []*execution) (ids []string) {
	var undone []int32
	for _, e := range executions {
		ids = append(ids, e.Task.ID)
		if i, known := c.lookup(e.Task.ID); known {
			undone = append(undone, i)
		}
	}
	builtOn := func(i int32) []int32 {
		return slices.DeleteFunc(slices.Clone(c.nodes[i].dependents), func(next int32) bool { return c.onlyAfter(next, i) })
	}
	for _, i := range dag.Reach(len(c.nodes), builtOn, undone...) {
		if t := c.nodes[i].task; len(t.Generates) == 0 && (len(t.Sources) > 0 || t.Matrix != nil) {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// inReverseOrder makes steps wait for those of their dependents. Hidden tasks carry the order through nodes that have no step.
func (c *Core) inReverseOrder(steps []plan.Task) (tasks []plan.Task) {
	index := dag.IndexOf(steps)
	for i := range int32(len(c.nodes)) {
		n := &c.nodes[i]
		if !n.inRun() {
			continue
		}
		step := hidden(n.task.ID)
		if at, undone := index[n.task.ID]; undone {
			step = steps[at]
		}
		step.Dependencies = c.followers(i)
		// Stand-ins ran after the task that they stand in for, so they are undone before it.
		if origin := n.task.From(); origin.Join == plan.JoinReplaced {
			place := hidden(placeOf(n.task.ID))
			place.Dependencies, step.Dependencies = step.Dependencies, slices.Concat(origin.Members, []string{place.ID})
			tasks = append(tasks, place)
		}
		tasks = append(tasks, step)
	}
	return tasks
}

func hidden(id string) plan.Task {
	return plan.Task{ID: id, Group: true, Origin: &plan.Origin{Hidden: true}}
}

func placeOf(id string) string { return "(after) " + id }

// followers are the ids of what must be undone before i.
func (c *Core) followers(i int32) (ids []string) {
	t := c.nodes[i].task
	for _, next := range c.nodes[i].dependents {
		switch follower := c.nodes[next].task; {
		case !c.inRun(next):
		case follower.From().Join == plan.JoinReplaced && slices.Contains(follower.From().Members, t.ID):
			ids = append(ids, placeOf(follower.ID))
		default:
			ids = append(ids, follower.ID)
		}
	}
	return ids
}

// beginUndo starts the undo of a failed run, before its cleanups give up what the undo may need.
func (c *Core) beginUndo() {
	c.undone = true
	reversal := c.Reverse()
	if len(reversal.Steps) == 0 {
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
		job.StopsAt = max(job.StopsAt, Cancelled)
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
