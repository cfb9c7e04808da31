package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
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
	"golang.org/x/time/rate"

	"example.com/dagrun/internal/cache"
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
	// CacheWrite uploads the results of every run to the shared cache, from which the other workers take generated files.
	CacheWrite bool
	// Abandon, when closed, stops the running tasks. They count as lost.
	Abandon <-chan struct{}
	Logger  *slog.Logger
}

// maxPrivateJobs is how many jobs a worker accepts on its own queue, where they then wait for a slot.
const maxPrivateJobs = 10_000

type worker struct {
	*Cluster
	WorkerOptions
	// id names the worker's private queue. It is the Place of the executions that ran here.
	id      string
	store   journal.Store
	history *history.DB
	cache   cache.Config
	// slots limits the jobs of all queues together. The SDK limits each queue on its own.
	slots *semaphore.Weighted
	// abandoned is cancelled when the running tasks must stop.
	abandoned context.Context
	// earlyBeats limits the heartbeats that are sent only to show output.
	earlyBeats *rate.Limiter
	// withheld holds, by execution, the secret outputs that may not leave the worker and that an undo or a cleanup may need.
	withheld sync.Map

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

	fatal := make(chan error, len(w.Queues)+2)
	options := sdkworker.Options{Identity: w.identity(), OnFatalError: func(err error) { fatal <- err }}
	// The workflows' poller stops last, so that runs go on while the last jobs end.
	workflows := w.workflowPoller(options)
	if err := workflows.Start(); err != nil {
		return fmt.Errorf("cannot start to work: %w", err)
	}
	defer workflows.Stop()
	// Its own queue is served until then too, for the cleanups that become due meanwhile.
	private := w.jobPoller(privateQueue(w.name, w.id), maxPrivateJobs, options)
	if err := private.Start(); err != nil {
		return fmt.Errorf("cannot start to work: %w", err)
	}
	defer private.Stop()
	var pollers []sdkworker.Worker
	defer func() {
		var stopping sync.WaitGroup
		for _, poller := range pollers {
			stopping.Go(poller.Stop)
		}
		stopping.Wait()
	}()
	for _, queue := range w.Queues {
		poller := w.jobPoller(taskQueue(w.name, queue), w.Slots, options)
		if err := poller.Start(); err != nil {
			return fmt.Errorf("cannot serve the queue %q: %w", queue, err)
		}
		pollers = append(pollers, poller)
	}
	w.Logger.Info("ready", "worker", w.Name, "id", w.id, "queues", strings.Join(w.Queues, ","), "slots", w.Slots, "dir", w.Dir)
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
	w.Queues = slices.Compact(slices.Sorted(slices.Values(w.Queues)))
	if len(w.Queues) == 0 {
		w.Queues = []string{DefaultQueue}
	}
	if w.Dir, err = filepath.Abs(w.Dir); err != nil {
		return nil, err
	}
	w.Environ = slices.DeleteFunc(slices.Clone(environ.OrInherited(w.Environ)), func(entry string) bool {
		return strings.HasPrefix(entry, KeyVariable+"=")
	})
	if w.cache, err = cache.Configure(w.Environ, w.CacheWrite); err != nil {
		return nil, usage("%w", err)
	}
	host, _ := os.Hostname()
	w.Name, w.Slots = cmp.Or(w.Name, fmt.Sprintf("%d@%s", os.Getpid(), host)), cmp.Or(w.Slots, scheduler.DefaultConcurrency())
	w.slots, w.Logger = semaphore.NewWeighted(int64(w.Slots)), cmp.Or(w.Logger, slog.New(slog.DiscardHandler))
	w.store = journal.Store{Dir: (&engine.Options{StateDir: w.StateDir, Environ: w.Environ}).StateFolder(w.Dir)}
	if err := w.store.Prepare(); err != nil {
		return nil, err
	}
	// The salt tells apart machines that have the same host name. The default name is left out, so that a restart keeps the id.
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", w.store.Salt(true), w.Dir, w.Queues, opts.Name))
	w.id, w.earlyBeats = fmt.Sprintf("%s-%x", host, digest[:6]), rate.NewLimiter(rate.Every(outputInterval), 1)
	w.history = history.Open(w.store.Dir, history.Options{Warn: func(text string) { w.Logger.Warn(text) }})
	return w, nil
}

func (w *worker) workflowPoller(options sdkworker.Options) sdkworker.Worker {
	// Checking a huge plan takes longer than the second that the SDK allows by default.
	options.DeadlockDetectionTimeout = 2 * time.Minute
	options.LocalActivityWorkerOnly, options.StickyScheduleToStartTimeout = true, 2*time.Second
	poller := sdkworker.New(w.client, w.name, options)
	w.registerWorkflows(poller)
	return poller
}

func (c *Cluster) registerWorkflows(registry sdkworker.WorkflowRegistry) {
	registry.RegisterWorkflowWithOptions(c.run, workflow.RegisterOptions{Name: runWorkflow})
	registry.RegisterWorkflowWithOptions(c.run, workflow.RegisterOptions{Name: runWorkflow + protocol})
	registry.RegisterWorkflowWithOptions(c.lock, workflow.RegisterOptions{Name: lockWorkflow})
	registry.RegisterWorkflowWithOptions(pages{c}.keep, workflow.RegisterOptions{Name: pageWorkflow})
}

func (w *worker) jobPoller(queue string, jobs int, options sdkworker.Options) sdkworker.Worker {
	options.DisableWorkflowWorker, options.MaxConcurrentActivityExecutionSize, options.WorkerStopTimeout = true, jobs, forever
	poller := sdkworker.New(w.client, queue, options)
	poller.RegisterActivityWithOptions(w.do, activity.RegisterOptions{Name: jobActivity})
	poller.RegisterActivityWithOptions(w.do, activity.RegisterOptions{Name: jobActivity + protocol})
	poller.RegisterActivityWithOptions(func() (string, error) { return w.id, nil }, activity.RegisterOptions{Name: locateActivity})
	return poller
}
