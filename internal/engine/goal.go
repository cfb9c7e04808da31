package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// goalMark is the key that marks the recorded plan of a goal, so that its resume ends with an answer too.
const goalMark = "x-from-goal"

// Run is dagrun.Run.
func Run(ctx context.Context, goal string, opts Options) (_ *Result, err error) {
	if err := opts.refuse("Run", targetOptions, resumeOptions, pastOptions); err != nil {
		return nil, err
	}
	opts.Replan, opts.Agent = true, true
	if opts.DryRun {
		p, err := Plan(ctx, goal, opts)
		if err != nil {
			return nil, err
		}
		return Exec(ctx, p, opts)
	}
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	ctx, author, err := s.newAuthor(ctx, &plan.Plan{Goal: goal}, true)
	if err != nil {
		return nil, err
	}
	s.emit(scheduler.Event{Type: scheduler.RunStarted, Start: &scheduler.Start{
		Goal: goal, Params: s.Params, Concurrency: cmp.Or(s.Concurrency, scheduler.DefaultConcurrency()),
	}})
	core, draft, err := s.planGoal(ctx, author)
	if err != nil {
		return s.finishUnplanned(ctx, err)
	}
	s.drive(ctx, core)
	result, err := s.finish(ctx, core, draft.report.Plan)
	author.learn(draft, result)
	return result, err
}

// draft is a model's plan that has validated.
type draft struct {
	decompose.Draft
	report *validate.Report
	cached bool
}

// planGoal gets a plan and the yes that it needs. Only then is the plan recorded, so that no resume can run one that was declined.
func (s *session) planGoal(ctx context.Context, author *author) (*scheduler.Core, *draft, error) {
	s.emit(scheduler.Event{Type: scheduler.PlanStarted, Text: author.base.Goal})
	d, err := author.draft(ctx, func(t plan.Task) { s.runner.StartEarly(ctx, t) })
	if err != nil {
		return nil, nil, err
	}
	d.report.Plan.Extra = plan.Extra{goalMark: jsontext.Value("true")}
	s.runner.KeepEarly(d.report.Plan.Tasks)
	cfg := s.config()
	cfg.Tools, cfg.KeepOutputs = s.runner.Tools.Specs(), true
	core, err := s.newCore(d.report, cfg)
	if err != nil {
		return nil, nil, err
	}
	if _, reasons := policy.Vet(d.Tasks, s.AllowShell); reasons != nil {
		refusal := &ApprovalError{Plan: fields.RewritePlan(d.report.Plan, s.masker.Mask), Reasons: reasons, Declined: s.Approve != nil}
		if s.Approve == nil {
			return nil, nil, refusal
		}
		if yes, err := s.ask(ctx, scheduler.Question{Plan: d.report.Plan, Reasons: reasons}); err != nil || !yes {
			return nil, nil, cmp.Or(err, error(refusal))
		}
	}
	created := core.Started()
	created.Type, created.Reasoning, created.Cached = scheduler.PlanCreated, d.Reasoning, d.cached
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
	spent := s.planner.Client.Usage()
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
		results := decompose.Results{Goal: goal, Status: finished.Status, Error: finished.Error, Tasks: core.Inputs()}
		if _, err = s.planner.Answer(ctx, results, say); err != nil {
			err = fmt.Errorf("the closing answer is missing or cut short: %w", err)
		}
	}
	return s.masker.Mask(strings.TrimSpace(answer.String())), err
}
