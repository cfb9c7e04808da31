package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	case s.Answers(&q):
		return true, nil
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

// StrayAnswers reports the ids in YesTo that name no task of a plan.
func (o *Options) StrayAnswers(report *validate.Report) (problems plan.Diagnostics) {
	for _, id := range o.YesTo {
		if _, known := report.Index[id]; !known && !isLatent(report.Plan, id) {
			problems.Add(plan.Error, "usage", plan.Place{}, "%s names no task%s", option.YesTo.With(id), spell.Suggest(id, slices.Sorted(maps.Keys(report.Index))))
		}
	}
	return problems
}

// isLatent reports whether a fallback or a matrix may add a task of this id.
func isLatent(p *plan.Plan, id string) (found bool) {
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *plan.Task) { found = found || t.ID == id || strings.HasPrefix(id, t.ID+"[") })
	}
	return found
}
