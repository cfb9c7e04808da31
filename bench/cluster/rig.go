package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"example.com/dagrun/cluster"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// settleTime lets workers begin to poll before the clock starts.
const settleTime = time.Second

type rig struct {
	dir    string
	server *testsuite.DevServer
	// meter is nil unless the calls to the server are being counted.
	meter *meter
}

func start(ctx context.Context, disk bool) (*rig, error) {
	program, err := exec.LookPath("temporal")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "dagrun-bench")
	if err != nil {
		return nil, err
	}
	database := ""
	if disk {
		database = filepath.Join(dir, "temporal.db")
	}
	server, err := testsuite.StartDevServer(ctx, testsuite.DevServerOptions{
		ExistingPath: program, DBFilename: database, Stdout: io.Discard, Stderr: io.Discard,
		ClientOptions: &client.Options{Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))},
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &rig{dir: dir, server: server}, nil
}

func (r *rig) close() {
	_ = r.server.Stop()
	_ = os.RemoveAll(r.dir)
}

func widePlan(tasks int, script string) *plan.Plan {
	p := &plan.Plan{Tasks: make([]plan.Task, tasks)}
	for i := range p.Tasks {
		p.Tasks[i] = plan.Task{ID: "t" + strconv.Itoa(i), Run: plan.Command{Script: script}}
	}
	return p
}

// run times a plan with the default options, from its submission until a client has had its last event.
func (r *rig) run(ctx context.Context, p *plan.Plan, workers, slots int) (took time.Duration, err error) {
	cfg := cluster.Config{Temporal: client.Options{HostPort: r.server.FrontendHostPort()}, Name: uuid.NewString()}
	if r.meter != nil {
		cfg.Temporal.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(r.meter.intercept)}
	}
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	defer func() { stop(); err = errors.Join(err, group.Wait()) }()
	for i := range workers {
		group.Go(func() error {
			c, err := cluster.Dial(ctx, cfg)
			if err != nil {
				return err
			}
			defer c.Close()
			return c.Work(ctx, cluster.WorkerOptions{Name: strconv.Itoa(i), Slots: slots, Dir: r.dir, StateDir: filepath.Join(r.dir, "state")})
		})
	}
	c, err := cluster.Dial(ctx, cfg)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	time.Sleep(settleTime)
	var opts cluster.Options
	completed, lost, began := 0, 0, time.Now()
	opts.Kill, opts.OnEvent = ctx.Done(), func(e scheduler.Event) {
		if e.Type == scheduler.TaskCompleted {
			completed++
		} else if e.Type == scheduler.Notice && strings.Contains(e.Text, "was lost") {
			lost++
		}
	}
	if _, err = c.Exec(ctx, p, opts); err == nil && completed != len(p.Tasks) {
		err = fmt.Errorf("%d of %d tasks were seen to complete", completed, len(p.Tasks))
	}
	if lost > 0 {
		fmt.Printf("  %d tasks ran again, because their worker missed its heartbeats\n", lost)
	}
	return time.Since(began), err
}

// bare times the least that a workflow could do: start one activity a task, all at once, and wait for them.
func (r *rig) bare(ctx context.Context, tasks, slots int) (time.Duration, error) {
	queue := uuid.NewString()
	w := worker.New(r.server.Client(), queue, worker.Options{MaxConcurrentActivityExecutionSize: slots, DeadlockDetectionTimeout: time.Minute})
	w.RegisterWorkflow(bareWorkflow)
	w.RegisterActivity(bareActivity)
	if err := w.Start(); err != nil {
		return 0, err
	}
	defer w.Stop()
	time.Sleep(settleTime)
	began := time.Now()
	run, err := r.server.Client().ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: queue}, bareWorkflow, tasks)
	if err == nil {
		err = run.Get(ctx, nil)
	}
	return time.Since(began), err
}

func bareWorkflow(ctx workflow.Context, tasks int) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
	futures := make([]workflow.Future, tasks)
	for i := range futures {
		futures[i] = workflow.ExecuteActivity(ctx, bareActivity)
	}
	for _, future := range futures {
		if err := future.Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func bareActivity(ctx context.Context) error { return exec.CommandContext(ctx, "/usr/bin/true").Run() }
