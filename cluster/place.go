package cluster

import (
	"cmp"
	"fmt"
	"slices"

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
				e.Target, e.ReadsOutput = r.Captured[i].Target, r.Captured[i].ReadsOutput
			}
		case e.Place != place:
			l.notice(job.Task.ID, fmt.Sprintf("ran on worker %s, but the undo and cleanup of %s run only on worker %s", place, e.Task.ID, e.Place))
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
	d.haltIfRefusedByAll(job)
}

// haltIfRefusedByAll halts the run, since a wrong checkout is no failure that a retry, a fallback or a repair may make up for.
func (d *driver) haltIfRefusedByAll(job *openJob) {
	if job.refusal != "" && len(job.route) == 0 {
		d.end(job, scheduler.Outcome{Halt: true, Err: fmt.Errorf(
			`no worker has the files that task %q needs; %s; give the workers the submitter's checkout, `+
				`and a shared disk for the files that tasks generate`, job.Task.ID, job.refusal)})
	}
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
		d.notice(job.Task.ID, fmt.Sprintf("worker %s is gone, and may still take work that was undone or rejected for up to date; give %s on the next run", place, option.Force))
	default:
		d.haltIfRefusedByAll(job)
	}
}
