package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Answers reports whether Yes or YesTo answers a question. They never approve a model's work.
func (o *Options) Answers(q *scheduler.Question) bool {
	return q.Text != "" && (o.Yes || slices.ContainsFunc(o.YesTo, func(id string) bool { return id == q.Task || slices.Contains(q.Owners, id) }))
}

func (s *session) ask(ctx context.Context, q scheduler.Question) (bool, error) {
	switch {
	case q.Stale != nil:
		return s.askToRepeat(ctx, q)
	case s.Answers(&q):
		return true, nil
	case q.Plan != nil && q.Task != "":
		return s.askAboutUnseen(ctx, q)
	case q.Reasons != nil:
		return s.Approve(ctx, redact.Question(&s.masker, q))
	case s.Confirm != nil:
		return s.Confirm(ctx, redact.Question(&s.masker, q))
	}
	return false, Unanswered(s.masker.Mask(q.Text))
}

// Unanswered is the error for a question that there is nobody to ask.
func Unanswered(question string) error {
	return fmt.Errorf("%w: nobody is here to answer %q; pass %s", scheduler.ErrDeclined, question, option.Yes)
}

// StrayAnswers reports the ids in YesTo and Rerun that name no task of a plan.
func (o *Options) StrayAnswers(report *validate.Report) (problems plan.Diagnostics) {
	check := func(name option.Name, ids []string) {
		for _, id := range ids {
			if _, known := report.Index[id]; !known && !isLatent(report.Plan, id) {
				problems.Add(plan.Error, "usage", plan.Place{}, "%s names no task%s", name.With(id), spell.Suggest(id, maputil.SortedKeys(report.Index)))
			}
		}
	}
	check(option.YesTo, o.YesTo)
	check(option.Rerun, o.Rerun)
	return problems
}

// isLatent reports whether a fallback or a matrix may add a task of this id.
func isLatent(p *plan.Plan, id string) (found bool) {
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *plan.Task) { found = found || t.ID == id || strings.HasPrefix(id, t.ID+"[") })
	}
	return found
}

// askToRepeat puts stale tasks to a person. The error, if there is no yes, says how to choose on the command line.
func (s *session) askToRepeat(ctx context.Context, q scheduler.Question) (bool, error) {
	const listed = 10
	var list strings.Builder
	var once []string
	q.Stale = slices.Clone(q.Stale)
	for i := range q.Stale {
		stale := &q.Stale[i]
		stale.Reason = s.masker.Mask(stale.Reason)
		if i < listed {
			fmt.Fprintf(&list, "\n  %s: %s", stale.Task, stale.Reason)
		}
		if stale.Once {
			once = append(once, stale.Task)
		}
	}
	if len(q.Stale) > listed {
		fmt.Fprintf(&list, "\n  and %d more", len(q.Stale)-listed)
	}
	changed := "these completed tasks are out of date:" + list.String()
	redo := option.Redo.String()
	if once != nil {
		redo += " " + option.Rerun.With(once...)
	} else if s.Confirm != nil {
		q.Text = "Since the run, " + changed + "\nRepeat them?"
		if yes, err := s.Confirm(ctx, q); yes || err != nil {
			return yes, err
		}
	}
	return false, fmt.Errorf("%s\nresume with %s to repeat them, or with %s to go on without repeating them", changed, redo, option.Keep)
}
