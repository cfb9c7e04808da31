package term

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
)

const maxIDColumn = 40

// Show writes a table of a run's tasks, then its summary. alive says that it is still running.
func Show(w io.Writer, run *journal.Run, alive bool, next Continuation) error {
	p := newPage(w)
	if run.Start.Goal != "" {
		p.line(p.paint(bold, "Goal:"), Clean(run.Start.Goal))
	}
	for _, part := range parts(run) {
		if part != run {
			p.line(p.paint(bold, "Undo"))
		}
		p.table(part, alive, math.MaxInt)
		p.line()
	}
	if run.Summary != nil && run.Summary.Answer != "" {
		p.line(p.paint(bold, "Answer"))
		p.quote(run.Summary.Answer)
		p.line()
	}
	p.overview(run, alive)
	if alive {
		next = nil
	}
	p.failures(run, next)
	return p.writeTo(w)
}

func (p *page) table(run *journal.Run, alive bool, limit int) {
	tasks := digest.Tasks(run)
	shown := tasks[:min(len(tasks), limit)]
	if len(shown) == 0 {
		return
	}
	width := len("TASK")
	for _, t := range shown {
		width = min(max(width, displaywidth.String(Clean(t.Def.ID))), maxIDColumn)
	}
	p.line(p.paint(dim, fmt.Sprintf("  %s  %-11s %8s  NOTE", pad("TASK", width), "STATUS", "TIME")))
	for _, t := range shown {
		status, took := digest.Status(run, t), "-"
		state := string(status)
		if t.Cached {
			state = "up to date"
		} else if !alive && digest.Running(t) {
			state = "interrupted"
		}
		if len(t.Attempts) > 0 {
			took = elapsed(digest.Took(run, t))
		}
		note := fit(Clean(digest.Note(t)), 200)
		p.line(p.mark(status), strings.TrimRight(fmt.Sprintf("%s  %-11s %8s  %s", pad(Clean(t.Def.ID), width), Clean(state), took, note), " "))
	}
	if more := len(tasks) - len(shown); more > 0 {
		p.line("  and", digest.Count(more, "more task"))
	}
}
