package cluster

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
)

// A lock is a semaphore that all runs of a cluster share: one for each pool, and one for each "once" task.
// It is a workflow, which the first request starts. Runs send it lockSignal, and it answers with grantSignal.

const (
	// firstCheck and lastCheck bound the interval at which a lock with waiters looks for holders whose run has died.
	firstCheck, lastCheck = 2 * time.Second, 30 * time.Second
	// idleTime is how long an unused lock stays open, and the interval of its checks while nobody waits.
	idleTime = 10 * time.Minute
	// lockEvents is the length of history at which a lock continues as new.
	lockEvents = 2_000
)

// claim is one task's request for a place in a lock.
type claim struct {
	// Ticket identifies the claim. Run is the id of the run that made it.
	Ticket string `json:"ticket"`
	Run    string `json:"run"`
	Limit  int    `json:"limit,omitzero"`
	// Once says that the outcome of its task is unknown if its run dies.
	Once bool `json:"once,omitzero"`
	// Inherited are the tickets of the tasks that its run is nested in. Their places are lent to it.
	Inherited []string `json:"inherited,omitempty"`
	// Linger is how long its task may keep running after its run has died.
	Linger time.Duration `json:"linger,omitzero"`

	// The rest is set by the lock. Told says that no answer is due, and Used that a grant has reached the run.
	// Died is when the run was found to have ended.
	Holds bool      `json:"holds,omitzero"`
	Told  bool      `json:"told,omitzero"`
	Used  bool      `json:"used,omitzero"`
	Died  time.Time `json:"died,omitzero"`
}

// onceOutcome is what the holder of a "once" lock knows of its task. It is empty if the task did not begin.
type onceOutcome string

const (
	outcomeKnown   onceOutcome = "known"
	outcomeUnknown onceOutcome = "unknown"
)

// lockRequest makes a claim or releases it. To repeat either does no harm.
type lockRequest struct {
	Lock    string      `json:"lock"`
	Claim   claim       `json:"claim"`
	Release bool        `json:"release,omitzero"`
	Outcome onceOutcome `json:"outcome,omitzero"`
	// SegmentEvents is the run's, and may lower lockEvents.
	SegmentEvents int `json:"segment_events,omitzero"`
}

// lockAnswer tells a run that its claim holds a place, or that it waits.
type lockAnswer struct {
	Lock    string `json:"lock"`
	Ticket  string `json:"ticket"`
	Granted bool   `json:"granted,omitzero"`
	Unknown string `json:"unknown,omitzero"`
}

// lockState is the input of a lock's workflow, and of each continuation of it.
type lockState struct {
	// Claims are in the order of their arrival.
	Claims []*claim `json:"claims,omitempty"`
	// Unknown is the run that started the "once" task and never saw it end.
	Unknown string `json:"unknown,omitzero"`
}

func (s *lockState) apply(r *lockRequest) {
	i := slices.IndexFunc(s.Claims, func(c *claim) bool { return c.Ticket == r.Claim.Ticket })
	switch {
	case i < 0 && !r.Release:
		s.Claims = append(s.Claims, new(r.Claim))
	case i < 0:
	case !r.Release: // the run has continued as new, and may have missed the answer
		s.Claims[i].Told = false
	default:
		switch r.Outcome {
		case outcomeKnown:
			s.Unknown = ""
		case outcomeUnknown:
			s.Unknown = r.Claim.Run
		}
		s.Claims = slices.Delete(s.Claims, i, i+1)
	}
}

// grant gives the free places to the claims that have waited longest.
func (s *lockState) grant() {
	holders := slices.DeleteFunc(slices.Clone(s.Claims), func(c *claim) bool { return !c.Holds })
	for _, c := range s.Claims {
		taken := 0
		for _, holder := range holders {
			if !slices.Contains(c.Inherited, holder.Ticket) {
				taken++
			}
		}
		if !c.Holds && taken < max(c.Limit, 1) {
			c.Holds, c.Told, holders = true, false, append(holders, c)
		}
	}
}

