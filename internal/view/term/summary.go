package term

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

// maxItems is how long any list in a summary gets.
const maxItems = 5

func finished(run *digest.Run) bool {
	parts := run.Parts()
	return len(parts) > 0 && parts[0].Status != plan.InProgress
}

func shortID(runID string) string { return Clean(journal.Short(runID)) }

// overview adds what ran, how long it took and what it cost. With detail it also says why it was slow.
func (p *page) overview(whole *digest.Run, detail bool) {
	for _, run := range whole.Parts() {
		timing := run.Timing()
		p.headline(whole, run)
		p.timing(run, timing)
		if detail && run == whole && timing.Worked > 1 {
			p.waits(run)
		}
		if restores := run.Restores(); restores.Tasks > 0 {
			p.fact("Restored", restores.Count()+", which saved "+elapsed(restores.Saved))
		}
		p.facts("Done again", reasons(run, run.RepeatedBecause))
		p.facts("Ran because", reasons(run, func(t *journal.Task) string { return whyNotUpToDate(run, t) }))
		p.repairs(run)
		p.changedFiles(run)
		p.usage(run)
	}
	p.facts("Services", whole.Services())
	if left := whole.LeftToUndo(); len(left) > 0 {
		p.fact("Left to undo", Clean(phrase.List(left, 2*maxItems)))
	}
}

func (p *page) headline(whole, run *digest.Run) {
	status := run.Ending()
	verb := digest.Words(status) + " after"
	switch status {
	case plan.Completed:
		verb = "completed in"
	case journal.Running:
		verb = "has been running for"
	}
	headline := fmt.Sprintf("%s %s %s", shortID(run.ID), Clean(verb), elapsed(run.Wall()))
	switch outcome := whole.Outcome(); {
	case run != whole:
		headline = "Undo of " + headline
	case outcome == journal.Undone, outcome == journal.PartlyUndone:
		headline = "Run " + headline + ", and is " + digest.Words(outcome)
		if status == plan.Completed {
			status = outcome
		}
	default:
		headline = "Run " + headline
	}
	tally := run.Tally()
	if tally != "" {
		headline += ":"
	}
	p.line(p.mark(status), p.paint(bold, headline), tally)
}

// fact adds clean text beside a label. On a terminal it wraps between words.
func (p *page) fact(label, text string) {
	const labelWidth = 13
	columns, _ := p.size()
	row := ""
	for word := range strings.SplitAfterSeq(text, " ") {
		if p.terminal != nil && row != "" && labelWidth+3+displaywidth.String(row+word) > columns {
			p.line(" ", p.paint(dim, pad(label, labelWidth)), strings.TrimSpace(row))
			label, row = "", ""
		}
		row += word
	}
	p.line(" ", p.paint(dim, pad(label, labelWidth)), row)
}

func (p *page) facts(label string, items []string) {
	for _, item := range items[:min(len(items), maxItems)] {
		p.fact(label, fit(Clean(item), 200))
		label = ""
	}
	if len(items) > maxItems {
		p.fact("", fmt.Sprintf("and %d more", len(items)-maxItems))
	}
}

func (p *page) timing(run *digest.Run, t digest.Timing) {
	if t.Worked < 2 || t.Wall <= 0 {
		return
	}
	p.fact("Work", fmt.Sprintf("%s in all, %.1fx the wall time", elapsed(t.Work), float64(t.Work)/float64(t.Wall)))
	worked := slices.DeleteFunc(t.Path, func(id string) bool { return run.Task(id) == nil || len(run.Task(id).Attempts) == 0 })
	p.fact("Critical path", Path(worked)+" ("+elapsed(t.PathTime)+")")
}

func (p *page) waits(run *digest.Run) {
	waits := run.Waits()
	if waited := waits.String(); waited != "" {
		p.fact("Waited", fmt.Sprintf("%s; the slots were %.0f%% busy", Clean(waited), 100*waits.Busy))
		if gain := digest.Gain(run.Forecasts()); gain != "" {
			p.fact("More workers", gain)
		}
	}
}

// Path writes a chain of task ids on one line, and leaves out the middle of a long one.
func Path(ids []string) string {
	if len(ids) > 8 {
		ids = slices.Concat(ids[:3], []string{fmt.Sprintf("%d more", len(ids)-6)}, ids[len(ids)-3:])
	}
	return Clean(strings.Join(ids, " → "))
}

// reasons lists the tasks for which why gives one.
func reasons(run *digest.Run, why func(*journal.Task) string) (lines []string) {
	for _, t := range run.Tasks {
		if reason := why(t); reason != "" {
			lines = append(lines, t.Def.ID+": "+reason)
		}
	}
	return lines
}

func whyNotUpToDate(run *digest.Run, t *journal.Task) string {
	if len(t.Def.Sources)+len(t.Def.Generates) == 0 || t.Status != plan.Completed || t.Cached || run.RepeatedBecause(t) != "" {
		return ""
	}
	return t.Reason
}

func (p *page) repairs(run *digest.Run) {
	lines := map[string][]string{}
	for _, repair := range run.Repairs() {
		lines[repair.Label()] = append(lines[repair.Label()], repair.Patch.Task+": "+digest.Describe(repair.Patch))
	}
	for _, label := range slices.Sorted(maps.Keys(lines)) {
		p.facts(label, lines[label])
	}
}

func (p *page) usage(run *digest.Run) {
	s := run.Summary
	if s == nil || s.Usage.Calls == 0 && s.Replans == 0 {
		return
	}
	p.fact("Model", fmt.Sprintf("%s, %s, %s", digest.Count(s.Usage.Calls, "call"),
		digest.Count(s.Usage.TotalTokens, "token"), digest.Count(s.Replans, "replan")))
	for _, role := range slices.Sorted(maps.Keys(s.Usage.Roles)) {
		u := s.Usage.Roles[role]
		p.fact("", fmt.Sprintf("%s: %s, %d tokens in, %d out", Clean(role), digest.Count(u.Calls, "call"), u.PromptTokens, u.CompletionTokens))
	}
	if run.Plan != nil {
		p.fact("Steps", fmt.Sprintf("%d planned, %d actual", s.Planned, run.Total))
	}
}
