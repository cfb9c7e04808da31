package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/time/rate"

	"example.com/dagrun"
	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const (
	// A client queries a busy run every queryInterval, after a first queryBurst. It does not query an idle one.
	queryInterval, queryBurst = time.Second, 5
	retryTime                 = time.Second
	// A query whose worker dies is never answered, so the timeout starts short.
	// It grows, since a worker may also have a long history to replay before it can answer.
	firstQueryTime, lastQueryTime = 2 * time.Second, 32 * time.Second
)

// follower shows one run.
type follower struct {
	*Cluster
	runID string
	opts  *engine.Options
	// asking cancels, by its id, each question that the caller is being asked.
	asking  map[int]context.CancelFunc
	helpers sync.WaitGroup
	queries *rate.Limiter

	// mu puts events in one order, and guards the fields below it.
	mu   sync.Mutex
	last scheduler.Event
	// shown counts the events of each activity that have been passed on, and jobs counts the jobs whose start has.
	shown map[string]int
	jobs  int
	told  map[string]time.Time
	// pages counts the queries that have been answered since watch last looked.
	pages atomic.Int64
}

// Follow gives opts.OnEvent a run's events from the first, and puts its questions to opts.Yes, YesTo, Confirm and
// Approve, where they are set. It returns the event that closes the run, with an error unless the run succeeded.
// When ctx ends it returns the cause, and the run goes on. It outlasts a server that is down for a while.
func (c *Cluster) Follow(ctx context.Context, runID string, opts dagrun.Options) (*scheduler.Event, error) {
	f := &follower{
		Cluster: c, runID: runID, opts: new(agent.From(opts).Options), queries: rate.NewLimiter(rate.Every(queryInterval), queryBurst),
		asking: map[int]context.CancelFunc{}, shown: map[string]int{}, told: map[string]time.Time{},
	}
	f.last.Run = runID
	state, err := c.describe(ctx, c.workflowID(f.runID))
	if err != nil {
		return nil, c.explain(f.runID, err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer f.helpers.Wait()
	defer stop()
	f.helpers.Go(func() { f.watch(ctx) })
	for history := state.GetWorkflowExecutionInfo().GetFirstRunId(); history != ""; {
		if history, err = f.read(ctx, history); err != nil {
			return nil, err
		}
	}
	stop()
	f.helpers.Wait()
	if f.last.Status != plan.Completed {
		return &f.last, errors.New(f.last.Error)
	}
	return &f.last, nil
}

// read passes on the events of one history, and returns the next, or "" if the run has ended.
func (f *follower) read(ctx context.Context, history string) (next string, err error) {
	polling, stopPolling := context.WithCancel(ctx)
	defer stopPolling()
	changes := sync.OnceValue(func() changes { return f.watchHistory(polling, history) })
	limit := lastQueryTime // the first page may hold a whole plan
	for position, closed := 0, false; ctx.Err() == nil; {
		asked := time.Now()
		page, err := f.query(ctx, f.runID, history, position, limit)
		limit = min(4*limit, lastQueryTime)
		if err == nil {
			limit = max(firstQueryTime, 3*time.Since(asked))
			position += len(page.Items)
			if f.showPage(page) {
				return "", nil
			}
			if page.More {
				continue
			}
			if !page.Continued {
				f.ask(ctx, page.Questions)
			}
		}
		// The feed of a terminated workflow has no last event, so the history must be asked.
		if err != nil || page.Continued || closed {
			if next, err := f.nextHistory(ctx, history, page, err); next != "" || err != nil {
				return next, err
			}
		}
		if err != nil || closed {
			_ = timing.Sleep(ctx, retryTime)
		} else {
			closed = f.await(ctx, changes())
		}
	}
	return "", context.Cause(ctx)
}

func (c *Cluster) query(ctx context.Context, runID, history string, position int, limit time.Duration) (*feedPage, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	value, err := c.client.QueryWorkflow(ctx, c.workflowID(runID), history, feedQuery, position)
	if err != nil {
		return nil, err
	}
	page := new(feedPage)
	if err := value.Get(page); err != nil {
		return nil, serviceerror.NewQueryFailed(err.Error())
	}
	return page, nil
}

// nextHistory returns the history that continues this one, or the reason to stop following. With neither, the query is to be repeated.
func (f *follower) nextHistory(ctx context.Context, history string, page *feedPage, queryErr error) (next string, err error) {
	closing, err := f.closeEvent(ctx, history)
	failure := closing.GetWorkflowExecutionFailedEventAttributes().GetFailure()
	_, refused := errors.AsType[*serviceerror.QueryFailed](queryErr)
	_, denied := errors.AsType[*serviceerror.PermissionDenied](queryErr)
	switch kind := closing.GetEventType(); {
	case isNotFound(err):
		return "", fmt.Errorf("the server no longer has the events of run %s; its namespace keeps them for a limited time", f.runID)
	case page != nil && page.Continued:
		return closing.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId(), nil
	case kind == enums.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED, kind == enums.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT:
		return "", fmt.Errorf("run %s was terminated in Temporal, so its cleanups did not run", f.runID)
	case failure != nil && failure.GetApplicationFailureInfo().GetType() != failedRun:
		return "", fmt.Errorf("a worker could not take up run %s: %s", f.runID, failure.GetMessage())
	case denied, refused && (closing != nil || isKeyError(queryErr)):
		return "", fmt.Errorf("cannot read run %s: %w", f.runID, queryErr)
	}
	return "", nil
}

// closeEvent returns the event that closed a history, or nil while that is open.
func (f *follower) closeEvent(ctx context.Context, history string) (*historypb.HistoryEvent, error) {
	// Describe comes first, because a request for the close event blocks until there is one.
	state, err := f.client.DescribeWorkflow(ctx, f.workflowID(f.runID), history)
	if err != nil || state.RawResponse.GetWorkflowExecutionInfo().GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, err
	}
	reply, err := f.client.WorkflowService().GetWorkflowExecutionHistory(ctx, &workflowservice.GetWorkflowExecutionHistoryRequest{
		Namespace: f.namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: f.workflowID(f.runID), RunId: history},
		HistoryEventFilterType: enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT,
	})
	if events := reply.GetHistory().GetEvents(); len(events) > 0 {
		return events[len(events)-1], nil
	}
	return nil, err
}

