package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/plan"
)

// maxCorrections is how often a refused patch goes back to the model.
const maxCorrections = 2

// repairs is the queue of incidents for the model, which sees one at a time.
type repairs struct {
	queue []request
	// open says that the first in the queue has begun. It has rejected, proposal and wanting, which lacks only a yes.
	open     bool
	rejected []Rejection
	proposal *plan.Patch
	wanting  *policy.Review

	begun   int
	applied []*plan.Patch
	// tried holds the signature of each applied patch.
	tried []string

	// changes wait for the running jobs to end. written are the patches whose files are in the project, and saved those left to a person.
	changes        []change
	written, saved []*plan.Patch
	// parked are failed nodes that get another attempt once the nodes in fixing have settled. fixes counts how often that has happened.
	parked, fixing []int32
	fixes          int32
	// cutShort says that the run stopped before a repaired task had its turn, so the root cause is the reason for that stop.
	cutShort bool
}

type request struct {
	node  int32
	cause plan.Cause
}

func (c *Core) requestRepair(i int32, cause plan.Cause) {
	c.nodes[i].move(repairing)
	if r := (request{i, cause}); !c.nodes[i].info().early || !c.park(r) {
		c.repairs.queue = append(c.repairs.queue, r)
		c.nextRepair()
	} else if c.repairs.fixing == nil {
		c.repairs.fixing = []int32{}
	}
}

// nextRepair begins the first in the queue, unless that is ruled out.
func (c *Core) nextRepair() {
	r := &c.repairs
	for ; len(r.queue) > 0 && !r.open && len(r.changes) == 0; r.queue = r.queue[1:] {
		switch {
		case c.mode > Running:
			c.unrepaired(r.queue[0], "the run had stopped")
		case r.begun >= c.cfg.MaxReplans:
			c.unrepaired(r.queue[0], fmt.Sprintf("the run has used its %d repairs; %s raises the limit", max(c.cfg.MaxReplans, 0), option.MaxReplans))
		default:
			r.begun++
			r.open, r.rejected, r.wanting = true, nil, nil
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
	if c.cfg.Reads != nil && first.cause == plan.CauseRepair {
		incident.Ended = c.endedBefore(first.node)
	}
	c.side = append(c.side, Job{Kind: JobRepair, Task: incident.Task, Incident: incident, node: first.node})
}

// closeRepair ends the first in the queue, as a failure if there is a reason, and begins the next.
func (c *Core) closeRepair(reason string) {
	r := &c.repairs
	if reason != "" {
		if r.wanting != nil {
			c.save(r.queue[0].node, r.wanting.Patch, strings.Join(r.wanting.NeedsYes, "; "))
		}
		c.unrepaired(r.queue[0], reason)
	}
	r.queue, r.open = r.queue[1:], false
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
		r.wanting = nil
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

// consider reviews a proposal against the graph as it is now, and applies it, asks about it, saves it or refuses it.
func (c *Core) consider(proposal *plan.Patch, approved bool) {
	r := &c.repairs
	first := r.queue[0]
	review := c.rules().Review(first.node, first.cause, proposal)
	patch := review.Patch
	if review.Problems != nil {
		c.reject(proposal, review.Problems, approved)
		return
	}
	patch.Repeats = c.repeats(first.node, patch)
	if r.wanting = nil; patch.Decision == plan.DecideFix || patch.Decision == plan.DecideAmend {
		r.wanting = &review
	}
	switch {
	case c.cfg.Reads == nil && (policy.ChangesProject(patch) || len(patch.Expected) > 0):
		c.closeRepair("the repair changes the project, so it was saved and not applied")
	case review.NeedsYes == nil || approved:
		r.tried = append(r.tried, c.signature(first.node, proposal))
		c.accept(first, patch, approved)
	case c.cfg.Attended:
		r.proposal = proposal
		question := &Question{Task: patch.Task, Reasons: review.NeedsYes, Patch: patch, Before: flatten.Touched(patch, c.find)}
		c.side = append(c.side, Job{Kind: JobAsk, Task: c.nodes[first.node].task, Question: question, node: first.node})
	case policy.ChangesProject(patch) || r.wanting != nil && patch.Verified:
		c.closeRepair("the repair needs a person's yes: " + strings.Join(review.NeedsYes, "; "))
	default: // there may be a way that needs none
		c.reject(proposal, review.Unattended(), false)
	}
}

// reject sends a proposal back to the model, unless that has been tried enough.
func (c *Core) reject(proposal *plan.Patch, problems []string, final bool) {
	r := &c.repairs
	i := r.queue[0].node
	again := slices.ContainsFunc(r.rejected, func(earlier Rejection) bool {
		return c.signature(i, earlier.Patch) == c.signature(i, proposal) && slices.Equal(earlier.Problems, problems)
	})
	if again || final || len(r.rejected) == maxCorrections {
		c.closeRepair("the model's repair was refused: " + strings.Join(problems, "; "))
		return
	}
	r.rejected = append(r.rejected, Rejection{proposal, problems})
	c.askModel()
}

// accept carries out a patch. One that changes the project takes its turn among the changes.
func (c *Core) accept(first request, patch *plan.Patch, approved bool) {
	if policy.ChangesProject(patch) {
		c.queueChange(change{node: first.node, patch: patch, approved: approved})
		return
	}
	policy.Grant(patch, approved)
	c.enact(first, patch)
	c.closeRepair("")
}

// enact changes the graph for a repair. The other tasks that have failed wait for a fix, since it may be theirs too.
func (c *Core) enact(first request, patch *plan.Patch) {
	r := &c.repairs
	r.applied = append(r.applied, patch)
	c.apply(first.node, patch)
	switch {
	case first.cause == plan.CauseMonitor:
		c.settle(first.node, c.inherited(first.node))
	case patch.Decision == plan.DecideFix, patch.Decision == plan.DecideAmend:
		r.fixing = append(make([]int32, 0, len(r.fixing)), r.fixing...)
		for n := range patch.Tasks {
			r.fixing = append(r.fixing, c.at(patch.Tasks[n].ID))
		}
		r.queue = append(r.queue[:1], slices.DeleteFunc(r.queue[1:], c.park)...)
	}
}

// park sets a failure aside, to be tried again before the model is asked about it. It reports whether that is safe.
func (c *Core) park(r request) bool {
	n := &c.nodes[r.node]
	if r.cause != plan.CauseRepair || policy.IsFix(n.task) || n.task.Once && n.progress == started {
		return false
	}
	c.repairs.parked = append(c.repairs.parked, r.node)
	c.report(r.node, &Event{Type: Notice, Text: "it will be tried again, since a repair has come since it started"})
	return true
}

func (c *Core) fixHasEnded() bool {
	return !slices.ContainsFunc(c.repairs.fixing, func(i int32) bool { return c.nodes[i].state != settled })
}

func (c *Core) retryParked() {
	r := &c.repairs
	for _, i := range r.parked {
		c.nodes[i].attempts, c.nodes[i].edit().early = 0, false
		c.await(i)
	}
	r.parked, r.fixing = nil, nil
	r.fixes++
}

// save leaves a proposal to a person.
func (c *Core) save(i int32, patch *plan.Patch, reason string) {
	c.repairs.saved = append(c.repairs.saved, patch)
	c.report(i, &Event{Type: RepairProposed, Patch: patch, Reason: reason})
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
	for i := range patch.Files {
		parts = append(parts, patch.Files[i].Path, fmt.Sprint(patch.Files[i].After))
	}
	return strings.Join(slices.Concat(parts, patch.Remove, patch.Causes, []string{fmt.Sprint(patch.Amend)}), "\x00")
}
