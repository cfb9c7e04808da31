package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// ledger is the state of a run, derived from its log of outcomes (event sourcing). It does not call Temporal.
// The core is deterministic, so a new history gets the very same state by applying the log again.
type ledger struct {
	*submission
	now func() time.Time
	// sink receives the events, masked. It is nil while an earlier log is applied.
	sink func(scheduler.Event)

	core *scheduler.Core
	emit func(scheduler.Event)

	// open holds the jobs that have not ended, by rising number.
	open    []*openJob
	jobs    int
	masker  secret.Masker
	secrets []string
	spent   plan.Usage
	slots   map[string]int

	// held and places are by task: the locks that it has, and the worker that last did it.
	held   map[string]heldLocks
	places map[string]string
	// begun holds the executions that have reached a worker.
	begun      map[record.Hash]bool
	generators []generator
}

// openJob is a job that a core has handed out.
type openJob struct {
	scheduler.Job
	number int
	delivery
}

// newLedger starts a run, or rebuilds it by replaying its log.
func newLedger(s *submission, now func() time.Time, sink func(scheduler.Event)) (*ledger, error) {
	l := &ledger{submission: s, now: now, slots: maps.Clone(s.Slots)}
	l.held, l.places, l.begun = map[string]heldLocks{}, map[string]string{}, map[record.Hash]bool{}
	l.emit = scheduler.Stamp(s.Setup.Run, now, l.publish)
	for _, value := range s.Secrets {
		l.addSecret(value)
	}
	cfg := s.Config
	cfg.Params, cfg.Args = fields.RewriteMap(cfg.Params, unarmour), fields.RewriteList(cfg.Args, unarmour)
	cfg.HoldsSecret = l.masker.Contains
	var err error
	l.core, err = scheduler.NewCore(validate.Plan(s.Plan, validate.Options{Tools: cfg.Tools}), cfg, l.emit)
	if err != nil {
		return nil, err
	}
	if s.Began.IsZero() {
		s.Began, l.sink = now(), sink
	}
	l.emit(l.core.Started())
	l.advance()
	for i := range s.Log {
		if err := l.apply(&s.Log[i]); err != nil {
			return nil, err
		}
	}
	l.sink = sink
	return l, nil
}

func (l *ledger) addSecret(armoured string) {
	if !slices.Contains(l.secrets, armoured) {
		l.secrets = append(l.secrets, armoured)
		l.masker.Add("", unarmour(armoured))
	}
}

// commit applies an entry, and logs the parts of it that a replay needs.
func (l *ledger) commit(e entry) error {
	kept := e
	if _, known := l.slots[e.Result.Worker]; known || l.slots == nil {
		kept.Result.Worker = ""
	}
	out := &kept.Result.Outcome
	if job := l.find(e.Job); job != nil && l.Model == nil { // a model may later read any output
		if !job.Keep && !job.Reread {
			out.Output = ""
		}
		if e.Result.Error == "" {
			out.Tail = ""
		}
	}
	out.Took = 0
	l.Log = append(l.Log, kept)
	return l.apply(&e)
}

func (l *ledger) find(number int) *openJob {
	i, found := slices.BinarySearchFunc(l.open, number, func(job *openJob, number int) int { return job.number - number })
	if found {
		return l.open[i]
	}
	return nil
}

func (l *ledger) apply(e *entry) error {
	if e.Stop != "" {
		l.cancel(e.Stop)
	} else if job := l.find(e.Job); job != nil {
		l.finish(job, &e.Result)
	} else {
		return fmt.Errorf("job %d of the run is not open; do all workers have the same version of dagrun-cluster?", e.Job)
	}
	l.advance()
	return nil
}

func (l *ledger) cancel(why stop) {
	reason := errCancelled
	if why == stopTimedOut {
		reason = fmt.Errorf("the run %w", scheduler.TimeoutError{Limit: l.Timeout})
	}
	l.core.Cancel(reason)
}

type cancelledError struct{}

func (cancelledError) Error() string { return "the run was cancelled" }

func (cancelledError) Unwrap() error { return context.Canceled }

var errCancelled error = cancelledError{}

func (l *ledger) finish(job *openJob, r *result) {
	l.open = slices.DeleteFunc(l.open, func(other *openJob) bool { return other == job })
	if r.Secret {
		l.addSecret(r.Outcome.Output)
	}
	l.spent = l.spent.Plus(r.Usage)
	if _, known := l.slots[r.Worker]; l.slots != nil && r.Worker != "" && !known {
		l.slots[r.Worker] = slotsOf(r.Worker)
		l.core.Widen(concurrencyFor(l.slots))
	}
	l.trackLocks(job, r)
	l.trackPlaces(job, r)
	l.trackFiles(job, r)
	out := r.outcome()
	if !job.Task.HasAction() { // a parent's place is that of its parts, wherever its check ran
		out.Place = ""
	}
	l.core.Finish(&job.Job, out)
}

// advance takes every job that may begin, and closes the run when it has ended.
func (l *ledger) advance() {
	for job := new(openJob); l.core.Next(&job.Job); job = new(openJob) {
		l.jobs++
		job.number, job.route, l.open = l.jobs, l.routeOf(job), append(l.open, job)
		l.announce(job)
	}
	if l.core.Done() {
		finished := l.core.Finished()
		finished.Summary.Usage, finished.Duration = l.spent, plan.Duration(l.now().Sub(l.Began))
		l.emit(finished)
	}
}

func (l *ledger) notice(task, text string) {
	l.emit(scheduler.Event{Type: scheduler.Notice, Task: task, Text: text})
}

func (l *ledger) publish(e scheduler.Event) {
	if l.sink == nil {
		return
	}
	if e.Start != nil {
		e.Start.Version, e.Start.File = journal.Version, l.Setup.File
	}
	redact.Event(&l.masker, &e)
	l.sink(e)
}

// request is what a worker needs to do a job.
func (l *ledger) request(job *openJob) *request {
	sent := job.Job
	if len(sent.Task.Sources) == 0 { // Expected has all that is needed of them
		sent.Producers = nil
	}
	r := &request{Setup: l.Setup, Job: rewriteJob(sent, armour), Secrets: l.secrets, Expected: l.expected(job), Locks: l.Inherited}
	if job.Locked {
		r.Locks = append(slices.Clip(r.Locks), l.held[job.Task.ID].ticket)
	}
	if job.Incident != nil {
		r.Model, r.Spent = l.Model, l.spent
	}
	return r
}