// showPage passes on the items of a page, and reports whether the run has finished.
func (f *follower) showPage(page *feedPage) (finished bool) {
	f.pages.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, item := range page.Items {
		if e := item.Event; e != nil {
			e.Output = unarmour(e.Output)
			f.last = *e
			f.emit(*e)
		} else {
			f.showWindow(item.Activity, &item.Shown)
		}
	}
	if !page.More {
		f.jobs = page.Jobs
	}
	return f.last.Type == scheduler.RunFinished
}

// showWindow passes on those of an activity's events that are new. The caller holds mu.
func (f *follower) showWindow(activity string, w *window) {
	seen := f.shown[activity]
	if seen < w.First {
		text := "some output is left out; all of it is in " + w.Log
		f.emitLocal(scheduler.Event{Type: scheduler.Notice, Task: w.Events[0].Task, Text: text})
	}
	for _, e := range w.Events[min(max(seen-w.First, 0), len(w.Events)):] {
		f.emitLocal(e)
	}
	f.shown[activity] = max(seen, w.First+len(w.Events))
}

// emitLocal passes on an event that did not come from the core, with the run's id and progress added.
func (f *follower) emitLocal(e scheduler.Event) {
	e.Run, e.Done, e.Total, e.Undo = f.last.Run, f.last.Done, f.last.Total, f.last.Undo
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	if f.last.Type != scheduler.RunFinished {
		f.emit(e)
	}
}

func (f *follower) emit(e scheduler.Event) {
	if f.opts.OnEvent != nil {
		f.opts.OnEvent(e)
	}
}

// ask puts new questions to the caller, and withdraws those that have been answered elsewhere.
func (f *follower) ask(ctx context.Context, questions []Question) {
	open := map[int]bool{}
	for _, q := range questions {
		ask := f.opts.Confirm
		open[q.ID] = true
		if q.Reasons != nil {
			ask = f.opts.Approve
		}
		if f.opts.Answers(&q.Question) {
			ask = func(context.Context, scheduler.Question) (bool, error) { return true, nil }
		}
		if ask == nil || f.asking[q.ID] != nil {
			continue
		}
		ctx, withdraw := context.WithCancel(ctx)
		f.asking[q.ID] = withdraw
		f.helpers.Go(func() {
			yes, err := ask(ctx, q.Question)
			for ctx.Err() == nil && f.Answer(ctx, f.runID, q.ID, yes && err == nil) != nil {
				_ = timing.Sleep(ctx, time.Second)
			}
		})
	}
	for id, withdraw := range f.asking {
		if !open[id] {
			withdraw()
			delete(f.asking, id)
		}
	}
}
