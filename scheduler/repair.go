package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/plan"
)

// maxCorrections is how often a refused patch goes back to the model.
const maxCorrections = 2

// repairs is the queue of incidents for the model, which sees one at a time.
type repairs struct {
	queue []request
	// rejected and proposal belong to the first in the queue, once it has begun.
	rejected []Rejection
	proposal *plan.Patch

	begun   int
	applied []*plan.Patch
	// tried holds the signature of each applied patch.
	tried []string
}

type request struct {
	node  int32
	cause plan.Cause
}

func (c *Core) requestRepair(i int32, cause plan.Cause) {
	c.nodes[i].move(repairing)
	c.repairs.queue = append(c.repairs.queue, request{i, cause})
	if len(c.repairs.queue) == 1 {
		c.nextRepair()
	}
}

// nextRepair begins the first in the queue, unless that is ruled out.
func (c *Core) nextRepair() {
	r := &c.repairs
	for ; len(r.queue) > 0; r.queue = r.queue[1:] {
		switch {
		case c.mode > Running:
			c.unrepaired(r.queue[0], "the run had stopped")
		case r.begun >= c.cfg.MaxReplans:
			c.unrepaired(r.queue[0], fmt.Sprintf("the run has used its %d repairs; %s raises the limit", max(c.cfg.MaxReplans, 0), option.MaxReplans))
		default:
			r.begun++
			r.rejected = nil
			c.report(r.queue[0].node, &Event{Type: RepairStarted})
			c.askModel()
			return
		}
	}
}

func (c *Core) askModel() {
	first := c.repairs.queue[0]
	incident := c.incident(first.node, first.cause)
	incident.Decisions = c.rules().Decisions(first.node, first.cause)
	incident.Earlier, incident.Rejected = c.repairs.applied, c.repairs.rejected
	c.side = append(c.side, Job{Kind: JobRepair, Task: incident.Task, Incident: incident, node: first.node})
}

// closeRepair ends the first in the queue, as a failure if there is a reason, and begins the next.
func (c *Core) closeRepair(reason string) {
	if reason != "" {
		c.unrepaired(c.repairs.queue[0], reason)
	}
	c.repairs.queue = c.repairs.queue[1:]
	c.nextRepair()
}

// unrepaired leaves a failure as it is. After a mere doubt, the plan goes on unchanged.
func (c *Core) unrepaired(r request, reason string) {
	if r.cause == plan.CauseRepair {
		c.done++
	}
	c.report(r.node, &Event{Type: RepairFailed, Reason: reason})
	if r.cause == plan.CauseRepair {
		c.giveUp(r.node)
	} else {
		c.settle(r.node, c.inherited(r.node))
	}
}

func (c *Core) proposed(out *Outcome) {
	r := &c.repairs
	first := r.queue[0]
	switch {
	case out.Err != nil:
		c.closeRepair(out.Err.Error())
	case c.mode > Running:
		c.closeRepair("the run had stopped")
	case out.Patch == nil:
		c.closeRepair("the model gave no repair")
	case out.Patch.Decision == plan.DecideAbort:
		reason := "the model gave up: " + cmp.Or(out.Patch.Reason, "it gave no reason")
		if first.cause == plan.CauseMonitor {
			c.stop(Draining, errors.New(reason))
		}
		c.closeRepair(reason)
	case slices.Contains(r.tried, c.signature(first.node, out.Patch)):
		c.closeRepair("the model repeated a repair that had not helped")
	default:
		c.consider(out.Patch, false)
	}
}

// consider reviews a proposal against the graph as it is now, and applies it, asks about it or refuses it.
func (c *Core) consider(proposal *plan.Patch, approved bool) {
	r := &c.repairs
	first := r.queue[0]
	review := c.rules().Review(first.node, first.cause, proposal)
	switch {
	case review.Problems != nil:
		signature := c.signature(first.node, proposal)
		again := slices.ContainsFunc(r.rejected, func(earlier Rejection) bool {
			return c.signature(first.node, earlier.Patch) == signature && slices.Equal(earlier.Problems, review.Problems)
		})
		if again || approved || len(r.rejected) == maxCorrections {
			c.closeRepair("the model's repair was refused: " + strings.Join(review.Problems, "; "))
			return
		}
		r.rejected = append(r.rejected, Rejection{proposal, review.Problems})
		c.askModel()
	case review.NeedsYes != nil && !approved:
		r.proposal = proposal
		question := &Question{Task: review.Patch.Task, Reasons: review.NeedsYes, Patch: review.Patch}
		for _, t := range flatten.Edits(review.Patch, c.find) {
			if before := c.find(t.ID); before != nil {
				question.Before = append(question.Before, before)
			}
		}
		c.side = append(c.side, Job{Kind: JobAsk, Task: c.nodes[first.node].task, Question: question, node: first.node})
	default:
		review.Patch.Approved = approved
		r.applied, r.tried = append(r.applied, review.Patch), append(r.tried, c.signature(first.node, proposal))
		c.apply(first.node, review.Patch)
		if first.cause == plan.CauseMonitor {
			c.settle(first.node, c.inherited(first.node))
		}
		c.closeRepair("")
	}
}

func (c *Core) answered(out *Outcome) {
	switch {
	case c.mode > Running:
		c.closeRepair("the run had stopped")
	case out.Err != nil:
		c.closeRepair(out.Err.Error())
	case !out.Yes:
		c.closeRepair("the repair was declined")
	default:
		c.consider(c.repairs.proposal, true)
	}
}

// lineage is the task whose failure began the line of repairs that i belongs to.
func (c *Core) lineage(i int32) string {
	return cmp.Or(c.nodes[i].info().lineage, c.nodes[i].task.ID)
}

// signature is what a patch does, whatever it names its tasks.
func (c *Core) signature(i int32, patch *plan.Patch) string {
	parts := []string{c.lineage(i), string(patch.Decision)}
	if len(patch.Tasks) == 0 {
		parts[0] = c.nodes[i].task.ID
	}
	for _, t := range slices.Concat(patch.Tasks, patch.Update) {
		t.Walk(func(t *plan.Task) { parts = append(parts, cmp.Or(t.Action(), t.Description), t.Dir, fmt.Sprint(t.Env)) })
	}
	return strings.Join(append(parts, patch.Remove...), "\x00")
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
