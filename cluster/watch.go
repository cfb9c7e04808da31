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
	watchEvery = time.Second
	// patience is how many looks in a row must find a queue's jobs untaken before its listed workers are doubted.
	patience = 10
)

// watch asks the server what no query can tell: what running jobs print, and which queues nobody serves.
func (f *follower) watch(ctx context.Context) {
	stalls := map[string]int{}
	for timing.Sleep(ctx, watchEvery) == nil {
		state, err := f.describe(ctx, f.workflowID(f.runID))
		if err != nil {
			f.tell(ctx, "cannot reach Temporal; still trying, and the run goes on once it is back")
			continue
		}
		f.keepLive(state)
		stalled := f.stalled(state)
		maps.DeleteFunc(stalls, func(queue string, _ int) bool { return !stalled[queue] })
		for _, queue := range slices.Sorted(maps.Keys(stalled)) {
			if stalls[queue]++; stalls[queue] == 1 || stalls[queue]%patience == 0 {
				f.report(ctx, queue, stalls[queue] > 1)
			}
		}
	}
}

func (f *follower) keepLive(state *workflowservice.DescribeWorkflowExecutionResponse) {
	var live []item
	for _, activity := range state.GetPendingActivities() {
		beat := item{Activity: activity.GetActivityId()}
		if f.data.FromPayloads(activity.GetHeartbeatDetails(), &beat.Shown) == nil && len(beat.Shown.Events) > 0 {
			live = append(live, beat)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.live = live
}

func (f *follower) takeLive() (live []item) {
	f.mu.Lock()
	defer f.mu.Unlock()
	live, f.live = f.live, nil
	return live
}

// stalled returns the queues on which work waits while none is being done. The queue "" is that of the workflow,
// which must also be served for the events of a run that has ended to be read.
func (f *follower) stalled(state *workflowservice.DescribeWorkflowExecutionResponse) map[string]bool {
	stalled, busy := map[string]bool{}, map[string]bool{}
	waits := state.GetPendingWorkflowTask().GetState() == enums.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
	if f.pages.Swap(0) == 0 && (hasClosed(state) || waits) {
		stalled[""] = true
	}
	for _, activity := range state.GetPendingActivities() {
		if queue := queueOfActivity(activity.GetActivityId()); activity.GetState() == enums.PENDING_ACTIVITY_STATE_SCHEDULED {
			stalled[queue] = true
		} else {
			busy[queue] = true
		}
	}
	maps.DeleteFunc(stalled, func(queue string, _ bool) bool { return busy[queue] })
	return stalled
}

// report says why a queue is stalled. The server lists a worker for some minutes after it has gone.
func (f *follower) report(ctx context.Context, queue string, long bool) {
	switch workers, err := f.workers(ctx, queue); {
	case err != nil:
	case len(workers) == 0:
		f.tell(ctx, noWorker(queue))
	case long && queue == "":
		f.tell(ctx, "waiting for a worker: none has answered for a while")
	case long:
		f.tell(ctx, fmt.Sprintf("waiting for a worker on the queue %q: those that served it are busy with other runs, or gone", queue))
	}
}

// tell gives a notice, at most once a minute.
func (f *follower) tell(ctx context.Context, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ctx.Err() == nil && time.Since(f.told[text]) > time.Minute {
		f.told[text] = time.Now()
		f.aside(scheduler.Event{Type: scheduler.Notice, Text: text})
	}
}
