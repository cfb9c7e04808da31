package cluster

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// The workflow can continue as new only while no activity is pending. Past the soft limits it drains: it starts none for
// drainTime, and if one is still pending then, it goes on and tries again later. Past the hard limits it drains for as long
// as that takes. Those leave room, within Temporal's 51,200 events and 50 MB, for the results of maxActivities.
const (
	defaultSegmentEvents = 8_000
	softBytes            = 6 << 20
	hardEvents           = 36_000
	hardBytes            = 14 << 20
	drainTime            = 5 * time.Second
)

// driver is the workflow's state within one history. It turns the ledger's jobs into activities, timers and signals.
type driver struct {
	*ledger
	// cluster is only for local activities.
	cluster *Cluster
	// ctx is not cancelled with the workflow, since cleanups must still run.
	ctx      workflow.Context
	selector workflow.Selector
	feed     feed
	err      error

	activities int
	// gone holds the places that have failed to take a job.
	gone map[string]bool
	// pinned holds, by a parent's execution, the place of its subtasks. It is nil while that is being chosen.
	pinned map[record.Hash]*string
	// outbox holds the requests for locks that wait for the batch which is sending.
	outbox  []lockRequest
	sending bool
	// draining says that no activity may start. drainAt is the share of the soft limits at which the next drain begins.
	draining bool
	drainAt  float64
	// message is the history's length when the current workflow task began, and messageBytes what that has sent.
	message, messageBytes int
}

// run is the workflow.
func (c *Cluster) run(ctx workflow.Context, s *submission) error {
	d := &driver{cluster: c, selector: workflow.NewSelector(ctx), drainAt: 1}
	d.gone, d.pinned = map[string]bool{}, map[record.Hash]*string{}
	d.ctx, _ = workflow.NewDisconnectedContext(ctx)
	d.ledger, d.err = newLedger(s, func() time.Time { return workflow.Now(ctx) }, d.feed.addEvent)
	if d.err != nil {
		return d.err
	}
	if err := workflow.SetQueryHandler(ctx, feedQuery, d.page); err != nil {
		return err
	}
	if s.Due == nil {
		s.Due = map[int]time.Time{}
	}
	d.listen(ctx)
	inherited := len(s.Log)
	for d.err == nil && !d.core.Done() {
		switch {
		case ctx.Err() != nil && d.core.Mode() < scheduler.Cancelled:
			d.log(entry{Stop: stopCancelled})
		case d.selector.HasPending():
			d.selector.Select(d.ctx)
		case d.dispatch(len(s.Log) > inherited):
		case d.draining && d.activities == 0 && d.flushed():
			d.feed.continued = true
			return workflow.NewContinueAsNewError(d.ctx, workflow.GetInfo(ctx).WorkflowType.Name, s)
		default:
			d.flush()
			d.selector.Select(d.ctx)
		}
	}
	for d.err == nil && !d.flushed() {
		d.flush()
		d.selector.Select(d.ctx)
	}
	if d.err != nil {
		return d.err
	}
	switch result, _ := d.core.Result(); result.Status {
	case plan.Completed:
		return nil
	case plan.Cancelled:
		return temporal.NewCanceledError()
	}
	// The reason stays in the events, which a key encrypts. The text of a workflow's error is never encrypted.
	return temporal.NewApplicationError("the run failed", failedRun)
}

// failedRun is the error type of a run whose tasks failed, as opposed to a workflow that broke.
const failedRun = "RunFailed"

// listen has the selector wake for a cancellation, for answers, for grants of locks and at the run's timeout.
func (d *driver) listen(ctx workflow.Context) {
	cancelled, settable := workflow.NewFuture(d.ctx)
	workflow.Go(d.ctx, func(waiting workflow.Context) {
		ctx.Done().Receive(waiting, nil)
		settable.Set(nil, nil)
	})
	d.selector.AddFuture(cancelled, func(workflow.Future) {})
	d.selector.AddReceive(workflow.GetSignalChannel(ctx, answerSignal), func(answers workflow.ReceiveChannel, _ bool) {
		var a answer
		if !answers.ReceiveAsync(&a) {
			return
		}
		if job := d.find(a.Question); job != nil && job.Kind == scheduler.JobAsk {
			d.end(job, scheduler.Outcome{Yes: a.Yes})
		}
	})
	d.selector.AddReceive(workflow.GetSignalChannel(ctx, grantSignal), func(answers workflow.ReceiveChannel, _ bool) {
		var a lockAnswer
		if answers.ReceiveAsync(&a) {
			d.answered(&a)
		}
	})
	if d.Timeout > 0 {
		d.at(d.Began.Add(time.Duration(d.Timeout)), func() {
			if d.core.Mode() < scheduler.Cancelled && !d.core.Done() {
				d.log(entry{Stop: stopTimedOut})
			}
		})
	}
}

