package cluster

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// This file is a run's side of the locks: it does JobLock and JobUnlock.

// heldLocks are those of one task, from the end of its JobLock to the end of its JobUnlock.
type heldLocks struct {
	ticket  string
	outcome onceOutcome
}

func (l *ledger) ticket(lockJob *openJob) string { return fmt.Sprint(l.Setup.Run, "/", lockJob.number) }

// trackLocks notes what the end of a job means for the locks of its task.
func (l *ledger) trackLocks(job *openJob, r *result) {
	id := job.Task.ID
	switch {
	case job.Kind == scheduler.JobLock && r.Error == "":
		l.held[id] = heldLocks{ticket: l.ticket(job)}
	case job.Kind == scheduler.JobUnlock:
		delete(l.held, id)
	case job.Kind != scheduler.JobAttempt || !job.Locked:
	case r.Outcome.Unknown || r.CutShort:
		l.held[id] = heldLocks{l.held[id].ticket, outcomeUnknown}
	case r.Outcome.Place != "":
		l.held[id] = heldLocks{l.held[id].ticket, outcomeKnown}
	}
}

// claimsOf returns a task's claims, in the order in which every run makes them, so that none can deadlock.
func (d *driver) claimsOf(t *plan.Task, ticket string) (requests []lockRequest) {
	add := func(kind, name string, limit int) {
		digest := sha256.Sum256([]byte(name)) // an id is never encrypted
		requests = append(requests, lockRequest{
			Lock: fmt.Sprintf("%s/%s/%x", workflow.GetInfo(d.ctx).TaskQueueName, kind, digest[:12]), SegmentEvents: d.SegmentEvents,
			Claim: claim{
				Ticket: ticket, Run: d.Setup.Run, Limit: limit, Once: kind == "once",
				Inherited: d.Inherited, Linger: 2 * time.Duration(d.LostAfter),
			},
		})
	}
	if t.Once {
		add("once", d.Setup.File+"\x00"+t.ID, 1)
	}
	if t.Pool != "" {
		add("pool", t.Pool, d.Setup.Header.Pools[t.Pool])
	}
	return requests
}

// acquire begins a JobLock. It takes no activity, so a task that waits occupies no worker.
func (d *driver) acquire(job *openJob) {
	job.claims, job.cancel = d.claimsOf(job.Task, d.ticket(job)), func() {}
	d.send(job.claims[0])
}

func (d *driver) answered(a *lockAnswer) {
	i := slices.IndexFunc(d.open, func(job *openJob) bool {
		return len(job.claims) > 0 && job.claims[0].Lock == a.Lock && job.claims[0].Claim.Ticket == a.Ticket
	})
	if i < 0 {
		return
	}
	job := d.open[i]
	switch id := job.Task.ID; {
	case !a.Granted:
		what := "the pool " + job.Task.Pool
		if job.claims[0].Claim.Once {
			what = "its turn"
		}
		d.notice(id, "waiting for "+what+", which another run holds")
	case a.Unknown != "" && a.Unknown != d.Setup.Run && !runner.Names(d.Rerun, id):
		d.end(job, scheduler.Outcome{Halt: true, Err: fmt.Errorf(
			`task %q is "once", and run %s started it without seeing it end; see what it did, then give %s to start it again`,
			id, journal.Short(a.Unknown), option.Rerun.With(id))})
	case len(job.claims) > 1:
		job.claims = job.claims[1:]
		d.send(job.claims[0])
	default:
		d.end(job, scheduler.Outcome{})
	}
}

func (d *driver) release(t *plan.Task, held heldLocks) {
	for _, r := range d.claimsOf(t, held.ticket) {
		r.Release = true
		if r.Claim.Once {
			r.Outcome = held.outcome
		}
		d.send(r)
	}
}

func (d *driver) send(r lockRequest) { d.outbox = append(d.outbox, r) }

// flush sends the outbox, one batch at a time, so that no release overtakes its claim.
func (d *driver) flush() {
	if d.sending || len(d.outbox) == 0 {
		return
	}
	const batch = 50
	count := min(len(d.outbox), batch)
	requests := d.outbox[:count:count]
	d.sending, d.outbox = true, d.outbox[count:]
	d.selector.AddFuture(localActivity(d.ctx, d.cluster.sendToLocks, requests), func(sent workflow.Future) {
		d.sending = false
		if err := sent.Get(d.ctx, nil); err != nil && d.err == nil {
			d.err = err
		}
	})
}

func (d *driver) flushed() bool { return !d.sending && len(d.outbox) == 0 }
