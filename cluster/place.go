package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/scheduler"
)

// A place is a worker's id, which names a queue that only it serves. This file decides which jobs go to such a queue.

// trackPlaces notes where a job ran, and completes the executions of an attempt with what only its worker knew.
func (l *ledger) trackPlaces(job *openJob, r *result) {
	place := r.Outcome.Place
	if t := job.Task; place != "" && !job.Undo && len(job.Executions)+len(t.Sources)+len(t.Generates) > 0 {
		l.places[t.ID] = place
	}
	for i, e := range job.Executions {
		l.begun[e.ID] = l.begun[e.ID] || place != ""
		e.Idle = !l.begun[e.ID]
		switch {
		case place == "" || !sameQueue(e, job):
		case e.Place == "":
			e.Place = place
			if i < len(r.Captured) {
				e.Targets = r.Captured[i]
			}
		case e.Place != place:
			l.notice(job.Task.ID, fmt.Sprintf(
				"ran on worker %s, but the undo and cleanup of %s run only on worker %s", place, e.Task.ID, e.Place))
		}
	}
}

func sameQueue(e *record.Execution, job *openJob) bool {
	return cmp.Or(e.Task.Queue, DefaultQueue) == queueOf(&job.Job)
}

// routeOf returns the places that a new job goes to. With none, any worker of its queue may take it.
func (l *ledger) routeOf(job *openJob) []string {
	var place string
	switch {
	case job.TakesBack != nil:
		place = job.TakesBack.Place
	case job.Forget != nil:
		return l.placesOf(job.Forget)
	case job.Kind == scheduler.JobRecord:
		place = l.places[job.Task.ID]
	}
	// Retries and subtasks stay together, so that one undo or cleanup reaches all that they did.
	for _, e := range job.Executions {
		if sameQueue(e, job) {
			place = cmp.Or(place, e.Place, l.places[e.Task.ID])
		}
	}
	if place == "" {
		return nil
	}
	return []string{place}
}

// placesOf returns the workers that may have a record of these tasks, or of their parts.
func (l *ledger) placesOf(ids []string) (places []string) {
	named := fields.IDSet{}
	for _, id := range ids {
		named[id] = true
	}
	for _, id := range maputil.SortedKeys(l.places) {
		if named.Covers(id) && !slices.Contains(places, l.places[id]) {
			places = append(places, l.places[id])
		}
	}
	return places
}

// refused offers a job to the other workers of its queue, first to those that made its dependencies' files.
func (d *driver) refused(job *openJob, r *reply) {
	d.notice(job.Task.ID, "refused by "+r.Refusal)
	job.refusal, job.tried = r.Refusal, append(job.tried, r.RefusedBy)
	var makers []string
	for _, t := range job.Producers {
		makers = append(makers, d.places[t.ID])
	}
	job.route = nil
	for _, place := range slices.Concat(makers, r.Others) {
		if slices.Contains(r.Others, place) && !slices.Contains(job.tried, place) && !slices.Contains(job.route, place) {
			job.route = append(job.route, place)
		}
	}
	d.checkRefusedByAll(job)
}

// checkRefusedByAll deals with a job that has no worker left to try. It halts the run,
// since a wrong checkout is no failure that a retry, a fallback or a repair may make up for.
func (d *driver) checkRefusedByAll(job *openJob) {
	switch {
	case job.refusal == "" || len(job.route) > 0:
	case len(job.Task.Sources) == 0 && !job.allowMissing: // it may not read its dependencies' files at all
		d.notice(job.Task.ID, `it has no "sources", so it may run on a worker that lacks the files of its dependencies`)
		job.allowMissing, job.refusal, job.tried = true, "", nil
	default:
		d.end(job, scheduler.Outcome{Halt: true, Err: fmt.Errorf(
			`no worker has the files that task %q needs: it was refused by %s; give the workers the submitter's checkout, `+
				`and a shared disk or a shared cache for the files that tasks generate`, job.Task.ID, job.refusal)})
	}
}

// pinToParent routes a subtask to the one worker that does all the subtasks of a parent with an undo or a cleanup.
// It returns false while that worker is still being chosen: the first of the queue to answer locateActivity.
func (d *driver) pinToParent(job *openJob) (ready bool) {
	var parent *record.Execution
	for _, e := range job.Executions {
		if e.ID != job.Execution && sameQueue(e, job) {
			parent = e
		}
	}
	if parent == nil || job.sends > 0 || len(job.route) > 0 {
		return true
	}
	chosen, asked := d.pinned[parent.ID]
	if !asked {
		d.locate(job, parent.ID)
	}
	if chosen != nil && *chosen != "" {
		job.route = []string{*chosen}
	}
	return chosen != nil
}

func (d *driver) locate(job *openJob, parent record.Hash) {
	options := d.activityOptions(job)
	options.ActivityID = fmt.Sprintf("%d.locate@%s", job.number, queueOf(&job.Job))
	options.StartToCloseTimeout, options.HeartbeatTimeout = options.HeartbeatTimeout, 0
	d.pinned[parent] = nil
	d.activities++
	ctx := workflow.WithActivityOptions(d.ctx, options)
	d.selector.AddFuture(workflow.ExecuteActivity(ctx, locateActivity), func(future workflow.Future) {
		var place string
		_ = future.Get(d.ctx, &place) // with no answer, any worker may take each subtask
		d.pinned[parent] = &place
		d.activities--
	})
}

// unreachable deals with a job that the worker which it was sent to has not taken.
func (d *driver) unreachable(job *openJob) {
	place := job.route[0]
	d.gone[place], job.route, job.tried = true, job.route[1:], append(job.tried, place)
	switch {
	case job.TakesBack != nil:
		err := fmt.Errorf("it did not run, since worker %s, which did the task, is gone; do it there by hand", place)
		d.end(job, scheduler.Outcome{Err: err, NotRun: true})
	case job.Kind == scheduler.JobRecord && job.Forget != nil:
		d.notice(job.Task.ID, fmt.Sprintf(
			"worker %s is gone, and keeps its record of work that was undone or rejected; give %s on the next run", place, option.Force))
	default:
		d.checkRefusedByAll(job)
	}
}
