package cluster_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func TestAnIdleClientSendsNoQueries(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	var queries, descriptions atomic.Int64
	count := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		switch request.(type) {
		case *workflowservice.QueryWorkflowRequest:
			queries.Add(1)
		case *workflowservice.DescribeWorkflowExecutionRequest:
			descriptions.Add(1)
		}
		return call(ctx, method, request, reply, conn, opts...)
	}
	r.config.Temporal.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(count)}
	r.Cluster = r.dial(r.config)
	run := r.exec("tasks: [{id: t, run: 'echo going; until test -e go-on; do sleep 0.05; done'}]", cluster.Options{})
	run.await(scheduler.TaskOutput, "going")
	queried, described := queries.Load(), descriptions.Load()
	eventually(t, "two more descriptions", func() bool { return descriptions.Load() >= described+2 })
	if more := queries.Load() - queried; more > 1 { // one may have been due already
		t.Errorf("%d queries while nothing happened", more)
	}
	r.touch("go-on")
	run.wait(plan.Completed)
}

// The tasks print 26 KiB of random text each, so 100 heartbeats of all of it would hold 2 MB even when compressed.
func TestManyTasksShareOneBudgetForHeartbeatsAndLoseNoOutput(t *testing.T) {
	r := newRig(t, "")
	const tasks, lines = 100, 20
	r.work(cluster.WorkerOptions{Slots: tasks})
	p := load(t, r.dir, `tasks:
- {id: list, run: 'seq 100; mkfifo gate'}
- id: t
  matrix: {N: "${{ tasks.list.output }}"}
  run: 'exec 3<>gate; printf "%s=\n" $(head -c 19500 /dev/urandom | base64 | tr -d "\n" | fold -w 1300); echo >>printed; read -u 3'
- id: open
  dependencies: [list]
  queue: gate
  run: 'seq 100 >gate'`)
	run := r.start(p, cluster.Options{Options: dagrun.Options{Concurrency: tasks + 1}})
	eventually(t, "all output", func() bool { return len(r.read("printed")) == tasks })
	eventually(t, "the first event", func() bool { return len(run.of(scheduler.RunStarted)) > 0 })
	first, size := map[string]int64{}, 0
	eventually(t, "a new heartbeat of each task", func() bool {
		state, err := sharedServer(t).Client().DescribeWorkflow(t.Context(), r.workflowID(run), "")
		must.Pass(t, err)
		beaten := 0
		size = 0
		for _, activity := range state.RawResponse.GetPendingActivities() {
			id, at := activity.GetActivityId(), activity.GetLastHeartbeatTime().GetSeconds()
			if before, seen := first[id]; !seen {
				first[id] = at
			} else if at > before {
				beaten++
			}
			size += activity.GetHeartbeatDetails().Size()
		}
		return beaten == tasks
	})
	if size == 0 || size > 1_300_000 {
		t.Errorf("the heartbeats hold %d bytes", size)
	}
	r.work(cluster.WorkerOptions{Queues: []string{"gate"}})
	if got := strings.Count(run.wait(plan.Completed).texts(scheduler.TaskOutput), "=\n"); got != tasks*lines {
		t.Errorf("%d lines of %d were shown", got, tasks*lines)
	}
}
