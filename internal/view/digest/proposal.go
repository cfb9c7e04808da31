package digest

import (
	"io/fs"
	"strings"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/plan"
)

// FileDiff returns changes to files as lines, each file under a heading that says what happens to it.
func FileDiff(changes []filediff.Change) (lines []Line) {
	for _, c := range changes {
		lines = append(lines, Line{Heading, c.Path + describeChange(&c)})
		_, hunks, found := strings.Cut(c.Diff, "\n@@")
		if !found {
			continue
		}
		for line := range strings.Lines("@@" + hunks) {
			switch line = strings.TrimSuffix(line, "\n"); {
			case strings.HasPrefix(line, "@@ -"):
				if first, _, _ := strings.Cut(strings.Fields(line)[1][1:], ","); first != "0" && first != "1" {
					lines = append(lines, Line{Heading, "line " + first})
				}
			case strings.HasPrefix(line, `\`), line == "":
				lines = append(lines, Line{Kept, line})
			default:
				lines = append(lines, Line{Change(line[:1]), line[1:]})
			}
		}
	}
	return lines
}

func describeChange(c *filediff.Change) string {
	var facts []string
	switch none := (filediff.State{}); {
	case c.Observed:
	case c.Before == none:
		facts = append(facts, "new")
	case c.After == none:
		facts = append(facts, "deleted")
	}
	switch {
	case c.After.Mode == fs.ModeSymlink:
		facts = append(facts, "a link")
	case c.After.Mode&0o100 != 0 && c.Before.Mode != c.After.Mode && !c.Observed:
		facts = append(facts, "made executable")
	case c.Before.Mode&0o100 != 0 && c.After.Mode == 0o644:
		facts = append(facts, "no longer executable")
	}
	if c.IsBinary() {
		facts = append(facts, "binary")
	}
	if c.Role == filediff.Protected {
		facts = append(facts, "protected")
	}
	if facts == nil {
		return ""
	}
	return " (" + strings.Join(facts, ", ") + ")"
}

// trial says what dagrun itself found when it tried a patch, or "" for one that is never tried.
func trial(p *plan.Patch) string {
	switch {
	case p.Verified && p.Caveat != "":
		return "Verified: in a copy of the project " + p.Task + " fails without this, and passes with it; " + p.Caveat
	case p.Verified:
		return "Verified: in a copy of the project " + p.Task + " fails without this, and passes with it"
	case p.Caveat != "":
		return "Not verified: " + p.Caveat
	}
	return ""
}

// Consequences says how a patch was tried, and what else follows from it.
func Consequences(p *plan.Patch) (facts []string) {
	if tried := trial(p); tried != "" {
		facts = append(facts, tried)
	}
	if len(p.Tasks) > 0 && p.Cause == plan.CauseRepair {
		facts = append(facts, "Its tasks run for real, outside the sandbox")
	}
	if len(p.Expected) > 0 {
		facts = append(facts, "In the copy they changed: "+phrase.List(filediff.Paths(p.Expected), 20))
	}
	if len(p.Repeats) > 0 {
		facts = append(facts, "These completed tasks are done again: "+strings.Join(p.Repeats, ", "))
	}
	return facts
}

// Saved returns the repairs that wait for a person.
func (r *Run) Saved() (repairs []Repair) {
	for _, proposal := range r.Pending() {
		repair := Repair{Revision: journal.Revision{Time: r.Last, Patch: proposal.Patch}, Saved: true}
		repair.Before = r.Touched(proposal.Patch)
		repairs = append(repairs, repair)
	}
	return repairs
}

// Facts says how a repair was tried, what follows from it, and whether its diff is still in the project.
func (r *Run) Facts(p *plan.Patch) []string {
	facts := Consequences(p)
	for _, change := range r.Changes {
		if change.Patch.ID == p.ID && !change.Reverted.IsZero() {
			facts = append(facts, strings.TrimSuffix("Its diff has been taken back; "+change.Left, "; "))
		}
	}
	return facts
}

// Investigation returns the tool calls with which a model has looked into a task's failures.
func (r *Run) Investigation(task string) []string { return r.calls[task] }
