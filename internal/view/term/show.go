package term

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
)

const maxIDColumn = 40

// Show writes a table of a run's tasks, then its summary.
func Show(w io.Writer, run *digest.Run, next Continuation) error {
	p := newPage(w)
	if run.Start.Goal != "" {
		p.line(p.paint(bold, "Goal:"), Clean(run.Start.Goal))
	}
	for _, part := range run.Parts() {
		if part != run {
			p.line(p.paint(bold, "Undo"))
		}
		p.table(part, math.MaxInt)
		p.line()
	}
	if run.Summary != nil && run.Summary.Answer != "" {
		p.line(p.paint(bold, "Answer"))
		p.quote(run.Summary.Answer)
		p.line()
	}
	p.history(run)
	p.overview(run, true)
	if run.Outcome() == journal.Running {
		next = nil
	}
	p.failures(run, next)
	return p.writeTo(w)
}

// history lists the sessions of a run that has had more than one.
func (p *page) history(run *digest.Run) {
	steps := run.History()
	if len(steps) < 2 {
		return
	}
	for _, s := range steps {
		p.line(p.mark(s.Status), pad(s.Name, len("Resume")), p.paint(dim, s.Start.Local().Format(time.DateTime)),
			fit(Clean(strings.TrimSuffix(digest.Words(s.Status)+": "+s.Error, ": ")), 200))
	}
	p.line()
}

// attempts lists the latest attempts of a task that has had more than one.
func (p *page) attempts(attempts []digest.Attempt) {
	if len(attempts) < 2 {
		return
	}
	if earlier := len(attempts) - maxItems; earlier > 0 {
		p.line("   ", p.paint(dim, digest.Count(earlier, "earlier attempt")))
		attempts = attempts[earlier:]
	}
	for _, a := range attempts {
		p.line("   ", p.paint(dim, fit(Clean(a.String()), 200)))
	}
}

func (p *page) table(run *digest.Run, limit int) {
	shown := run.Notable(limit, nil)
	if len(shown) == 0 {
		return
	}
	width := len("TASK")
	for _, t := range shown {
		width = min(max(width, displaywidth.String(Clean(t.Def.ID))), maxIDColumn)
	}
	p.line(p.paint(dim, fmt.Sprintf("  %s  %-11s %8s  NOTE", pad("TASK", width), "STATUS", "TIME")))
	for _, t := range shown {
		state, took := run.State(t), "-"
		if len(t.Attempts) > 0 {
			took = elapsed(run.Took(t))
		}
		note := fit(Clean(run.Note(t)), 200)
		row := fmt.Sprintf("%s  %-11s %8s  %s", pad(Clean(t.Def.ID), width), Clean(string(state)), took, note)
		p.line(p.mark(stateMarks[state]), strings.TrimRight(row, " "))
		p.attempts(run.Attempts(t))
	}
	if more := len(run.Visible()) - len(shown); more > 0 {
		p.line("  and", digest.Count(more, "more task"))
	}
}
