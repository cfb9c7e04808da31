package main

import (
	"context"
	"fmt"
	"path"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
)

// meter counts the calls that workers and clients make, and notes the most heartbeat details that a run has held.
type meter struct {
	mu         sync.Mutex
	calls      map[string]float64
	stateBytes int64
}

func (m *meter) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, opts...)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls[path.Base(method)]++
	if state, ok := reply.(*workflowservice.DescribeWorkflowExecutionResponse); ok {
		var size int64
		for _, activity := range state.GetPendingActivities() {
			size += int64(activity.GetHeartbeatDetails().Size())
		}
		m.stateBytes = max(m.stateBytes, size)
	}
	return err
}

// metered runs so many copies of a script, all at once.
func (r rig) metered(ctx context.Context, tasks int, script string) (*meter, time.Duration, error) {
	r.meter = &meter{calls: map[string]float64{}}
	took, err := r.run(ctx, widePlan(tasks, script), 1, tasks)
	return r.meter, took, err
}

// callRates counts the calls that Temporal Cloud bills or limits.
func (r *rig) callRates(ctx context.Context, length time.Duration) error {
	if length == 0 {
		return nil
	}
	const tasks = 20
	seconds := int(length.Seconds())
	for _, kind := range []struct{ name, script string }{
		{"silent", fmt.Sprint("sleep ", seconds)},
		{"printing", fmt.Sprintf("for i in $(seq %d); do echo $i; sleep 1; done", seconds)},
	} {
		m, took, err := r.metered(ctx, tasks, kind.script)
		if err != nil {
			return err
		}
		rate := func(method string) float64 { return m.calls[method] / took.Seconds() }
		fmt.Printf("%d %s tasks of %s, calls a second: %.2f heartbeats a task; %.2f queries, %.2f descriptions, %.2f history reads\n",
			tasks, kind.name, length, rate("RecordActivityTaskHeartbeat")/tasks,
			rate("QueryWorkflow"), rate("DescribeWorkflowExecution"), rate("GetWorkflowExecutionHistory"))
	}
	return nil
}

// stateSize fills the heartbeats of many tasks with output that does not compress.
func (r *rig) stateSize(ctx context.Context, tasks int) error {
	if tasks == 0 {
		return nil
	}
	m, took, err := r.metered(ctx, tasks, "head -c 36000 /dev/urandom | base64 | while read -r line; do echo $line; done; sleep 40")
	fmt.Printf("%d tasks at once that print 48 KiB: at most %.2f MB of heartbeat details; ended after %.0fs\n",
		tasks, float64(m.stateBytes)/1e6, took.Seconds())
	return err
}
