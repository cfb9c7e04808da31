package term

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

// maxItems is how long any list in a summary gets.
const maxItems = 5

// parts are the run and its undo. A view of "dagrun undo" has seen only the second.
func parts(run *journal.Run) (seen []*journal.Run) {
	for ; run != nil; run = run.Undo {
		if run.Status != "" {
			seen = append(seen, run)
		}
	}
	return seen
}

func finished(run *journal.Run) bool {
	seen := parts(run)
	return len(seen) > 0 && seen[0].Status != plan.InProgress
}

func shortID(runID string) string { return Clean(journal.Short(runID)) }

// overview adds what ran, how long it took and what it cost.
func (p *page) overview(whole *journal.Run, alive bool) {
	for _, run := range parts(whole) {
		title, status := "Run", run.Status
		if run != whole {
			title = "Undo of"
		}
		state := string(status) + " after"
		switch {
		case status == plan.Completed:
			state = "completed in"
		case status == plan.InProgress && alive:
			state = "has been running for"
		case status == plan.InProgress:
			state, status = "was cut short after", plan.Cancelled
		}
		timing := digest.Time(run)
		headline := fmt.Sprintf("%s %s %s %s", title, shortID(run.ID), Clean(state), elapsed(timing.Wall))
		tally := digest.Tally(run, alive)
		if tally != "" {
			headline += ":"
		}
		p.line(p.mark(status), p.paint(bold, headline), tally)
		p.timing(run, timing)
		p.facts("Ran because", whyTasksRan(run))
		p.facts("Repaired", repairs(run))
		p.usage(run)
	}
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

func (p *page) timing(run *journal.Run, t digest.Timing) {
	if t.Worked < 2 || t.Wall <= 0 {
		return
	}
	p.fact("Work", fmt.Sprintf("%s in all, %.1fx the wall time", elapsed(t.Work), float64(t.Work)/float64(t.Wall)))
	p.fact("Critical path", Path(asItRan(run, t.Path))+" ("+elapsed(t.PathTime)+")")
}

// asItRan drops the tasks of a path that did no work, and puts a failed task before its replacements.
func asItRan(run *journal.Run, path []string) []string {
	attempts := func(id string) []journal.Attempt {
		if t := run.Task(id); t != nil {
			return t.Attempts
		}
		return nil
	}
	path = slices.DeleteFunc(path, func(id string) bool { return len(attempts(id)) == 0 })
	if len(run.Revisions) > 0 {
		slices.SortStableFunc(path, func(a, b string) int {
			first, second := attempts(a), attempts(b)
			return first[len(first)-1].Start.Compare(second[len(second)-1].Start)
		})
	}
	return path
}

// Path writes a chain of task ids on one line, and leaves out the middle of a long one.
func Path(ids []string) string {
	if len(ids) > 8 {
		ids = slices.Concat(ids[:3], []string{fmt.Sprintf("%d more", len(ids)-6)}, ids[len(ids)-3:])
	}
	return Clean(strings.Join(ids, " → "))
}

func whyTasksRan(run *journal.Run) (reasons []string) {
	for _, t := range run.Tasks {
		if len(t.Def.Sources)+len(t.Def.Generates) > 0 && t.Reason != "" && t.Status == plan.Completed && !t.Cached {
			reasons = append(reasons, t.Def.ID+": "+t.Reason)
		}
	}
	return reasons
}

func repairs(run *journal.Run) (lines []string) {
	for _, revision := range digest.Repairs(run) {
		lines = append(lines, revision.Patch.Task+": "+digest.Describe(revision.Patch))
	}
	return lines
}

func (p *page) usage(run *journal.Run) {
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
