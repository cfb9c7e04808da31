package policy

import (
	"fmt"
	"slices"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/plan"
)

// Unapproved returns the changes that need a person's yes. mayAdd allows new files that are no sources.
func Unapproved(changes []filediff.Change, mayAdd bool) []filediff.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c filediff.Change) bool {
		return c.Role != filediff.Protected && (c.Editable || c.Role == filediff.Plan || c.Role == filediff.Added && mayAdd)
	})
}

// Uncovered returns the changes that a repair's task has made for real, and lacks the approval for.
func Uncovered(t *plan.Task, changes []filediff.Change) []filediff.Change {
	origin := t.From()
	return slices.DeleteFunc(Unapproved(changes, true), func(c filediff.Change) bool {
		return origin.Approved && (c.Role != filediff.Protected || slices.Contains(origin.Cleared, c.Path))
	})
}

// DescribeChanges says what unapproved changes do, and what would allow each kind. It names every protected file.
func DescribeChanges(changes []filediff.Change) (reasons []string) {
	const named = 10
	for _, kind := range []struct {
		role   filediff.Role
		format string
	}{
		{filediff.Protected, "it changes what judges the work, which is protected: %s"},
		{filediff.Source, `it changes the source: %s ("editable" or ` + option.AllowEdit.String() + " allows this)"},
		{filediff.Generated, `it changes what was built or installed: %s ("editable" or ` + option.AllowEdit.String() + " allows this)"},
		{filediff.Added, "it adds %s (" + option.AllowShell.String() + " allows this)"},
	} {
		paths := filediff.Paths(changes, kind.role)
		if kind.role == filediff.Source { // a change with no role must not pass for approved
			paths = filediff.Paths(changes, kind.role, "")
		}
		limit := named
		if kind.role == filediff.Protected {
			limit = len(paths)
		}
		if paths != nil {
			reasons = append(reasons, fmt.Sprintf(kind.format, phrase.List(paths, limit)))
		}
	}
	return reasons
}

// files covers a proposal's diff, and what its tasks are expected to change.
func (r *review) files() {
	_, mayWrite := r.run.Tools.Tools["write_file"]
	changes := slices.Concat(r.Patch.Files, r.Patch.Expected)
	r.NeedsYes = append(r.NeedsYes, DescribeChanges(Unapproved(changes, r.run.AllowShell || mayWrite))...)
}

// ChangesProject reports whether a patch can make completed tasks invalid.
func ChangesProject(p *plan.Patch) bool { return len(p.Files)+len(p.Amend)+len(p.Causes) > 0 }

// WhySuspect says why changes make every completed task without "sources" invalid, or "".
func WhySuspect(changes []filediff.Change) string {
	if paths := filediff.Paths(changes, filediff.Source, filediff.Protected); paths != nil {
		return "a repair changed " + paths[0]
	}
	return ""
}

// NamedAsCause is why a task among a patch's Causes is invalid.
const NamedAsCause = "the repair names it as the cause"

// Grant marks a reviewed patch with what it is allowed. Without a yes, a command that it amends is a model's,
// and the plan file stays as it is: the changes to that are taken out, and returned.
func Grant(p *plan.Patch, approved bool) (withheld []filediff.Change) {
	p.Approved = approved
	for _, tasks := range [][]plan.Task{p.Tasks, p.Update} {
		for i := range tasks {
			t := &tasks[i]
			amended := AmendmentOf(p, t) != nil
			*t = *t.With(func(o *plan.Origin) {
				if amended && !approved {
					o.Model, o.Confined, o.Watched = true, true, true
				}
				if o.Watched {
					o.Approved, o.Cleared = approved, filediff.Paths(p.Expected, filediff.Protected)
				}
			})
		}
	}
	if !approved {
		isPlan := func(c filediff.Change) bool { return c.Role == filediff.Plan }
		withheld = slices.DeleteFunc(slices.Clone(p.Files), func(c filediff.Change) bool { return !isPlan(c) })
		p.Files = slices.DeleteFunc(slices.Clone(p.Files), isPlan)
	}
	return withheld
}
