package cluster

import (
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"
)

// Replay runs today's workflow against a history that has no key and no pages.
func Replay(history *historypb.History, logger log.Logger) error {
	data, err := newConverter("")
	if err != nil {
		return err
	}
	replayer, err := sdkworker.NewWorkflowReplayerWithOptions(sdkworker.WorkflowReplayerOptions{DataConverter: data, DisableDeadlockDetection: true})
	if err != nil {
		return err
	}
	new(Cluster).registerWorkflows(replayer)
	return replayer.ReplayWorkflowHistory(logger, history)
}

// AllWorkers is the method of that name.
var AllWorkers = (*Cluster).allWorkers
