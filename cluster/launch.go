package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/dagrun/scheduler"
)

const (
	// maxActivities is well below Temporal's 2,000, since their results must fit in the history too.
	maxActivities = 500
	// maxMessageBytes is what one workflow task may send, of the 4 MB that a message can hold.
	maxMessageBytes = 3 << 20
	commandBytes    = 512
	// maxLosses keeps a task that brings its machine down from doing so for ever.
	maxLosses = 5
	// forever stands for no limit, which Temporal does not allow. A task's own timeout is the runner's business.
	forever = 10 * 365 * 24 * time.Hour
)

// flight is what the workflow knows of a job that the log does not.
type flight struct {
	// cancel is set while its activity or timer is out, and cancelLimit once its time is limited.
	cancel, cancelLimit func()
	stopping            error
	losses              int
}

// queueOf gives repairs and verdicts to the default queue, so that only its workers need a model for them.
func queueOf(job *scheduler.Job) string {
	if job.Kind == scheduler.JobRepair || job.Kind == scheduler.JobJudge {
		return DefaultQueue
	}
	return cmp.Or(job.Task.Queue, DefaultQueue)
}

func activityID(job *openJob) string {
	return fmt.Sprintf("%d.%d@%s", job.number, job.losses, queueOf(&job.Job))
}

func queueOfActivity(id string) string {
	_, queue, _ := strings.Cut(id, "@")
	return queue
}

// launch makes a job an activity, unless this workflow task has sent all that it may.
func (d *driver) launch(job *openJob) {
	info := workflow.GetInfo(d.ctx)
	if length := info.GetCurrentHistoryLength(); length != d.message {
		d.message, d.messageBytes = length, 0
	}
	if d.messageBytes >= maxMessageBytes {
		return
	}
	request := d.request(job)
	text, _ := json.Marshal(request, lenient) // the activity reports a failure
	if d.messageBytes += commandBytes + min(len(text), inlineBytes); d.messageBytes >= maxMessageBytes {
		d.at(d.now(), func() {}) // for another workflow task, in which to send the rest
	}
	id := activityID(job)
	ctx, cancel := workflow.WithCancel(workflow.WithActivityOptions(d.ctx, workflow.ActivityOptions{
		ActivityID: id, TaskQueue: taskQueue(info.TaskQueueName, queueOf(&job.Job)),
		StartToCloseTimeout: forever, HeartbeatTimeout: time.Duration(d.LostAfter), WaitForCancellation: true,
		// The workflow sends a lost job out again itself, so that it can say so.
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}))
	job.cancel = cancel
	d.activities++
	d.selector.AddFuture(workflow.ExecuteActivity(ctx, jobActivity, request), func(future workflow.Future) {
		var r reply
		err := future.Get(d.ctx, &r)
		job.cancel = nil
		d.activities--
		d.feed.addWindow(id, r.Shown)
		cancel()
		d.landed(job, &r, err)
	})
}

func (d *driver) landed(job *openJob, r *reply, err error) {
	panicked, isPanic := errors.AsType[*temporal.PanicError](err)
	switch {
	case err == nil && !r.Abandoned:
		if job.stopping != nil && r.Result.Error != "" {
			r.Result.Error = job.stopping.Error()
		}
		d.settle(job, r.Result)
	case err == nil || temporal.IsTimeoutError(err):
		d.lost(job)
	case job.stopping != nil:
		d.end(job, scheduler.Outcome{Err: job.stopping})
	case isPanic:
		d.end(job, scheduler.Outcome{Err: &scheduler.PanicError{Value: panicked.Error()}})
	default:
		d.end(job, scheduler.Outcome{Err: fmt.Errorf("a worker could not do task %q: %w", job.Task.ID, cmp.Or(errors.Unwrap(err), err)), Halt: true})
	}
}

// lost leaves a job open, for dispatch to send out again, if that is safe.
func (d *driver) lost(job *openJob) {
	switch job.losses++; {
	case job.Kind == scheduler.JobAttempt && job.Task.Once:
		err := errors.New(`its worker was lost, so its outcome is unknown; it is "once", and was not run again`)
		d.end(job, scheduler.Outcome{Err: err, Unknown: true})
	case job.stopping != nil:
		d.end(job, scheduler.Outcome{Err: job.stopping})
	case job.losses == maxLosses:
		d.end(job, scheduler.Outcome{Err: fmt.Errorf("its worker was lost %d times", maxLosses)})
	default:
		d.emit(scheduler.Event{Type: scheduler.Notice, Task: job.Task.ID, Text: "its worker was lost, so it runs again"})
	}
}
