package digest

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/plan"
)

// Repair is a revision other than a matrix expansion or a further round.
type Repair struct {
	journal.Revision
	// Helped says that the task passed after it. Saved says that it only waits for a person.
	Helped, Saved bool
}

// Repairs returns the run's repairs, in order.
func (r *Run) Repairs() (repairs []Repair) {
	for i, revision := range r.Revisions {
		if isRepair(revision.Patch) {
			repairs = append(repairs, Repair{Revision: revision, Helped: r.helped[i]})
		}
	}
	return repairs
}

func isRepair(p *plan.Patch) bool { return p.Cause != plan.CauseMatrix && p.Cause != plan.CauseRound }

// Label is "Repaired" only if the task then passed.
func (r Repair) Label() string {
	switch {
	case r.Patch.Cause == plan.CauseMonitor:
		return "Revised"
	case r.Saved:
		return "Proposed"
	case r.Helped:
		return "Repaired"
	}
	return "Tried"
}

func definition(tasks []*plan.Task, id string) *plan.Task {
	if i := slices.IndexFunc(tasks, func(t *plan.Task) bool { return t.ID == id }); i >= 0 {
		return tasks[i]
	}
	return &plan.Task{ID: id}
}

// Describe says what a patch does to its task, who decided so, and why.
func Describe(p *plan.Patch) string {
	switch p.Cause {
	case plan.CauseMatrix:
		return "fans out to " + Count(len(p.Tasks), "task")
	case plan.CauseRound:
		return "starts another round"
	case plan.CauseFallback:
		return "replaced by the plan's fallback"
	}
	text := string(p.Decision) + " by the " + string(p.Author)
	if p.Approved {
		text += ", approved"
	}
	if p.Verified {
		text += ", verified"
	} else if p.Caveat != "" {
		text += ", unverified"
	}
	if p.Reason != "" {
		text += ": " + p.Reason
	}
	return text
}

// Change is the sign before a line of a diff.
type Change string

// The changes.
const (
	Kept    Change = " "
	Added   Change = "+"
	Removed Change = "-"
	// Heading is the name of a file, or a place in it.
	Heading Change = "@"
)

// Line is one line of a diff.
type Line struct {
	Change Change
	Text   string
}

// Diff gives, as YAML and in full, every task that a patch touches, and then its changes to files. before holds them as they were.
func Diff(p *plan.Patch, before []*plan.Task) (lines []Line, err error) {
	find := func(id string) *plan.Task { return definition(before, id) }
	var pairs [][2]*plan.Task
	if p.Decision == plan.DecideReplace || p.Decision == plan.DecideSkip {
		pairs = append(pairs, [2]*plan.Task{find(p.Task), nil})
	}
	for _, id := range p.Remove {
		pairs = append(pairs, [2]*plan.Task{find(id), nil})
	}
	for i := range p.Tasks {
		pairs = append(pairs, [2]*plan.Task{nil, &p.Tasks[i]})
	}
	if p.Decision == plan.DecideFix && len(p.Tasks) > 0 {
		pairs = append(pairs, [2]*plan.Task{find(p.Task), find(p.Task)})
	}
	for i := range p.Update {
		// The diff of the plan file shows an amendment better.
		if policy.AmendmentOf(p, &p.Update[i]) == nil || filediff.Paths(p.Files, filediff.Plan) == nil {
			pairs = append(pairs, [2]*plan.Task{find(p.Update[i].ID), &p.Update[i]})
		}
	}
	for _, pair := range pairs {
		var texts [2]string
		for i, t := range pair {
			if texts[i], err = listItem(t); err != nil {
				return nil, err
			}
		}
		lines = appendDiff(lines, texts[0], texts[1])
	}
	return append(lines, FileDiff(slices.Concat(p.Files, p.Expected))...), nil
}

func appendDiff(lines []Line, from, to string) []Line {
	add := func(change Change, text string) {
		for line := range strings.Lines(text) {
			lines = append(lines, Line{change, strings.TrimSuffix(line, "\n")})
		}
	}
	at := 0
	for _, edit := range udiff.Lines(from, to) {
		add(Kept, from[at:edit.Start])
		add(Removed, from[edit.Start:edit.End])
		add(Added, edit.New)
		at = edit.End
	}
	add(Kept, from[at:])
	return lines
}

// listItem indents all but the id, so that one task stands apart from the next.
func listItem(t *plan.Task) (string, error) {
	if t == nil {
		return "", nil
	}
	text, err := plan.Marshal(&AsWritten([]plan.Task{*t})[0], true)
	return strings.ReplaceAll(strings.TrimSuffix(string(text), "\n"), "\n", "\n  ") + "\n", err
}

// AsWritten returns copies of tasks without dagrun's internal fields.
func AsWritten(tasks []plan.Task) []plan.Task {
	tasks = slices.Clone(tasks)
	for i := range tasks {
		t := &tasks[i]
		matrix := t.From().Matrix
		t.Origin, t.Subtasks, t.Fallback = nil, AsWritten(t.Subtasks), AsWritten(t.Fallback)
		// A combination becomes environment, so whoever approves the task must see it.
		if len(matrix) > 0 {
			t.Origin = &plan.Origin{Matrix: matrix}
		}
	}
	return tasks
}
