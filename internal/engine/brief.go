package engine

import (
	"cmp"
	"context"

	"example.com/dagrun/internal/runner"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Brief is what the author of a plan works with. Its Runner has the project, the tools, history and the connected Model.
type Brief struct {
	*runner.Runner
	// Base is the plan that the tasks are for.
	Base   *plan.Plan
	Params map[string]string
	Notice func(text string)
}

// Draft is a model's plan that has validated.
type Draft struct {
	Tasks     []plan.Task
	Reasoning *plan.Reasoning
	Report    *validate.Report
	Cached    bool
}

// Author writes the plan for a goal, and is told how it went.
type Author interface {
	// Draft shows each task to onTask as it is written.
	Draft(ctx context.Context, onTask func(plan.Task)) (*Draft, error)
	Learn(*Draft, *Result, error)
}

// Consult lets write work on tasks for base, and runs and records nothing. function is the caller's name, for errors.
func Consult(ctx context.Context, function string, base *plan.Plan, opts Options, write func(context.Context, *Brief) error) (err error) {
	if err := opts.refuse(function, targetOptions, resumeOptions, pastOptions); err != nil {
		return err
	}
	opts.DryRun = true
	s := newSession(opts, cmp.Or(base.Dir, opts.Dir), base.File)
	defer s.close(&err)
	ctx, brief, err := s.newBrief(ctx, base, false)
	if err != nil {
		return err
	}
	return write(ctx, brief)
}

// newBrief checks the plan that tasks are wanted for, and opens its tools. With record, it also opens a journal.
func (s *session) newBrief(ctx context.Context, base *plan.Plan, record bool) (context.Context, *Brief, error) {
	if s.Toolbox != nil {
		if err := Validate(s.Toolbox, Options{Tools: s.Tools}).Err(); err != nil {
			return nil, nil, err
		}
	}
	report, cfg := s.validate(base), s.config()
	s.Params = s.ParamsFor(report.Plan)
	cfg.Params = s.Params
	if err := report.Err(); err != nil {
		return nil, nil, err
	}
	base = withToolbox(base, s.Toolbox)
	var params, env map[string]string
	if record {
		core, err := s.newCore(report, cfg)
		if err != nil {
			return nil, nil, err
		}
		params, env = core.Params(), core.Env()
	}
	if err := s.connect(); err != nil {
		return nil, nil, err
	}
	if record {
		if err := s.create(); err != nil {
			return nil, nil, err
		}
	}
	ctx, err := s.begin(ctx, report.Plan, params, env)
	if err != nil && record {
		s.discard()
	}
	return ctx, &Brief{Runner: s.runner, Base: base, Params: s.Params, Notice: s.notice}, err
}
