package term

import (
	"fmt"
	"math"
	"time"

	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// narrate adds the lines, if any, that report an event.
func (v *View) narrate(p *page, e *scheduler.Event) {
	id := Clean(e.Task)
	if e.Service && v.narrateService(p, e, id) {
		return
	}
	switch e.Type {
	case scheduler.RunStarted, scheduler.UndoStarted:
		switch {
		case e.Undo && e.Total > 0:
			p.line(p.paint(bold, "Undoing"), digest.Count(e.Total, "task"))
		case e.Undo || e.Start == nil:
		case e.Start.Resumed:
			p.line(p.paint(bold, "Resuming"), "run", shortID(e.Run))
		case e.Start.Affected != nil && e.Total == 0:
			p.line(p.paint(bold, "Nothing is affected"), "since", Clean(e.Start.Affected.Since))
		}
	case scheduler.PlanStarted:
		p.line(p.paint(bold, "Planning:"), Clean(e.Text))
	case scheduler.PlanCreated:
		v.narratePlan(p, e)
	case scheduler.PlanRevised:
		v.narratePatch(p, e.Patch)
	case scheduler.TaskJudged:
		if verdict := e.Verdict; verdict != nil {
			p.line(p.paint(magenta, "?"), id, fmt.Sprintf("judged, confidence %.2f", verdict.Confidence), p.paint(dim, Clean(verdict.Reason)))
		}
	case scheduler.CleanupFinished:
		if e.Error != "" {
			p.line(p.mark(plan.Failed), id, "cleanup failed")
		} else if v.small() {
			p.line(p.mark(plan.Completed), id, p.paint(dim, "cleaned up"))
		}
	case scheduler.RepairStarted:
		if v.live == nil {
			p.line(p.mark(plan.Replaced), id, "asking the model for a repair")
		}
	case scheduler.RepairChanged, scheduler.RepairReverted:
		p.narrateChange(e, id)
	case scheduler.RepairFailed:
		p.line(p.mark(plan.Failed), id, "not repaired:", Clean(e.Reason))
	case scheduler.ToolStarted:
		if e.Task == "" { // the planner's, whose results leave the machine
			p.line(p.mark(plan.Pending), Clean(e.Tool), p.paint(dim, fit(Clean(e.Args.String()), 200)))
		}
	case scheduler.ToolFinished:
		// A task that is one tool call has a line of its own.
		if t := v.current().Task(e.Task); (t == nil || t.Def.Tool == "") && (e.Task != "" || e.Error != "") {
			p.line(p.mark(plan.Pending), id, "called", Clean(e.Tool), p.paint(dim, e.Duration.String()), p.paint(yellow, Clean(e.Error)))
		}
	case scheduler.TaskInvalid:
		if e.Reason != "" {
			p.line(p.paint(yellow, "!"), id, "done again, because", Clean(e.Reason))
		}
	case scheduler.Notice:
		p.line(p.paint(yellow, "!"), id, Clean(e.Text))
	default:
		v.narrateTask(p, e, id)
	}
}

func (v *View) narrateTask(p *page, e *scheduler.Event, id string) {
	switch e.Type {
	case scheduler.TaskRetrying:
		p.line(p.paint(yellow, "↻"), id, fmt.Sprintf("attempt %d failed:", e.Attempt), Clean(e.Error),
			p.paint(dim, "(again in "+e.Delay.String()+")"))
	case scheduler.TaskFailed:
		// The error of an unrecovered failure is printed once, in the summary.
		if next := recoveries[e.Recovery]; next == "" {
			p.line(p.mark(plan.Failed), id, p.paint(red, "failed"), p.took(e))
		} else {
			p.line(p.mark(plan.Failed), id, p.paint(red, "failed:"), Clean(e.Error), p.paint(dim, next))
		}
	case scheduler.TaskReplaced:
		p.line(p.mark(plan.Replaced), id, p.paint(dim, "replaced"))
	case scheduler.TaskCompleted:
		switch {
		case e.Restored != "" && v.small():
			p.line(p.mark(plan.Completed), id, p.paint(dim, "restored from the "+Clean(string(e.Restored))+" cache"))
		case e.Cached && v.small():
			p.line(p.mark(plan.Completed), id, p.paint(dim, "up to date"))
		case !e.Cached && (v.small() || time.Duration(e.Duration) >= slowTask):
			p.line(p.mark(plan.Completed), id, p.took(e))
		}
	}
	if !v.small() {
		return
	}
	switch e.Type {
	case scheduler.TaskStarted:
		if v.live == nil {
			p.line(p.mark(plan.InProgress), id, p.paint(dim, Clean(e.Reason)))
		}
	case scheduler.TaskSkipped:
		p.line(p.mark(plan.Skipped), id, "skipped", p.paint(dim, Clean(e.Reason)))
	case scheduler.TaskCancelled:
		if t := v.current().Task(e.Task); t != nil && len(t.Attempts) > 0 {
			why := ""
			if e.Cause != "" {
				why = Clean(e.Reason)
			}
			p.line(p.mark(plan.Cancelled), id, "cancelled", p.paint(dim, why))
		}
	}
}

var recoveries = map[scheduler.Recovery]string{
	scheduler.RecoverFallback: "(it has a fallback)",
	scheduler.RecoverRound:    "(another round follows)",
	scheduler.RecoverOptional: "(optional)",
}

func (p *page) took(e *scheduler.Event) string {
	if e.Duration == 0 {
		return ""
	}
	return p.paint(dim, e.Duration.String())
}

func (v *View) narratePlan(p *page, e *scheduler.Event) {
	if e.Plan == nil {
		return
	}
	source := ""
	if e.Cached {
		source = p.paint(dim, "(from the plan cache)")
	}
	p.line(p.paint(bold, "Plan:"), digest.Count(len(e.Plan.Tasks), "task"), source)
	if v.config.Reasoning {
		p.reasoning(e.Reasoning)
	}
	if len(e.Plan.Tasks) <= smallRun {
		p.tree(e.Plan.Tasks)
	}
	p.line()
}

func (v *View) narratePatch(p *page, patch *plan.Patch) {
	if patch == nil {
		return
	}
	p.line(p.mark(plan.Replaced), Clean(patch.Task), Clean(digest.Describe(patch)))
	// A person who approved it has just seen it.
	if revisions := v.current().Revisions; patch.Author == plan.Model && !patch.Approved && len(revisions) > 0 {
		if v.config.Reasoning {
			p.reasoning(patch.Reasoning)
		}
		brief := *patch
		brief.Files = nil // the summary has them
		if err := p.proposal(&brief, revisions[len(revisions)-1].Before, math.MaxInt); err != nil {
			p.quote(err.Error())
		}
	}
}

func (p *page) reasoning(r *plan.Reasoning) {
	if r == nil {
		return
	}
	p.quote(r.Understanding)
	for i, step := range r.Steps {
		p.quote(fmt.Sprintf("%d. %s", i+1, step))
	}
	if r.Verification != "" {
		p.quote("To verify: " + r.Verification)
	}
}
