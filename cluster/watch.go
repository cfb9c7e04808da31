package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"example.com/dagrun/internal/timing"
	"example.com/dagrun/scheduler"
)

const (
	// A client describes a run after firstWatch, then every minWatch while it makes progress, and less often up to maxWatch.
	firstWatch, minWatch, maxWatch = time.Second, 2 * time.Second, 8 * time.Second
	// stallTime is how long a queue that has pollers may be stalled before that is reported.
	stallTime = 10 * time.Second
)

// watch describes the workflow, for what a query cannot see: the output in heartbeats, and the queues that no worker serves.
func (f *follower) watch(ctx context.Context) {
	reported := map[string]time.Time{}
	for wait := firstWatch; timing.Sleep(ctx, wait) == nil; {
		wait = min(2*wait, maxWatch)
		state, err := f.describe(ctx, f.workflowID(f.runID))
		if err != nil {
			f.notifyOnce(ctx, "cannot reach Temporal; still trying, and the run goes on once it is back")
			continue
		}
		answered := f.pages.Swap(0) > 0
		if printed := f.showLive(state); printed || answered {
			wait = minWatch
		}
		stalled := stalledQueues(state, answered)
		maps.DeleteFunc(reported, func(queue string, _ time.Time) bool { return !stalled[queue] })
		for _, queue := range slices.Sorted(maps.Keys(stalled)) {
			if last, again := reported[queue]; time.Since(last) > stallTime {
				reported[queue] = time.Now()
				f.reportStall(ctx, queue, again)
			}
		}
	}
}

// showLive passes on the output in the heartbeats of running jobs, and reports whether any was new.
func (f *follower) showLive(state *workflowservice.DescribeWorkflowExecutionResponse) (printed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, activity := range state.GetPendingActivities() {
		var b beat
		id := activity.GetActivityId()
		if job, _ := parseActivityID(id); job > f.jobs || f.data.FromPayloads(activity.GetHeartbeatDetails(), &b) != nil {
			continue
		}
		// A gap that the job's result will fill is waited for, not skipped.
		if seen := f.shown[id]; len(b.Shown.Events) > 0 && (seen >= b.Shown.First || seen < b.Kept) {
			f.showWindow(id, &b.Shown)
			printed = printed || f.shown[id] > seen
		}
	}
	return printed
}

// stalledQueues returns the queues on which work waits while none is being done. The queue "" is that of the workflow,
// which also answers the queries about a run that has ended.
func stalledQueues(state *workflowservice.DescribeWorkflowExecutionResponse, answered bool) map[string]bool {
	stalled, busy := map[string]bool{}, map[string]bool{}
	task := state.GetPendingWorkflowTask()
	waits := task.GetState() == enums.PENDING_WORKFLOW_TASK_STATE_SCHEDULED || task.GetAttempt() > 1
	if !answered && (hasClosed(state) || waits) {
		stalled[""] = true
	}
	for _, activity := range state.GetPendingActivities() {
		switch _, queue := parseActivityID(activity.GetActivityId()); {
		case queue == "": // it is for one worker, whose absence the workflow notices
		case activity.GetState() == enums.PENDING_ACTIVITY_STATE_SCHEDULED:
			stalled[queue] = true
		default:
			busy[queue] = true
		}
	}
	maps.DeleteFunc(stalled, func(queue string, _ bool) bool { return busy[queue] })
	return stalled
}

// reportStall says why a queue is stalled. The server lists a worker for some minutes after it has gone.
func (f *follower) reportStall(ctx context.Context, queue string, long bool) {
	switch workers, err := f.workers(ctx, queue); {
	case err != nil:
	case unserved(queue, workers) != "":
		f.notifyOnce(ctx, unserved(queue, workers))
	case long && queue == "":
		f.notifyOnce(ctx, "waiting for a worker: none has answered for a while")
	case long:
		f.notifyOnce(ctx, fmt.Sprintf(
			"waiting for a worker on the queue %q: those that served it are busy with other runs, or gone", queue))
	}
}

// notifyOnce gives a notice, at most once a minute.
func (f *follower) notifyOnce(ctx context.Context, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ctx.Err() == nil && time.Since(f.told[text]) > time.Minute {
		f.told[text] = time.Now()
		f.emitLocal(scheduler.Event{Type: scheduler.Notice, Text: text})
	}
}