// expire drops the claims of runs that have ended, once their tasks have had time to stop.
func (s *lockState) expire(ended []string, now time.Time) {
	s.Claims = slices.DeleteFunc(s.Claims, func(c *claim) bool {
		if !slices.Contains(ended, c.Run) {
			return false
		}
		if !c.Used {
			return true
		}
		if c.Died.IsZero() {
			c.Died = now
		}
		expired := now.Sub(c.Died) >= c.Linger
		if expired && c.Once {
			s.Unknown = c.Run
		}
		return expired
	})
}

// lock is the workflow of a lock. It ends when it has had nothing to remember for a while.
func (c *Cluster) lock(ctx workflow.Context, s *lockState) error {
	requests := workflow.GetSignalChannel(ctx, lockSignal)
	wait, checked, maxEvents := firstCheck, workflow.Now(ctx), lockEvents
	for ctx.Err() == nil {
		for r := new(lockRequest); requests.ReceiveAsync(r); r = new(lockRequest) {
			s.apply(r)
			maxEvents = min(maxEvents, r.SegmentEvents)
		}
		s.grant()
		c.answerClaims(ctx, s)
		if requests.Len() > 0 {
			continue
		}
		if workflow.GetInfo(ctx).GetCurrentHistoryLength() > maxEvents {
			return workflow.NewContinueAsNewError(ctx, lockWorkflow, s)
		}

		contended := slices.ContainsFunc(s.Claims, func(c *claim) bool { return !c.Holds || !c.Told })
		timeout := max(checked.Add(wait).Sub(workflow.Now(ctx)), time.Millisecond)
		switch {
		case len(s.Claims) == 0 && s.Unknown != "":
			wait, timeout = firstCheck, forever
		case !contended:
			wait, timeout = firstCheck, idleTime
		}
		signalled, err := workflow.AwaitWithTimeout(ctx, timeout, func() bool { return requests.Len() > 0 })
		if signalled || requests.Len() > 0 {
			continue
		}
		if err != nil || len(s.Claims) == 0 {
			return err
		}
		var ended []string
		if err := localActivity(ctx, c.endedRuns, s.runs()).Get(ctx, &ended); err != nil {
			return err
		}
		wait, checked = min(2*wait, lastCheck), workflow.Now(ctx)
		s.expire(ended, checked)
	}
	return ctx.Err()
}

func (s *lockState) runs() (ids []string) {
	for _, c := range s.Claims {
		ids = append(ids, c.Run)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// answerClaims tells each run what it does not know yet. One that cannot be reached is tried again, until it is found to have ended.
func (c *Cluster) answerClaims(ctx workflow.Context, s *lockState) {
	info := workflow.GetInfo(ctx)
	untold := slices.DeleteFunc(slices.Clone(s.Claims), func(c *claim) bool { return c.Told })
	sent := make([]workflow.Future, len(untold))
	for i, claim := range untold {
		answer := lockAnswer{Lock: info.WorkflowExecution.ID, Ticket: claim.Ticket, Granted: claim.Holds, Unknown: s.Unknown}
		sent[i] = workflow.SignalExternalWorkflow(ctx, c.workflowID(claim.Run), "", grantSignal, answer)
	}
	for i, claim := range untold {
		claim.Told = sent[i].Get(ctx, nil) == nil
		claim.Used = claim.Used || claim.Told && claim.Holds
	}
}

func (c *Cluster) endedRuns(ctx context.Context, runs []string) (ended []string, _ error) {
	for _, run := range runs {
		over, err := c.hasEnded(ctx, c.workflowID(run))
		if err != nil {
			return nil, err
		}
		if over {
			ended = append(ended, run)
		}
	}
	return ended, nil
}

// sendToLocks is a local activity, since a workflow cannot signal another that may need to be started.
func (c *Cluster) sendToLocks(ctx context.Context, requests []lockRequest) error {
	for _, r := range requests {
		options := client.StartWorkflowOptions{TaskQueue: c.name}
		if _, err := c.client.SignalWithStartWorkflow(ctx, r.Lock, lockSignal, r, options, lockWorkflow, &lockState{}); err != nil {
			return err
		}
	}
	return nil
}

// localActivity calls the server from a workflow, again and again until that works.
func localActivity(ctx workflow.Context, call, argument any) workflow.Future {
	options := workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute, ScheduleToCloseTimeout: forever}
	return workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, options), call, argument)
}
