package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// ledger is the state of a run as a function of its log, and knows nothing of Temporal.
// The core is deterministic, so a new history gets the very same state by applying the log again.
type ledger struct {
	*submission
	now func() time.Time
	// sink receives the events, masked. It is nil while an earlier log is applied.
	sink func(scheduler.Event)

	forward *scheduler.Core
	// reverse is the core of the undo while that runs, and undoJob the forward core's job for it.
	reverse   *scheduler.Core
	undoJob   scheduler.Job
	undoBegan time.Time

	// open holds the jobs that have not ended, by rising number.
	open        []*openJob
	jobs        int
	done, total int
	masker      secret.Masker
	secrets     []string
	spent       plan.Usage
	slots       map[string]int
}

// openJob is a job that a core has handed out.
type openJob struct {
	scheduler.Job
	number int
	core   *scheduler.Core
	// late says that it was handed out after its core was cancelled.
	late bool
	flight
}

// newLedger starts a run, or takes it up where its log ends.
func newLedger(s *submission, now func() time.Time, sink func(scheduler.Event)) (*ledger, error) {
	l := &ledger{submission: s, now: now, slots: maps.Clone(s.Slots)}
	for _, value := range s.Secrets {
		l.learn(value)
	}
	cfg := s.Config
	cfg.Params, cfg.Args = fields.RewriteMap(cfg.Params, unarmour), fields.RewriteList(cfg.Args, unarmour)
	cfg.HoldsSecret = l.masker.Contains
	var err error
	if l.forward, err = scheduler.NewCore(validate.Plan(s.Plan, validate.Options{Tools: cfg.Tools}), cfg, l.emit); err != nil {
		return nil, err
	}
	if s.Began.IsZero() {
		s.Began, l.sink = now(), sink
	}
	l.emit(l.opening(l.forward))
	l.advance()
	for i := range s.Log {
		if err := l.apply(&s.Log[i]); err != nil {
			return nil, err
		}
	}
	l.sink = sink
	return l, nil
}

func (l *ledger) learn(armoured string) {
	if !slices.Contains(l.secrets, armoured) {
		l.secrets = append(l.secrets, armoured)
		l.masker.Add("", unarmour(armoured))
	}
}

func (l *ledger) opening(core *scheduler.Core) scheduler.Event {
	e := core.Started()
	e.Start.Version, e.Start.File = journal.Version, l.Setup.File
	return e
}

func (l *ledger) emit(e scheduler.Event) {
	if e.Undo = e.Undo || l.reverse != nil; e.Total == 0 {
		e.Done, e.Total = l.done, l.total
	}
	if l.done, l.total = e.Done, e.Total; l.sink == nil {
		return
	}
	scheduler.Stamp(l.Setup.Run, l.now, func(e scheduler.Event) {
		runner.Redact(&l.masker, &e)
		l.sink(e)
	})(e)
}

// record applies an entry, and logs as much of it as can still matter.
func (l *ledger) record(e entry) error {
	kept := e
	if _, known := l.slots[e.Result.Worker]; known || l.slots == nil {
		kept.Result.Worker = ""
	}
	out := &kept.Result.Outcome
	if job := l.find(e.Job); job != nil && l.Model == nil { // only a model can come to read what no task does
		if !job.Keep {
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
	if i, found := slices.BinarySearchFunc(l.open, number, func(job *openJob, number int) int { return job.number - number }); found {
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

// cancel reaches an undo that is under way. One that begins later is left to end, as in a local run.
func (l *ledger) cancel(why stop) {
	reason := errCancelled
	if why == stopTimedOut {
		reason = fmt.Errorf("the run %w", scheduler.TimeoutError{Limit: l.Timeout})
	}
	if l.forward.Cancel(reason); l.reverse != nil {
		l.reverse.Cancel(reason)
	}
}

type cancelledError struct{}

func (cancelledError) Error() string { return "the run was cancelled" }

func (cancelledError) Unwrap() error { return context.Canceled }

var errCancelled error = cancelledError{}

func (l *ledger) finish(job *openJob, r *result) {
	l.open = slices.DeleteFunc(l.open, func(other *openJob) bool { return other == job })
	if r.Secret {
		l.learn(r.Outcome.Output)
	}
	l.spent = l.spent.Plus(r.Usage)
	if _, known := l.slots[r.Worker]; l.slots != nil && r.Worker != "" && !known {
		l.slots[r.Worker] = slotsOf(r.Worker)
		job.core.Widen(concurrencyFor(l.slots))
	}
	job.core.Finish(&job.Job, r.outcome())
}

// advance takes every job that may begin, and closes the undo and the run when they have ended.
func (l *ledger) advance() {
	for {
		core := cmp.Or(l.reverse, l.forward)
		job := &openJob{core: core, late: core.Cancelled()}
		switch {
		case !core.Next(&job.Job):
			if !core.Done() {
				return
			}
			if core == l.forward {
				finished := core.Finished()
				finished.Summary.Usage, finished.Duration = l.spent, plan.Duration(l.now().Sub(l.Began))
				l.emit(finished)
				return
			}
			l.endUndo()
		case job.Kind == scheduler.JobUndo:
			l.beginUndo(job.Job)
		default:
			l.jobs++
			job.number, l.open = l.jobs, append(l.open, job)
			l.announce(job)
		}
	}
}

func (l *ledger) beginUndo(job scheduler.Job) {
	core, err := job.Reversal.NewCore(l.emit)
	if err != nil {
		l.forward.Finish(&job, &scheduler.Outcome{Err: err})
		return
	}
	l.reverse, l.undoJob, l.undoBegan = core, job, l.now()
	started := l.opening(core)
	started.Type = scheduler.UndoStarted
	l.emit(started)
}

func (l *ledger) endUndo() {
	finished := l.reverse.Finished()
	finished.Type, finished.Duration = scheduler.UndoFinished, plan.Duration(l.now().Sub(l.undoBegan))
	l.emit(finished)
	_, err := l.reverse.Result()
	l.reverse = nil
	l.forward.Finish(&l.undoJob, &scheduler.Outcome{Err: err})
}

// request is what a worker needs to do a job.
func (l *ledger) request(job *openJob) *request {
	r := &request{Setup: l.Setup, Job: rewriteJob(job.Job, armour), Undo: job.core != l.forward, Secrets: l.secrets}
	if job.Incident != nil {
		r.Model, r.Spent = l.Model, l.spent
	}
	return r
}
