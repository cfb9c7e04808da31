package term

import (
	"errors"
	"io"
	"slices"
	"strings"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// summaryDiffLines is how much of a diff a summary shows.
const summaryDiffLines = 200

var diffInks = map[digest.Change]ink{digest.Kept: dim, digest.Added: green, digest.Removed: red, digest.Heading: bold}

// proposal adds what a patch changes, within limit lines, how it was tried, and what follows from it.
func (p *page) proposal(patch *plan.Patch, before []*plan.Task, limit int) error {
	lines, err := digest.Diff(patch, before)
	p.diffLines(lines, limit)
	for _, fact := range digest.Consequences(patch) {
		p.verbatim("  ", plain, fact)
	}
	return err
}

func (p *page) diffLines(lines []digest.Line, limit int) {
	tabs := strings.NewReplacer("\t", "    ")
	if differInTabs(lines, tabs) {
		tabs = strings.NewReplacer()
	}
	for _, line := range lines[:min(len(lines), limit)] {
		p.verbatim("  "+string(line.Change)+" ", diffInks[line.Change], tabs.Replace(line.Text)+"\n")
	}
	if len(lines) > limit {
		p.line(" ", p.paint(dim, "and "+digest.Count(len(lines)-limit, "more line")))
	}
}

// differInTabs reports whether a removed and an added line would look alike with their tabs replaced.
func differInTabs(lines []digest.Line, tabs *strings.Replacer) bool {
	written := map[string]string{}
	return slices.ContainsFunc(lines, func(line digest.Line) bool {
		shown := tabs.Replace(line.Text)
		removed, alike := written[shown]
		if line.Change == digest.Removed {
			written[shown] = line.Text
		}
		return line.Change == digest.Added && alike && removed != line.Text
	})
}

// changedFiles adds what repairs have done to the project's files.
func (p *page) changedFiles(run *digest.Run) {
	for _, change := range run.Changes {
		switch patch := change.Patch; {
		case len(patch.Files) == 0:
		case change.Unapproved != "":
			p.problem("", change.Unapproved, "")
		case !change.Reverted.IsZero():
			p.fact("Taken back", Clean(strings.TrimSuffix(phrase.List(filediff.Paths(patch.Files), maxItems)+"; "+change.Left, "; ")))
		case patch.Files[0].Observed:
			p.fact("Changed", Clean(phrase.List(filediff.Paths(patch.Files), 2*maxItems)+", by "+patch.Task))
		default:
			p.diffLines(digest.FileDiff(patch.Files), summaryDiffLines)
		}
	}
}

// proposals adds the repairs that wait for a person. It reports whether the run needs one of them to go on.
func (p *page) proposals(run *digest.Run, next Continuation) (needed bool) {
	pending := run.Pending()
	for _, proposal := range pending {
		patch := proposal.Patch
		p.line()
		p.line(p.paint(bold, "A repair of "+Clean(patch.Task)+" is proposed."), "Nothing of it has been applied to your files.")
		p.verbatim("  │ ", plain, patch.Reason)
		_ = p.proposal(patch, run.Touched(patch), summaryDiffLines) // it was read from JSON, so it can be written
		needed = needed || !proposal.OnlyText()
	}
	if len(pending) == 0 || next == nil {
		return false
	}
	apply := strings.Replace(next(run.ID, true), "undo", "apply", 1)
	if needed {
		p.line("To apply it and continue:", p.paint(bold, visible(apply+" && "+next(run.ID, false))))
	} else {
		p.line("To write it into the plan:", p.paint(bold, visible(apply)))
	}
	return needed
}

func (p *page) narrateChange(e *scheduler.Event, id string) {
	paths := Clean(phrase.List(filediff.Paths(e.Patch.Files), maxItems))
	switch {
	case paths == "":
	case e.Type == scheduler.RepairReverted:
		p.line(p.paint(yellow, "!"), id, "the repair of", paths, "is taken back, as", Clean(e.Reason), p.paint(yellow, Clean(e.Error)))
	default:
		p.line(p.paint(yellow, "!"), id, "the repair changes", paths)
	}
}

// ShowProposal writes all that a person would be shown with a question about a repair.
func ShowProposal(w io.Writer, q scheduler.Question) error {
	p := newPage(w)
	q.Reasons = nil
	_, err := p.question(q, false)
	return errors.Join(err, p.writeTo(w))
}

// WriteDiff writes a diff byte for byte, except to a terminal, where control characters are made visible.
func WriteDiff(w io.Writer, diff string) error {
	p := newPage(w)
	if p.terminal == nil {
		_, err := io.WriteString(w, diff)
		return err
	}
	p.verbatim("", plain, diff)
	return p.writeTo(w)
}
