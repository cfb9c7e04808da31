package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// goalMark is the key that marks the recorded plan of a goal, so that its resume ends with an answer too.
const goalMark = "x-from-goal"

// Pursue has an author plan for a goal, and runs the plan.
func Pursue(ctx context.Context, goal string, opts Options, newAuthor func(*Brief) Author) (_ *Result, err error) {
	if err := opts.refuse("Run", targetOptions, resumeOptions, pastOptions); err != nil {
		return nil, err
	}
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	ctx, brief, err := s.newBrief(ctx, &plan.Plan{Goal: goal}, true)
	if err != nil {
		return nil, err
	}
	s.emit(scheduler.Event{Type: scheduler.RunStarted, Start: &scheduler.Start{
		Goal: goal, Params: s.Params, Concurrency: cmp.Or(s.Concurrency, scheduler.DefaultConcurrency()),
	}})
	author := newAuthor(brief)
	core, draft, err := s.planGoal(ctx, author)
	if err != nil {
		return s.finishUnplanned(ctx, err)
	}
	s.drive(ctx, core)
	result, err := s.finish(ctx, core, draft.Report.Plan)
	author.Learn(draft, result, err)
	return result, err
}

// planGoal gets a plan and the yes that it needs. Only then is the plan recorded, so that no resume can run one that was declined.
func (s *session) planGoal(ctx context.Context, author Author) (*scheduler.Core, *Draft, error) {
	d, err := author.Draft(ctx, func(t plan.Task) { s.runner.StartEarly(ctx, t) })
	if err != nil {
		return nil, nil, err
	}
	d.Report.Plan.Extra = plan.Extra{goalMark: jsontext.Value("true")}
	s.runner.KeepEarly(d.Report.Plan.Tasks)
	cfg := s.config()
	cfg.Tools, cfg.KeepOutputs = s.runner.Tools.Specs(), true
	core, err := s.newCore(d.Report, cfg)
	if err != nil {
		return nil, nil, err
	}
	if _, reasons := policy.Vet(d.Tasks, s.AllowShell); reasons != nil {
		refusal := &ApprovalError{Plan: fields.RewritePlan(d.Report.Plan, s.masker.Mask), Reasons: reasons, Declined: s.Approve != nil}
		if s.Approve == nil {
			return nil, nil, refusal
		}
		if yes, err := s.ask(ctx, scheduler.Question{Plan: d.Report.Plan, Reasons: reasons}); err != nil || !yes {
			return nil, nil, cmp.Or(err, error(refusal))
		}
	}
	created := core.Started()
	created.Type, created.Reasoning, created.Cached = scheduler.PlanCreated, d.Reasoning, d.Cached
	s.emit(created)
	return core, d, nil
}

func (s *session) finishUnplanned(ctx context.Context, err error) (*Result, error) {
	s.runner.EndEarly()
	status := plan.Failed
	if cause := context.Cause(ctx); cause != nil {
		if err = cause; errors.Is(cause, context.Canceled) {
			status = plan.Cancelled
		}
	}
	spent := s.model.Usage()
	s.emit(scheduler.Event{
		Type: scheduler.RunFinished, Status: status, Error: err.Error(), Duration: plan.Duration(time.Since(s.began)),
		Summary: &scheduler.Summary{Usage: spent, Tasks: map[string]plan.Status{}},
	})
	return &Result{Result: &scheduler.Result{Status: status}, RunID: s.id, Usage: spent}, err
}

// answer streams the closing answer. That a run failed is said by the code, whatever the model goes on to say.
func (s *session) answer(ctx context.Context, core *scheduler.Core, goal string, finished *scheduler.Event) (string, error) {
	var answer strings.Builder
	say := func(text string) {
		answer.WriteString(text)
		s.emit(scheduler.Event{Type: scheduler.AnswerDelta, Text: text})
	}
	switch finished.Status {
	case plan.Failed:
		say("The run failed: " + finished.Error + "\n")
	case plan.Cancelled:
		say("The run was cancelled.\n")
	}
	var err error
	if ctx.Err() == nil {
		if err = s.model.Answer(ctx, goal, finished, core.Inputs(), say); err != nil {
			err = fmt.Errorf("the closing answer is missing or cut short: %w", err)
		}
	}
	return s.masker.Mask(strings.TrimSpace(answer.String())), err
}
