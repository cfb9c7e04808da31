package cluster

import (
	"context"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"

	"example.com/dagrun/internal/timing"
)

// longPollTime is above the time for which the server holds a request that has nothing to return.
const longPollTime = 70 * time.Second

// changes says when a history's feed is worth a query, so that an idle client sends none.
type changes struct {
	// progress holds a value when the workflow has run since it was last emptied. closed is closed with the history.
	progress, closed chan struct{}
}

// watchHistory long-polls a history until it closes, or ctx ends.
func (f *follower) watchHistory(ctx context.Context, history string) changes {
	c := changes{make(chan struct{}, 1), make(chan struct{})}
	request := &workflowservice.GetWorkflowExecutionHistoryRequest{
		Namespace: f.namespace, WaitNewEvent: true,
		Execution: &commonpb.WorkflowExecution{WorkflowId: f.workflowID(f.runID), RunId: history},
	}
	f.helpers.Go(func() {
		for ctx.Err() == nil {
			poll, cancel := context.WithTimeout(ctx, longPollTime)
			reply, err := f.client.WorkflowService().GetWorkflowExecutionHistory(poll, request)
			cancel()
			request.NextPageToken = reply.GetNextPageToken()
			if err == nil && len(request.NextPageToken) == 0 {
				close(c.closed)
				return
			}
			if err != nil || slices.ContainsFunc(reply.GetHistory().GetEvents(), endsWorkflowTask) {
				select {
				case c.progress <- struct{}{}:
				default:
				}
			}
			if err != nil {
				_ = timing.Sleep(ctx, retryTime)
			}
		}
	})
	return c
}

func endsWorkflowTask(e *historypb.HistoryEvent) bool {
	return e.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
}

// await returns when the next query is due, and reports whether the history has closed, which is never kept waiting.
func (f *follower) await(ctx context.Context, c changes) (closed bool) {
	select {
	case <-c.progress:
	case <-c.closed:
		return true
	case <-ctx.Done():
	}
	select {
	case <-time.After(f.queries.Reserve().Delay()):
	case <-c.closed:
		return true
	case <-ctx.Done():
	}
	select {
	case <-c.progress: // the query will cover this too
	default:
	}
	return false
}
