package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
)

const (
	placeMark = " id="
	slotsMark = " slots="
	// minConcurrency lets workers that start after the run get a job, and so be counted.
	minConcurrency = 4
)

// identity is how a worker names itself to Temporal, which has no other field for its id and its size.
func (w *worker) identity() string {
	return w.Name + placeMark + w.id + slotsMark + strconv.Itoa(w.Slots)
}

// placeOf returns the id in an identity, or "" for that of an older worker.
func placeOf(identity string) string {
	start, end := strings.LastIndex(identity, placeMark), strings.LastIndex(identity, slotsMark)
	if start < 0 || end < start {
		return ""
	}
	return identity[start+len(placeMark) : end]
}

func slotsOf(identity string) int {
	slots, _ := strconv.Atoi(identity[strings.LastIndex(identity, "=")+1:])
	return slots
}

// concurrencyFor is the sum of the workers' slots. Tasks beyond it wait in the core, which ranks them and can cancel them.
func concurrencyFor(slots map[string]int) (sum int) {
	for _, n := range slots {
		sum += n
	}
	return min(max(sum, minConcurrency), maxActivities)
}

// workers returns the identities of a queue's recent pollers. The queue "" is that of workflows, which every worker polls.
func (c *Cluster) workers(ctx context.Context, queue string) (identities []string, err error) {
	name, kind := taskQueue(c.name, queue), enums.TASK_QUEUE_TYPE_ACTIVITY
	if queue == "" {
		name, kind = c.name, enums.TASK_QUEUE_TYPE_WORKFLOW
	}
	state, err := c.client.DescribeTaskQueue(ctx, name, kind)
	for _, poller := range state.GetPollers() {
		identities = append(identities, poller.GetIdentity())
	}
	return identities, err
}

// allWorkers is workers for every partition of a queue of jobs. A worker with few slots may take minutes to poll the first.
// The server limits this call more, and an old one lacks it.
func (c *Cluster) allWorkers(ctx context.Context, queue string) ([]string, error) {
	identities, err := c.workers(ctx, queue)
	state, _ := c.client.DescribeTaskQueueEnhanced(ctx, client.DescribeTaskQueueEnhancedOptions{
		TaskQueue: taskQueue(c.name, queue), TaskQueueTypes: []client.TaskQueueType{client.TaskQueueTypeActivity}, ReportPollers: true,
	})
	for _, poller := range state.VersionsInfo[""].TypesInfo[client.TaskQueueTypeActivity].Pollers { // deprecated, but no other field has them
		identities = append(identities, poller.Identity)
	}
	return slices.Compact(slices.Sorted(slices.Values(identities))), err
}

// unserved says why these workers cannot serve a queue, or returns "".
func unserved(queue string, workers []string) string {
	switch {
	case len(workers) == 0:
		return noWorker(queue)
	case !slices.ContainsFunc(workers, func(identity string) bool { return placeOf(identity) != "" }):
		return fmt.Sprintf("the workers of the queue %q have an older dagrun-cluster, and cannot take new runs; upgrade them",
			cmp.Or(queue, DefaultQueue))
	}
	return ""
}

func noWorker(queue string) string {
	if queue == "" || queue == DefaultQueue {
		return `no worker serves the queue "default"; start one with: dagrun-cluster worker`
	}
	return fmt.Sprintf("no worker serves the queue %q; start one with: dagrun-cluster worker --queue %[1]q", queue)
}
