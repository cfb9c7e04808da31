package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// execution is a record.Execution, and what only this process knows of it.
type execution struct {
	record.Execution
	// filled is Task with its secrets too. It is nil for one from an earlier part of the run.
	filled *plan.Task
	// order rises with the time at which it began. A parent's is that of its latest part.
	order int
	// failedBefore says that its cleanup failed when it was overdue. Such executions come first in Core.cleanups.
	failedBefore bool
}

var undoFields = fields.KeepFor(fields.ToUndo)

// takesBack reports whether the starts of a task are recorded. Those of a service are, since an undo or a cleanup may need it again.
func takesBack(t *plan.Task) bool { return t.Undo != "" || t.Cleanup != "" || t.Service }

// loadExecutions takes over those of earlier parts of the run. A cleanup that is due for a task which runs again comes first of all.
func (c *Core) loadExecutions(order []int32) {
	for _, earlier := range c.cfg.Executions {
		c.addExecution(&execution{Execution: *earlier})
		if earlier.Task.Service && c.services == nil { // it may have left the plan
			c.services = newServices(c)
		}
	}
	for _, i := range order {
		n := &c.nodes[i]
		if prior := c.cfg.Prior[n.task.ID]; prior.Unrecorded && n.inRun() && takesBack(n.task) && n.info().execution == nil {
			e := c.newExecution(i, record.Of(n.task.ID))
			e.filled, e.Ended, e.Succeeded, e.CleanupDue = nil, true, prior.Status.Done(), prior.CleanupDue
			if prior.Status.Done() && prior.Withheld == "" {
				e.Output = new([]byte(prior.Output))
			}
			c.addExecution(e)
		}
	}
	for _, e := range slices.Backward(c.executions) {
		if i, known := c.lookup(e.Task.ID); e.CleanupDue && (!known || !c.nodes[i].restored || c.nodes[i].info().execution != e) {
			c.overdue = append(c.overdue, e)
		}
	}
}

func (c *Core) addExecution(e *execution) {
	c.starts++
	e.order, c.executions = c.starts, append(c.executions, e)
	if i, known := c.lookup(e.Task.ID); known {
		c.nodes[i].edit().execution = e
	}
}

// newExecution takes down the values that a node has now.
func (c *Core) newExecution(i int32, id record.Hash) *execution {
	t := c.nodes[i].task
	takeBack := func(whole *plan.Task) *plan.Task {
		step := undoFields.Copy(whole)
		step.ID, step.Undo, step.Cleanup, step.Params = t.ID, whole.Undo, whole.Cleanup, nil
		var args []string
		if t.Service {
			step.Service, step.Run, step.Check, args = true, whole.Run, whole.Check, whole.From().Args
		}
		return step.With(func(o *plan.Origin) {
			*o = plan.Origin{Model: o.Model, Confined: o.Confined, Watched: o.Watched, Approved: o.Approved, Cleared: o.Cleared, Args: args}
		})
	}
	e := &execution{Execution: record.Execution{ID: id, Action: record.Of(t.Action()), Request: c.request(i)}}
	e.Task = takeBack(c.fillExcept(i, c.isSecret))
	e.filled = takeBack(c.fillExcept(i, func(refs.Ref) bool { return false }))
	e.Sources, e.BuiltOn = c.sourcesOf(e.Task), c.foundations(i)
	return e
}

// sourcesOf returns the "secret" tasks that t still refers to, unless "once" or "undo" shows that one does more than fetch.
func (c *Core) sourcesOf(t *plan.Task) (sources map[string]*record.Execution) {
	fields.EachRef(t, func(_ fields.Piece, ref refs.Ref) {
		i := c.secretSource(ref)
		if i == none || sources[ref.Name] != nil {
			return
		}
		if source := c.nodes[i].task; source.HasAction() && !source.Once && source.Undo == "" && !source.IsStep() {
			again := c.fillExcept(i, c.isSecret)
			again.Dependencies, again.After, again.Fallback, again.Params = nil, nil, nil, nil
			sources = maputil.Overlay(sources, map[string]*record.Execution{ref.Name: {Task: again, Sources: c.sourcesOf(again)}})
		}
	})
	return sources
}

// noteStart records that a node's action begins, and with it the work of its parents.
func (c *Core) noteStart(i int32, id record.Hash) {
	moved := false
	for part := i; part != none; part = c.owner(part) {
		n := &c.nodes[part]
		if !takesBack(n.task) || part != i && n.task.From().Join != plan.JoinSubtasks {
			continue
		}
		switch e := n.info().execution; {
		case part == i:
			c.begun(c.newExecution(i, id))
		case e == nil || e.filled == nil:
			c.begun(c.newExecution(part, c.nextExecution()))
		case moved: // a parent is undone before its parts
			c.starts++
			e.order, e.BuiltOn = c.starts, c.foundations(part)
			c.publish(e)
		}
		moved = true
	}
}

// describeExecutions tells a remote driver which executions an attempt belongs to, and whether they need its output.
func (c *Core) describeExecutions(i int32, job *Job) {
	for part := i; part != none; part = c.owner(part) {
		n := &c.nodes[part]
		if e := n.info().execution; e != nil && (part == i || n.task.From().Join == plan.JoinSubtasks) {
			job.Executions = append(job.Executions, &e.Execution)
		}
		job.Reread = job.Reread || takesBack(n.task) || part != i && n.task.Check != nil
	}
}

