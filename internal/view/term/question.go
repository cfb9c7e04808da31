package term

import (
	"math"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// question writes the details of a question in full, and returns its prompt.
// The prompt for an approval is fixed text, so that a model cannot word it.
func (p *page) question(q scheduler.Question, reasoning bool) (prompt string, err error) {
	p.line()
	switch {
	case q.Stale != nil:
		prompt = "Repeat them?"
		p.line(p.paint(bold, "The inputs of these completed tasks have changed:"))
		for _, stale := range q.Stale {
			p.verbatim("  │ ", plain, stale.Task+": "+stale.Reason)
		}
	case q.Text != "":
		lines := strings.Split(strings.TrimRight(q.Text, "\n"), "\n")
		p.verbatim("  │ ", plain, strings.Join(lines[:len(lines)-1], "\n"))
		if prompt = visible(lines[len(lines)-1]); q.Task != "" {
			prompt = visible(q.Task) + ": " + prompt
		}
		return "? " + prompt, nil
	case q.Patch != nil:
		prompt = "Apply this repair?"
		if q.Patch.Cause == plan.CauseMonitor {
			prompt = "Apply this revision?"
		}
		p.line(p.paint(bold, "The model proposes a change:"), visible(string(q.Patch.Decision)), visible(q.Patch.Task))
		p.verbatim("  │ ", plain, q.Patch.Reason)
		if reasoning {
			p.reasoning(q.Patch.Reasoning)
		}
		err = p.proposal(q.Patch, q.Before, math.MaxInt)
	case q.Plan != nil && q.Task != "":
		prompt = "Run this task?"
		p.line(p.paint(bold, "The model's task, with the values that it has now:"))
		err = p.definition(&digest.AsWritten(q.Plan.Tasks)[0])
	case q.Plan != nil:
		prompt = "Run this plan?"
		p.line(p.paint(bold, "The model's plan, in full:"))
		err = p.definition(&plan.Plan{Env: q.Plan.Env, Tasks: digest.AsWritten(q.Plan.Tasks)})
	default:
		prompt = "Allow this call?"
		p.line(p.paint(bold, "The model wants to call a tool:"))
		err = p.definition(&plan.Task{ID: q.Task, Tool: q.Tool, Args: q.Args})
	}
	if len(q.Reasons) > 0 {
		p.line("This needs your approval:")
	}
	for _, reason := range q.Reasons {
		p.verbatim("  ! ", yellow, reason)
	}
	return prompt, err
}

func (p *page) definition(v any) error {
	text, err := plan.Marshal(v, true)
	p.verbatim("  │ ", plain, string(text))
	return err
}

// verbatim shows every character of text behind a margin. It wraps long lines itself,
// because a line wrapped by the terminal could imitate dagrun's own output.
func (p *page) verbatim(margin string, colour ink, text string) {
	columns, _ := p.size()
	room := max(columns-displaywidth.String(margin)-1, 8)
	for line := range strings.Lines(text) {
		row, width := []byte(margin), 0
		for g := displaywidth.StringGraphemes(visible(strings.TrimSuffix(line, "\n"))); g.Next(); {
			if width += g.Width(); width > room && p.terminal != nil {
				p.line(p.paint(colour, string(row)))
				row, width = []byte("  ↪ "), g.Width()
			}
			row = append(row, g.Value()...)
		}
		p.line(p.paint(colour, string(row)))
	}
}
