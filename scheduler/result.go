package scheduler

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"example.com/dagrun/plan"
)

// Result is how a run ended.
type Result struct {
	// Status is plan.Completed, plan.Failed or plan.Cancelled.
	Status plan.Status
	// Failures are in the order that they happened, so the first is the root cause.
	Failures []*TaskError
	// Repairs are the patches by a model that were applied.
	Repairs []*plan.Patch
	// Proposals are those that wait for a person. Changes are those whose Files are in the project now.
	Proposals, Changes []*plan.Patch

	// core is nil for a run that ended before it had a plan.
	core *Core
}

// TaskResult is how one task ended.
type TaskResult struct {
	ID     string
	Status plan.Status
	// Output is empty when Withheld says why there is none.
	Output   string
	Withheld Withheld
	Err      error
	Attempts int
	// Cached says that it did not have to run: it was up to date, or Restored from a cache.
	Cached   bool
	Restored CacheOrigin
	// Cause is the task whose failure blocked it.
	Cause string
}

// Result returns the state of the run, and an error unless it has succeeded.
func (c *Core) Result() (*Result, error) {
	result := &Result{Status: c.status(), Failures: c.failures, Repairs: c.repairs.applied, core: c}
	result.Proposals, result.Changes = c.repairs.saved, c.repairs.written
	if result.Status == plan.Completed {
		return result, nil
	}
	var errs []error
	for _, failure := range c.failures {
		errs = append(errs, failure)
	}
	return result, errors.Join(append(errs, c.reason, c.undoErr)...)
}

func (c *Core) status() plan.Status {
	cutShort := c.reason != nil && (c.mode < Aborting || slices.ContainsFunc(c.nodes, func(n node) bool { return n.hold == stopHold }))
	switch {
	case len(c.failures) == 0 && !cutShort:
		return plan.Completed
	case errors.Is(c.reason, context.Canceled):
		return plan.Cancelled
	}
	return plan.Failed
}

// Task returns the result of a task. Its Status is empty if it was not in the run.
func (r *Result) Task(id string) TaskResult {
	if r.core != nil {
		if i, ok := r.core.lookup(id); ok && r.core.inRun(i) {
			return r.core.resultOf(i)
		}
	}
	return TaskResult{ID: id}
}

// Tasks yields the result of every task of the run, in plan order.
func (r *Result) Tasks() iter.Seq[TaskResult] {
	return func(yield func(TaskResult) bool) {
		if r.core == nil {
			return
		}
		for i := range r.core.reported {
			if !yield(r.core.resultOf(i)) {
				return
			}
		}
	}
}

func (c *Core) reported(yield func(int32) bool) {
	for i := range int32(len(c.nodes)) {
		if c.inRun(i) && !c.nodes[i].hidden() && !yield(i) {
			return
		}
	}
}

func (c *Core) resultOf(i int32) TaskResult {
	n := &c.nodes[i]
	result := TaskResult{
		ID: n.task.ID, Status: n.status, Output: n.output, Withheld: n.info().withheld,
		Err: n.info().err, Attempts: int(n.attempts), Cached: n.cached, Restored: n.info().fromCache,
	}
	if n.status == plan.Blocked {
		result.Cause = c.culpritOf(n.hold)
	}
	return result
}

// Pending yields the definition of each task of the run that has not ended.
func (c *Core) Pending(yield func(*plan.Task) bool) {
	for i := range c.reported {
		if n := &c.nodes[i]; !n.restored && n.state != settled && !yield(n.task) {
			return
		}
	}
}

// Inputs returns the result of every task that did something, as a model is shown it.
func (c *Core) Inputs() []Input {
	nodes := slices.DeleteFunc(slices.Collect(c.reported), func(i int32) bool {
		return !c.nodes[i].task.HasAction() && c.nodes[i].task.From().Join != plan.JoinReplaced
	})
	inputs := c.describe(nodes)
	for at, i := range nodes {
		t := c.fillExcept(i, c.isSecret)
		inputs[at].Description, inputs[at].Command = t.Description, t.Action()
		if t.Check != nil {
			inputs[at].Command += "\n  Check: " + t.Check.Run
		}
	}
	return inputs
}

// Started returns the event that opens the run. The caller adds where the plan came from.
func (c *Core) Started() Event {
	start := &Start{
		Goal: c.plan.Goal, File: c.plan.File, Dir: c.plan.Dir, Params: c.cfg.Params, Targets: c.cfg.Targets, Args: c.cfg.Args,
		Parallel: c.cfg.Parallel, Affected: c.cfg.Affected, Concurrency: c.cfg.Concurrency, Schedule: c.cfg.Schedule,
		Estimate: plan.Duration(c.estimate * float64(time.Second)),
	}
	if slices.ContainsFunc(c.nodes, func(n node) bool { return !n.inRun() }) {
		start.Selected = []string{}
		for i := range c.reported {
			start.Selected = append(start.Selected, c.nodes[i].task.ID)
		}
	}
	return c.counted(Event{Type: RunStarted, Start: start, Plan: c.plan})
}

// Finished returns the event that closes the run. The caller adds the time taken, the usage and the answer.
func (c *Core) Finished() Event {
	summary := &Summary{Replans: len(c.repairs.applied), Planned: c.planned, Tasks: make(map[string]plan.Status, c.total)}
	for i := range c.reported {
		summary.Tasks[c.nodes[i].task.ID] = c.nodes[i].status
	}
	e := c.counted(Event{Type: RunFinished, Status: c.status(), Summary: summary})
	switch {
	case e.Status == plan.Completed:
	case len(c.failures) > 0 && !c.repairs.cutShort:
		e.Error, e.Cause = c.failures[0].Error(), c.failures[0].Task
	default:
		e.Error = c.reason.Error()
	}
	return e
}
