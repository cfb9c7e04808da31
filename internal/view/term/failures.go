package term

import (
	"slices"
	"strings"

	"example.com/dagrun/internal/excerpt"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

// briefLines is the length of the excerpt for a failure that is not the root cause.
const briefLines = 4

// failures adds what went wrong, the root cause last, and then how to go on.
func (p *page) failures(whole *digest.Run, next Continuation) {
	seen := whole.Parts()
	order := slices.Clone(seen)
	if whole.Status != plan.Completed { // what made the undo necessary is the root cause
		slices.Reverse(order)
	}
	for _, run := range order {
		p.failuresOf(run)
	}
	if p.proposals(whole, next) || len(seen) == 0 || next == nil {
		return
	}
	last := seen[len(seen)-1]
	if last.Status == plan.Completed || last.Plan == nil {
		return
	}
	if whole.Undo != nil {
		p.line("To finish the undo:", p.paint(bold, visible(next(last.ID, true))))
	} else {
		p.line("To continue:", p.paint(bold, visible(next(last.ID, false))))
	}
}

func (p *page) failuresOf(run *digest.Run) {
	cleanups := 0
	for _, t := range run.Tasks {
		// A cleanup that is the root cause comes last, as the run's error.
		if t.CleanupError == "" || t.Def.ID == run.Cause {
			continue
		}
		if cleanups++; cleanups <= maxItems {
			p.problem("The cleanup of "+t.Def.ID+" failed:", t.CleanupError, "")
		}
	}
	if more := cleanups - maxItems; more > 0 {
		p.line(p.mark(plan.Failed), digest.Count(more, "more cleanup"), "failed; dagrun show lists them")
	}
	failed := run.Failures()
	if more := len(failed) - maxItems; more > 0 {
		p.line(p.mark(plan.Failed), digest.Count(more, "more task"), "failed; dagrun show lists them")
		failed = failed[more:]
	}
	explained := false
	for _, t := range failed {
		title, tail := t.Def.ID+" failed:", excerpt.Text(excerpt.Of(excerpt.Split(t.Tail), briefLines))
		if t.Def.ID == run.Cause {
			tail, explained = t.Tail, true
		} else if t.Def.Optional {
			title = t.Def.ID + " (optional) failed:"
		}
		p.problem(title, t.Error, tail)
	}
	if !explained && run.Error != "" {
		p.problem("", run.Error, "")
	}
}

func (p *page) problem(title, message, tail string) {
	first, rest, _ := strings.Cut(message, "\n")
	p.line(p.mark(plan.Failed), p.paint(red+";"+bold, Clean(title)), Clean(first))
	p.quote(rest)
	p.quote(tail)
}
