package cluster

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.temporal.io/api/enums/v1"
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

// concurrencyFor keeps the workers busy, and leaves all other tasks with the core, which ranks them and can hold them back.
func concurrencyFor(slots map[string]int) (sum int) {
	for _, n := range slots {
		sum += n
	}
	return min(max(sum, minConcurrency), maxActivities)
}

// workers returns the identities of those that have lately asked a queue for work. All ask the queue "".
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

func noWorker(queue string) string {
	if queue == "" || queue == DefaultQueue {
		return `no worker serves the queue "default"; start one with: dagrun-cluster worker`
	}
	return fmt.Sprintf("no worker serves the queue %q; start one with: dagrun-cluster worker --queue %[1]q", queue)
}
