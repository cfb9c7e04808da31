package scheduler

import (
	"cmp"
	"errors"
	"fmt"

	"example.com/dagrun/plan"
)

func (c *Core) judge(i int32, out *Outcome) {
	n := &c.nodes[i]
	n.move(busy)
	n.edit().unjudged = new(*out)
	c.side = append(c.side, Job{Kind: JobJudge, Task: n.task, Incident: c.incident(i, plan.CauseMonitor), node: i})
}

// judged takes the verdict on a task that succeeded. Its work is done, so only an unmet "expect" fails it.
func (c *Core) judged(i int32, out *Outcome) {
	n := &c.nodes[i]
	outcome, verdict := *n.more.unjudged, out.Verdict
	n.more.unjudged = nil
	if out.Err != nil || verdict == nil {
		outcome.unjudged = n.task.Expect != ""
		c.complete(i, &outcome)
		c.stop(Draining, fmt.Errorf("task %q could not be judged: %w", n.task.ID, cmp.Or(out.Err, errors.New("no verdict"))))
		c.settle(i, c.inherited(i))
		return
	}
	c.report(i, &Event{Type: TaskJudged, Verdict: verdict})
	if !verdict.Met && n.task.Expect != "" {
		c.forget(i, n.task.ID)
		c.fail(i, &Outcome{Err: fmt.Errorf("the result is not what was expected: %s", verdict.Reason), Tail: tailOf(outcome.Output), Took: outcome.Took})
		return
	}
	if success := n.more.success; success != nil && n.task.Expect != "" && len(n.task.Sources) > 0 {
		n.more.success = new(*success)
		n.more.success.Judged = true
		c.side = append(c.side, Job{Kind: JobRecord, Task: n.task, Record: n.more.success, Output: known(outcome.Output, outcome.Withheld), node: i})
	}
	c.complete(i, &outcome)
	if verdict.Confidence < c.cfg.Threshold {
		n.more.reason = verdict.Reason
		c.requestRepair(i, plan.CauseMonitor)
		return
	}
	c.settle(i, c.inherited(i))
}