func (c *Core) begun(e *execution) {
	if c.cfg.Capture != nil {
		c.cfg.Capture(&e.Execution)
	}
	c.addExecution(e)
	c.publish(e)
}

// noteEnd records how the action of a node ended.
func (c *Core) noteEnd(i int32, out *Outcome) {
	n := &c.nodes[i]
	e := n.info().execution
	if e == nil || e.filled == nil || n.task.From().Join == plan.JoinReplaced {
		return
	}
	e.Ended, e.Succeeded, e.Place, e.Output = true, out.Err == nil, cmp.Or(out.Place, e.Place), nil
	e.Ending = out.Ending
	if out.Withheld == "" {
		e.Output = new([]byte(out.Output))
	}
	c.publish(e)
}

// armCleanup makes the cleanup of a node that has succeeded due. A node with no action has its execution now.
func (c *Core) armCleanup(i int32, out *Outcome) {
	n := &c.nodes[i]
	if n.kind != action && (n.task.Cleanup != "" || n.task.Group || n.progress == started) {
		if e := n.info().execution; e == nil || e.filled == nil {
			e = c.newExecution(i, c.nextExecution())
			e.Idle = !n.task.Group && n.progress != started
			c.begun(e)
		}
		c.noteEnd(i, out)
		success := *cmp.Or(n.info().success, &record.Success{})
		success.Execution, n.more.success = n.more.execution.ID, &success
	}
	if e := n.info().execution; n.task.Cleanup != "" && e != nil && !e.CleanupDue && (!n.isService() || !c.cfg.KeepServices) {
		e.CleanupDue = true
		c.cleanups = append(c.cleanups, e)
		c.publish(e)
	}
}

// publish emits the execution as it is now. It takes the place of any earlier event for the same one.
func (c *Core) publish(e *execution) {
	if c.emit == nil {
		return
	}
	stored := e.Execution
	if i, known := c.lookup(e.Task.ID); known && c.nodes[i].task.Secret {
		stored.Output = nil
	}
	c.emit(c.counted(Event{Type: TaskRecorded, Task: e.Task.ID, Execution: &stored}))
}

// takeBack returns the execution as a job gets it.
func (e *execution) takeBack() *record.Execution {
	out := e.Execution
	if e.filled != nil {
		out.Task, out.Sources = e.filled, nil
	}
	return &out
}

// cleanup makes the job that runs a cleanup.
func (c *Core) cleanup(e *execution, job *Job) {
	c.reportOn(e, Event{Type: CleanupStarted})
	*job = Job{Kind: JobCleanup, Task: e.Task, TakesBack: e.takeBack(), Slot: c.slots.take()}
}

func (c *Core) reportOn(e *execution, event Event) {
	if c.emit != nil {
		event.Task, event.Service = e.Task.ID, e.Task.Service
		c.emit(c.counted(event))
	}
}

func (c *Core) cleaned(out *Outcome) {
	var e *execution
	overdue := len(c.overdue) > 0
	if overdue {
		e, c.overdue = c.overdue[0], c.overdue[1:]
	} else {
		e, c.cleanups = c.cleanups[len(c.cleanups)-1], c.cleanups[:len(c.cleanups)-1]
	}
	event := Event{Type: CleanupFinished, Duration: out.Took}
	if out.Err != nil {
		event.Error, event.Tail = out.Err.Error(), out.Tail
	}
	unfinished := out.NotRun || errors.Is(out.Err, context.Canceled)
	if unfinished {
		event.Reason = CleanupStillDue
	}
	// What an earlier part of the run left may be gone already, so the failure of an overdue cleanup stops nothing. It stays due
	// until the end, unless version 1 recorded it, with no values to try it by.
	deferred := overdue && !unfinished
	e.CleanupDue = out.Err != nil && (!deferred || e.Cleanup.Values != 0)
	c.publish(e)
	c.reportOn(e, event)
	c.coverCleanups(e)
	switch {
	case !e.CleanupDue:
	case !deferred:
		c.failCleanup(e, out)
	default:
		e.failedBefore, c.cleanups = true, slices.Insert(c.cleanups, 0, e)
	}
}

// coverCleanups drops the cleanups that have failed, and for which that of a later execution now stands.
func (c *Core) coverCleanups(later *execution) {
	for at := 0; at < len(c.cleanups) && c.cleanups[at].failedBefore; at++ {
		if e := c.cleanups[at]; later.CleansUp(&e.Execution) {
			e.CleanupDue, c.cleanups = false, slices.Delete(c.cleanups, at, at+1)
			c.publish(e)
			at--
		}
	}
}

func (c *Core) failCleanup(e *execution, out *Outcome) {
	err := out.Err
	if e.failedBefore {
		err = fmt.Errorf("%w, for an earlier start of the task; if what that left is gone, resume with %s, or undo with %s",
			err, option.SkipCleanup.With(e.Task.ID), option.Skip.With(e.Task.ID))
	}
	c.failures = append(c.failures, &TaskError{Task: e.Task.ID, Err: err, Tail: out.Tail, Cleanup: true})
	c.stop(Draining, nil)
}
