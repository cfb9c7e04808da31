package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.temporal.io/api/enums/v1"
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
	// beatBudget limits heartbeat details, which count towards Temporal's 8 MB of mutable state. The nth activity that is
	// pending at once gets an nth of it, up to windowBytes, so maxActivities of them hold at most 2.3 MB.
	beatBudget = 512 << 10
	// goneTimeout is how long a job waits for a worker that has already failed to take one.
	goneTimeout = 2 * time.Second
	// maxLosses limits the reruns of a task that crashes its machine.
	maxLosses = 5
	// forever stands for no limit, which Temporal does not allow. The runner enforces a task's own timeout.
	forever = 10 * 365 * 24 * time.Hour
)

// delivery is the state of an open job within one history. It is not in the log.
type delivery struct {
	// cancel is set while its activity, timer or claim is pending, and cancelLimit once its time is limited.
	cancel, cancelLimit func()
	stopping            error
	// sends counts its activities that have ended, and losses those whose worker was lost. lostAt is where it had begun then.
	sends, losses int
	lostAt        string
	// route lists the places that it goes to next, and tried those that have refused it or are gone.
	route, tried []string
	// refusal is the last worker's reason. allowMissing is as in fresh.Expected.
	refusal      string
	allowMissing bool
	// claims are those that a JobLock has yet to be granted.
	claims []lockRequest
}

// queueOf gives repairs and verdicts to the default queue, so that only its workers need a model for them.
func queueOf(job *scheduler.Job) string {
	if job.Kind == scheduler.JobRepair || job.Kind == scheduler.JobJudge {
		return DefaultQueue
	}
	return cmp.Or(job.Task.Queue, DefaultQueue)
}

// activityID shows a client the job's number, and the shared queue that it waits on, if any.
func activityID(job *openJob) string {
	queue := queueOf(&job.Job)
	if len(job.route) > 0 {
		queue = ""
	}
	return fmt.Sprintf("%d.%d@%s", job.number, job.sends, queue)
}

func parseActivityID(id string) (job int, queue string) {
	number, _, _ := strings.Cut(id, ".")
	job, _ = strconv.Atoi(number)
	_, queue, _ = strings.Cut(id, "@")
	return job, queue
}

// launch schedules a job as an activity, unless this workflow task has reached maxMessageBytes.
func (d *driver) launch(job *openJob) {
	info := workflow.GetInfo(d.ctx)
	if length := info.GetCurrentHistoryLength(); length != d.message {
		d.message, d.messageBytes = length, 0
	}
	if d.messageBytes >= maxMessageBytes {
		return
	}
	request := d.request(job)
	request.BeatBytes = min(windowBytes, beatBudget/(d.activities+1))
	text, _ := json.Marshal(request, lenient) // the activity reports a failure
	d.messageBytes += commandBytes + min(len(text), inlineBytes)
	if d.messageBytes >= maxMessageBytes {
		d.at(d.now(), func() {}) // for another workflow task, in which to send the rest
	}
	options := d.activityOptions(job)
	ctx, cancel := workflow.WithCancel(workflow.WithActivityOptions(d.ctx, options))
	job.cancel = cancel
	d.activities++
	name := jobActivity + strings.TrimPrefix(info.WorkflowType.Name, runWorkflow)
	d.selector.AddFuture(workflow.ExecuteActivity(ctx, name, request), func(future workflow.Future) {
		var r reply
		err := future.Get(d.ctx, &r)
		job.cancel = nil
		job.sends++
		d.activities--
		d.feed.addWindow(options.ActivityID, r.Shown)
		cancel()
		d.activityEnded(job, &r, err)
	})
}

