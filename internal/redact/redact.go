// Package redact finds the secrets of a run, and keeps them out of its events, questions and errors.
package redact

import (
	"errors"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Event makes an event fit to be shown or stored. Definitions are sealed, so that a resume can restore them; an
// output that holds a secret is left out whole, so that nobody takes the mask for a value. It changes only *e itself.
func Event(m *secret.Masker, e *scheduler.Event) {
	if e.Type == scheduler.TaskOutput { // masked as a stream
		return
	}
	if e.Plan != nil {
		e.Plan = fields.RewritePlan(e.Plan, m.Seal)
	}
	if e.Patch != nil {
		e.Patch = RewritePatch(m.Seal, e.Patch)
	}
	if e.Start != nil {
		e.Start = RewriteStart(e.Start, m.Seal)
	}
	if e.Execution != nil {
		e.Execution = e.Execution.Rewrite(m.Seal)
		if output := e.Execution.Output; output != nil && m.Contains(string(*output)) {
			e.Execution.Output = nil
		}
	}
	if m.Empty() {
		return
	}
	for _, text := range []*string{&e.Reason, &e.Error, &e.Tail, &e.Text} {
		if *text != "" {
			*text = m.Mask(*text)
		}
	}
	if e.Output != "" && m.Contains(e.Output) {
		e.Output, e.Withheld = "", scheduler.WithheldSecret
	}
	if e.Args != nil {
		e.Args = maskArgs(m, e.Args)
	}
	if e.Verdict != nil {
		verdict := *e.Verdict
		verdict.Reason, e.Verdict = m.Mask(verdict.Reason), &verdict
	}
	if e.Summary != nil {
		summary := *e.Summary
		summary.Answer, e.Summary = m.Mask(summary.Answer), &summary
	}
}

// RewriteStart returns a copy of start with edit applied to the values that a caller gave.
func RewriteStart(start *scheduler.Start, edit func(string) string) *scheduler.Start {
	out := *start
	out.Goal, out.Params, out.Args = edit(start.Goal), fields.RewriteMap(start.Params, edit), fields.RewriteList(start.Args, edit)
	return &out
}

// RewritePatch returns a copy of a patch with edit applied to its text.
func RewritePatch(edit func(string) string, patch *plan.Patch) *plan.Patch {
	out := *patch
	out.Reason, out.Tasks, out.Update = edit(patch.Reason), fields.RewriteTasks(patch.Tasks, edit), fields.RewriteTasks(patch.Update, edit)
	out.Caveat, out.Amend = edit(patch.Caveat), slices.Clone(patch.Amend)
	for i, a := range out.Amend {
		t := fields.RewriteTask(&plan.Task{Run: a.Run, Env: a.Env}, edit)
		out.Amend[i].Run, out.Amend[i].Env = t.Run, t.Env
	}
	// Edits stay as they are: a change that holds a secret is never made into one.
	for _, changes := range []*[]filediff.Change{&out.Files, &out.Expected} {
		*changes = slices.Clone(*changes)
		for i := range *changes {
			(*changes)[i].Diff = edit((*changes)[i].Diff)
		}
	}
	return &out
}

func maskArgs(m *secret.Masker, args plan.Args) plan.Args {
	return fields.RewriteTask(&plan.Task{Args: args}, m.Mask).Args
}

// Question returns q with its secrets masked.
func Question(m *secret.Masker, q scheduler.Question) scheduler.Question {
	q.Text, q.Args, q.Before = m.Mask(q.Text), maskArgs(m, q.Args), slices.Clone(q.Before)
	for i, t := range q.Before {
		q.Before[i] = fields.RewriteTask(t, m.Mask)
	}
	if q.Patch != nil {
		q.Patch = RewritePatch(m.Mask, q.Patch)
	}
	if q.Plan != nil {
		q.Plan = fields.RewritePlan(q.Plan, m.Mask)
	}
	return q
}

type maskedError struct {
	text  string
	cause error
}

func (e *maskedError) Error() string { return e.text }

func (e *maskedError) Unwrap() error { return e.cause }

// Error returns err with no secret in its text.
func Error(m *secret.Masker, err error) error {
	if problems, ok := errors.AsType[plan.Diagnostics](err); ok { // they are printed from their fields
		Diagnostics(m, problems)
	}
	if err == nil || !m.Contains(err.Error()) {
		return err
	}
	return &maskedError{m.Mask(err.Error()), err}
}

// Diagnostics masks problems, and the lines that they quote, in place.
func Diagnostics(m *secret.Masker, problems plan.Diagnostics) {
	masked := map[string]string{} // a plan on one line is quoted by every problem
	line := func(source *string) {
		if _, known := masked[*source]; !known {
			masked[*source] = m.Mask(*source)
		}
		*source = masked[*source]
	}
	for i := 0; i < len(problems) && !m.Empty(); i++ {
		problems[i].Message = m.Mask(problems[i].Message)
		line(&problems[i].Source)
		for n := range problems[i].Notes {
			line(&problems[i].Notes[n].Source)
		}
	}
}
