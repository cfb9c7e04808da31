package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/semaphore"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// WorkerOptions set up a worker. The zero value serves the default queue in the current folder.
type WorkerOptions struct {
	// Queues are those whose tasks it runs. Default: DefaultQueue.
	Queues []string
	// Slots is how many jobs it does at once. Default: the CPU count, at least 4.
	Slots int
	// Name is shown by Temporal and in messages. Default: PID@HOST.
	Name string
	// Dir, StateDir, Environ, Grace and Tools are as in dagrun.Options.
	Dir, StateDir string
	Environ       []string
	Grace         time.Duration
	Tools         []tool.Func
	// Abandon, when closed, stops the running tasks. They count as lost.
	Abandon <-chan struct{}
	Logger  *slog.Logger
}

type worker struct {
	*Cluster
	WorkerOptions
	store   journal.Store
	history *history.DB
	// slots is shared by the queues, to each of which Temporal would give as many.
	slots *semaphore.Weighted
	// abandoned ends when the running tasks are to stop.
	abandoned context.Context

	mu       sync.Mutex
	sessions map[sessionKey]*session
}

// Work does jobs until ctx ends. Then it takes no more, and returns when the running ones have ended.
func (c *Cluster) Work(ctx context.Context, opts WorkerOptions) error {
	w, err := c.newWorker(opts)
	if err != nil {
		return err
	}
	defer w.history.Close()
	defer w.closeSessions(func(sessionKey) bool { return true })
	abandoned, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	w.abandoned = abandoned
	go func() {
		select {
		case <-opts.Abandon:
			abandon(errAbandoned)
		case <-abandoned.Done():
		}
	}()

	fatal := make(chan error, len(w.Queues)+1)
	options := sdkworker.Options{Identity: identity(w.Name, w.Slots), OnFatalError: func(err error) { fatal <- err }}
	// The workflows' poller stops last, so that runs go on while the last jobs end.
	workflows := w.workflowPoller(options)
	if err := workflows.Start(); err != nil {
		return fmt.Errorf("cannot start to work: %w", err)
	}
	defer workflows.Stop()
	var pollers []sdkworker.Worker
	defer func() {
		var stopping sync.WaitGroup
		for _, poller := range pollers {
			stopping.Go(poller.Stop)
		}
		stopping.Wait()
	}()
	for _, queue := range w.Queues {
		poller := w.jobPoller(queue, options)
		if err := poller.Start(); err != nil {
			return fmt.Errorf("cannot serve the queue %q: %w", queue, err)
		}
		pollers = append(pollers, poller)
	}
	w.Logger.Info("ready", "worker", w.Name, "queues", strings.Join(w.Queues, ","), "slots", w.Slots, "dir", w.Dir)
	for {
		select {
		case err := <-fatal:
			return err
		case <-ctx.Done():
			w.Logger.Info("stopping once the running tasks have ended")
			return nil
		case <-time.After(sweepEvery):
			w.closeSessions(func(key sessionKey) bool {
				ended, _ := c.hasEnded(ctx, c.workflowID(key.run)) // in doubt, the next sweep asks again
				return ended
			})
		}
	}
}

func (c *Cluster) newWorker(opts WorkerOptions) (_ *worker, err error) {
	w := &worker{Cluster: c, WorkerOptions: opts, sessions: map[sessionKey]*session{}}
	if w.Slots < 0 || slices.Contains(w.Queues, "") {
		return nil, usage("a worker needs at least one slot, and a name for each queue")
	}
	if w.Queues = slices.Compact(slices.Sorted(slices.Values(w.Queues))); len(w.Queues) == 0 {
		w.Queues = []string{DefaultQueue}
	}
	if w.Dir, err = filepath.Abs(w.Dir); err != nil {
		return nil, err
	}
	w.Environ = slices.DeleteFunc(slices.Clone(environ.OrInherited(w.Environ)), func(entry string) bool { return strings.HasPrefix(entry, KeyVariable+"=") })
	host, _ := os.Hostname()
	w.Name, w.Slots = cmp.Or(w.Name, fmt.Sprintf("%d@%s", os.Getpid(), host)), cmp.Or(w.Slots, scheduler.DefaultConcurrency())
	w.slots, w.Logger = semaphore.NewWeighted(int64(w.Slots)), cmp.Or(w.Logger, slog.New(slog.DiscardHandler))
	w.store = journal.Store{Dir: (&engine.Options{StateDir: w.StateDir, Environ: w.Environ}).StateFolder(w.Dir)}
	if err := w.store.Prepare(); err != nil {
		return nil, err
	}
	w.history = history.Open(w.store.Dir, history.Options{Warn: func(text string) { w.Logger.Warn(text) }})
	return w, nil
}

func (w *worker) workflowPoller(options sdkworker.Options) sdkworker.Worker {
	// Checking a huge plan takes longer than the second that the SDK allows by default.
	options.LocalActivityWorkerOnly, options.DeadlockDetectionTimeout, options.StickyScheduleToStartTimeout = true, 2*time.Minute, 2*time.Second
	poller := sdkworker.New(w.client, w.name, options)
	poller.RegisterWorkflowWithOptions(run, workflow.RegisterOptions{Name: runWorkflow})
	poller.RegisterWorkflowWithOptions(pages{w.Cluster}.keep, workflow.RegisterOptions{Name: pageWorkflow})
	return poller
}

func (w *worker) jobPoller(queue string, options sdkworker.Options) sdkworker.Worker {
	options.DisableWorkflowWorker, options.MaxConcurrentActivityExecutionSize, options.WorkerStopTimeout = true, w.Slots, forever
	poller := sdkworker.New(w.client, taskQueue(w.name, queue), options)
	poller.RegisterActivityWithOptions(w.do, activity.RegisterOptions{Name: jobActivity})
	return poller
}