func (d *driver) activityOptions(job *openJob) workflow.ActivityOptions {
	cluster, lostAfter := workflow.GetInfo(d.ctx).TaskQueueName, time.Duration(d.LostAfter)
	options := workflow.ActivityOptions{
		ActivityID: activityID(job), TaskQueue: taskQueue(cluster, queueOf(&job.Job)),
		StartToCloseTimeout: forever, HeartbeatTimeout: lostAfter, WaitForCancellation: true,
		// The workflow sends a lost job out again itself, so that it can say so.
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}
	if len(job.route) == 0 {
		return options
	}
	// A worker takes every job on its own queue at once, even with no slot free, so one that does not is gone.
	options.TaskQueue, options.ScheduleToStartTimeout = privateQueue(cluster, job.route[0]), lostAfter
	switch {
	case d.gone[job.route[0]]:
		options.ScheduleToStartTimeout = min(lostAfter, goneTimeout)
	case job.TakesBack != nil: // time for a restart, since nobody else can do it
		options.ScheduleToStartTimeout = 2 * lostAfter
	}
	return options
}

func (d *driver) activityEnded(job *openJob, r *reply, err error) {
	panicked, isPanic := errors.AsType[*temporal.PanicError](err)
	timeout, timedOut := errors.AsType[*temporal.TimeoutError](err)
	if err == nil && len(job.route) > 0 {
		delete(d.gone, job.route[0])
	}
	switch {
	case err == nil && r.Abandoned:
		d.lost(job, r.Result.Outcome.Place, false)
	case err == nil && r.Refusal != "" && job.stopping == nil:
		d.refused(job, r)
	case err == nil && job.Kind == scheduler.JobRecord && r.Result.Error == "" && len(job.route) > 1:
		job.route = job.route[1:]
	case err == nil && r.Refusal == "":
		if job.stopping != nil && r.Result.Error != "" {
			r.Result.Error = job.stopping.Error()
		}
		d.settle(job, r.Result)
	case timedOut && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START && len(job.route) > 0:
		d.unreachable(job)
	case timedOut:
		var last beat
		unreadable := timeout.HasLastHeartbeatDetails() && timeout.LastHeartbeatDetails(&last) != nil
		d.lost(job, last.Place, unreadable)
	case job.stopping != nil:
		d.end(job, scheduler.Outcome{Err: job.stopping})
	case isPanic:
		d.end(job, scheduler.Outcome{Err: &scheduler.PanicError{Value: panicked.Error()}})
	default:
		err = fmt.Errorf("a worker could not do task %q: %w", job.Task.ID, cmp.Or(errors.Unwrap(err), err))
		d.end(job, scheduler.Outcome{Err: err, Halt: true})
	}
}

// lost leaves a job open, for dispatch to send out again, if that is safe. A worker announces its place before it begins
// a "once" task, so with no place and no doubt that task has not begun. Workers of a run that is not Remote did not.
func (d *driver) lost(job *openJob, place string, doubt bool) {
	job.losses++
	job.lostAt = cmp.Or(place, job.lostAt)
	switch {
	case job.Kind == scheduler.JobAttempt && job.Task.Once && (place != "" || doubt || !d.Config.Remote):
		err := errors.New(`its worker was lost, so its outcome is unknown; it is "once", and was not run again`)
		d.end(job, scheduler.Outcome{Err: err, Unknown: true})
	case job.stopping != nil:
		d.end(job, scheduler.Outcome{Err: job.stopping})
	case job.losses == maxLosses:
		d.end(job, scheduler.Outcome{Err: fmt.Errorf("its worker was lost %d times", maxLosses)})
	default:
		d.notice(job.Task.ID, "its worker was lost, so it runs again")
		if job.TakesBack == nil && job.Kind != scheduler.JobRecord {
			job.route, job.refusal = nil, ""
		}
	}
}

// accountForLoss gives a job that was lost, and has not begun since, the place where it had begun.
func (d *driver) accountForLoss(job *openJob, out *scheduler.Outcome) {
	switch {
	case job.lostAt == "" || len(job.Executions) == 0:
	case out.Place == "":
		out.Place, out.Withheld = job.lostAt, scheduler.WithheldNone
	case out.Place != job.lostAt:
		d.notice(job.Task.ID, "had begun on worker "+job.lostAt+", which was lost; no undo or cleanup will run there")
	}
}
