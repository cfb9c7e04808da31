package cluster

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// A history can be left only while no activity is out. Past the soft limits the workflow starts none for
// restTime, and if one is still out then, it goes on and tries again later. Past the hard limits it waits.
// Those leave room, within Temporal's 51,200 events and 50 MB, for the results of maxActivities.
const (
	defaultSegmentEvents = 8_000
	softBytes            = 6 << 20
	hardEvents           = 36_000
	hardBytes            = 14 << 20
	restTime             = 5 * time.Second
)

// driver carries out a ledger's jobs within one history.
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
	// outbox holds the requests for locks that wait for the batch which is sending.
	outbox  []lockRequest
	sending bool
	// resting says that no job is to begin. restAt is the fullness at which the next rest does.
	resting bool
	restAt  float64
	// message is the history's length when the current workflow task began, and messageBytes what that has sent.
	message, messageBytes int
}

// run is the workflow.
func (c *Cluster) run(ctx workflow.Context, s *submission) error {
	d := &driver{cluster: c, selector: workflow.NewSelector(ctx), gone: map[string]bool{}, restAt: 1}
	d.ctx, _ = workflow.NewDisconnectedContext(ctx)
	if d.ledger, d.err = newLedger(s, func() time.Time { return workflow.Now(ctx) }, d.feed.addEvent); d.err != nil {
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
			d.note(entry{Stop: stopCancelled})
		case d.selector.HasPending():
			d.selector.Select(d.ctx)
		case d.dispatch(len(s.Log) > inherited):
		case d.resting && d.activities == 0 && d.flushed():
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
	// The reason is in the events, which a key would encrypt. This text it would not.
	return temporal.NewApplicationError("the run failed", failedRun)
}

// failedRun is the type of the error that ends the workflow of a run which ended in good order.
const failedRun = "RunFailed"

// listen has the selector wake for a cancellation, for answers and at the run's timeout.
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
				d.note(entry{Stop: stopTimedOut})
			}
		})
	}
}

// at calls then when the time has come, unless cancel is called first.
func (d *driver) at(when time.Time, then func()) (cancel func()) {
	ctx, cancel := workflow.WithCancel(d.ctx)
	d.selector.AddFuture(workflow.NewTimer(ctx, max(when.Sub(d.now()), time.Millisecond)), func(workflow.Future) {
		if ctx.Err() == nil {
			then()
		}
	})
	return cancel
}

func (d *driver) note(e entry) {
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
	d.note(entry{Job: job.number, Result: r})
}

// dispatch stops the jobs that are to stop, and begins those that may begin. It reports whether any ended.
func (d *driver) dispatch(mayRest bool) (ended bool) {
	if mayRest {
		d.considerRest()
	}
	logged := len(d.Log)
	for _, job := range slices.Clone(d.open) {
		d.enforce(job)
		if job.cancel == nil && d.find(job.number) != nil {
			d.begin(job)
		}
	}
	return len(d.Log) > logged
}

func (d *driver) considerRest() {
	info := workflow.GetInfo(d.ctx)
	fullness := func() float64 {
		return max(float64(info.GetCurrentHistoryLength())/float64(d.SegmentEvents), float64(info.GetCurrentHistorySize())/softBytes)
	}
	full := func() bool {
		return info.GetCurrentHistoryLength() >= hardEvents || info.GetCurrentHistorySize() >= hardBytes
	}
	if d.resting || fullness() < d.restAt && !full() {
		return
	}
	if d.resting = true; d.activities > 0 {
		d.at(d.now().Add(restTime), func() {
			if d.resting, d.restAt = full(), fullness()+0.5; d.resting {
				d.notice("", "the run's history is full, so no task starts until the running ones have ended")
			}
		})
	}
}

// enforce stops a job when the core says to.
func (d *driver) enforce(job *openJob) {
	switch {
	case job.stopping != nil || d.core.Mode() < job.StopsAt:
	case job.Grace == 0:
		d.interrupt(job, errCancelled)
	case job.cancelLimit == nil:
		job.cancelLimit = d.at(d.now().Add(job.Grace), func() { d.interrupt(job, timing.Overstayed(job.Grace)) })
	}
}

// interrupt ends a job at once, unless a worker may have it.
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
		if out, decided := d.decided(job.Question); decided {
			d.end(job, out)
		}
	case job.Kind == scheduler.JobWait:
		if _, known := d.Due[job.number]; !known {
			d.Due[job.number] = d.now().Add(job.Delay)
		}
		if !d.resting {
			job.cancel = d.at(d.Due[job.number], func() { d.end(job, scheduler.Outcome{}) })
		}
	case job.Kind == scheduler.JobLock:
		d.acquire(job)
	case job.Kind == scheduler.JobUnlock:
		d.release(job.Task, d.held[job.Task.ID])
		d.end(job, scheduler.Outcome{})
	case job.Kind == scheduler.JobRecord && len(job.route) == 0: // no worker has a record to change
		d.end(job, scheduler.Outcome{})
	case !d.resting && d.activities < maxActivities:
		d.launch(job)
	}
}