// at starts a timer that calls then, unless cancel is called first.
func (d *driver) at(when time.Time, then func()) (cancel func()) {
	ctx, cancel := workflow.WithCancel(d.ctx)
	d.selector.AddFuture(workflow.NewTimer(ctx, max(when.Sub(d.now()), time.Millisecond)), func(workflow.Future) {
		if ctx.Err() == nil {
			then()
		}
	})
	return cancel
}

func (d *driver) log(e entry) {
	if d.err == nil {
		d.err = d.commit(e)
	}
}

func (d *driver) end(job *openJob, out scheduler.Outcome) {
	var r result
	r.setOutcome(out)
	d.settle(job, r)
}

func (d *driver) settle(job *openJob, r result) {
	if job.cancelLimit != nil {
		job.cancelLimit()
	}
	if job.Kind == scheduler.JobLock && r.Error != "" {
		d.release(job.Task, heldLocks{ticket: d.ticket(job)})
	}
	d.accountForLoss(job, &r.Outcome)
	delete(d.Due, job.number)
	d.log(entry{Job: job.number, Result: r})
}

// dispatch stops the jobs that are to stop, and begins those that may begin. It reports whether any ended.
func (d *driver) dispatch(mayDrain bool) (ended bool) {
	if mayDrain {
		d.considerDrain()
	}
	logged := len(d.Log)
	for _, job := range slices.Clone(d.open) {
		d.stopIfDue(job)
		if job.cancel == nil && d.find(job.number) != nil {
			d.begin(job)
		}
	}
	return len(d.Log) > logged
}

func (d *driver) considerDrain() {
	info := workflow.GetInfo(d.ctx)
	fullness := func() float64 {
		return max(float64(info.GetCurrentHistoryLength())/float64(d.SegmentEvents), float64(info.GetCurrentHistorySize())/softBytes)
	}
	full := func() bool {
		return info.GetCurrentHistoryLength() >= hardEvents || info.GetCurrentHistorySize() >= hardBytes
	}
	if d.draining || fullness() < d.drainAt && !full() {
		return
	}
	d.draining = true
	if d.activities > 0 {
		d.at(d.now().Add(drainTime), func() {
			d.draining, d.drainAt = full(), fullness()+0.5
			if d.draining {
				d.notice("", "the run's history is full, so no task starts until the running ones have ended")
			}
		})
	}
}

// stopIfDue interrupts a job, after its grace period, once the run has reached the mode at which the job stops.
func (d *driver) stopIfDue(job *openJob) {
	switch {
	case job.stopping != nil || d.core.Mode() < job.StopsAt:
	case job.Grace == 0:
		d.interrupt(job, errCancelled)
	case job.cancelLimit == nil:
		job.cancelLimit = d.at(d.now().Add(job.Grace), func() { d.interrupt(job, timing.Overstayed(job.Grace)) })
	}
}

// interrupt cancels a job. One that is an activity ends only when its worker has answered.
func (d *driver) interrupt(job *openJob, why error) {
	job.stopping = why
	if job.cancel != nil {
		job.cancel()
	}
	if job.cancel == nil || job.Kind == scheduler.JobWait || job.Kind == scheduler.JobLock {
		d.end(job, scheduler.Outcome{Err: why})
	}
}

func (d *driver) begin(job *openJob) {
	switch {
	case job.Kind == scheduler.JobAsk:
		if out, decided := d.presetAnswer(job.Question); decided {
			d.end(job, out)
		}
	case job.Kind == scheduler.JobWait:
		if _, known := d.Due[job.number]; !known {
			d.Due[job.number] = d.now().Add(job.Delay)
		}
		if !d.draining {
			job.cancel = d.at(d.Due[job.number], func() { d.end(job, scheduler.Outcome{}) })
		}
	case job.Kind == scheduler.JobLock:
		d.acquire(job)
	case job.Kind == scheduler.JobUnlock:
		d.release(job.Task, d.held[job.Task.ID])
		d.end(job, scheduler.Outcome{})
	case job.Kind == scheduler.JobRecord && len(job.route) == 0: // no worker has a record to change
		d.end(job, scheduler.Outcome{})
	case !d.draining && d.activities < maxActivities:
		if ready := d.pinToParent(job); ready {
			d.launch(job)
		}
	}
}
