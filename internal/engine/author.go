package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Plan is dagrun.Plan.
func Plan(ctx context.Context, goal string, opts Options) (_ *plan.Plan, err error) {
	if err := opts.refuse("Plan", targetOptions, resumeOptions, pastOptions); err != nil {
		return nil, err
	}
	opts.DryRun = true
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	ctx, author, err := s.newAuthor(ctx, &plan.Plan{Version: plan.Version, Goal: goal, Dir: opts.Dir}, false)
	if err != nil {
		return nil, err
	}
	s.emit(scheduler.Event{Type: scheduler.PlanStarted, Text: goal})
	d, err := author.draft(ctx, func(plan.Task) {})
	if err != nil {
		return nil, err
	}
	p := *author.base
	p.Goal, p.Tasks = s.masker.Mask(goal), d.Tasks
	if reasoning, err := json.Marshal(d.Reasoning); d.Reasoning != nil && err == nil {
		p.Extra = plan.Extra{"x-reasoning": reasoning}
	}
	return &p, nil
}

// Decompose is dagrun.Decompose.
func Decompose(ctx context.Context, p *plan.Plan, task string, opts Options) (_ *plan.Plan, err error) {
	if err := opts.refuse("Decompose", targetOptions, resumeOptions, pastOptions); err != nil {
		return nil, err
	}
	opts.DryRun = true
	s := newSession(opts, cmp.Or(p.Dir, opts.Dir), p.File)
	defer s.close(&err)
	ctx, author, err := s.newAuthor(ctx, p, false)
	if err != nil {
		return nil, err
	}
	request := author.request()
	request.Steps = true
	request.Check = func(tasks []plan.Task) []string {
		if problems := policy.VetSplit(p.Tasks, tasks); problems != nil {
			return problems
		}
		return messages(author.validateTasks(tasks).Diagnostics)
	}
	split, err := s.planner.Split(ctx, author.base, task, request)
	if _, cannot := errors.AsType[*decompose.SplitError](err); cannot {
		ids := slices.Sorted(maps.Keys(author.validateTasks(p.Tasks).Index))
		if !slices.Contains(ids, task) {
			return nil, usage("%w%s", err, spell.Suggest(task, ids))
		}
		return nil, &UsageError{err}
	}
	return split, err
}

// connect sets up the model. It makes no request.
func (s *session) connect() (err error) {
	cfg := s.Model
	cfg.Logger = cmp.Or(cfg.Logger, s.Logger)
	if cfg.Warn == nil {
		cfg.Warn = s.notice
	}
	if s.planner, err = runner.NewPlanner(cfg, s.caller, &s.masker); err == nil {
		s.planner.Prompts, s.planner.Settings = s.Prompts, s.Planning
		err = s.Planning.Validate()
	}
	if err != nil {
		return &UsageError{err}
	}
	return nil
}

// author gets tasks for a plan from the model, from the cache, or with the help of history.
type author struct {
	*session
	// base is the plan that the tasks are for.
	base *plan.Plan
	// key is the goal's place in the plan cache.
	key string
}

// newAuthor checks the plan that tasks are wanted for, and opens its tools. With record, it also opens a journal.
func (s *session) newAuthor(ctx context.Context, base *plan.Plan, record bool) (context.Context, *author, error) {
	if err := decompose.CheckGoal(base.Goal); err != nil && len(base.Tasks) == 0 {
		return nil, nil, &UsageError{err}
	}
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
	return ctx, &author{session: s, base: base}, err
}

func (a *author) request() decompose.Request {
	tools := a.planner.Tools
	request := decompose.Request{Goal: a.base.Goal, Scripts: policy.MayPlanScripts(len(tools), a.AllowShell), Steps: a.Agent, AcceptSteps: true}
	if request.Scripts || slices.ContainsFunc(a.base.Builtins, func(name string) bool { return strings.Contains(name, "file") || name == "search" }) {
		request.Folder = decompose.Describe(a.dir)
	}
	return request
}

func (a *author) validateTasks(tasks []plan.Task) *validate.Report {
	p := *a.base
	p.Tasks = tasks
	return validate.Plan(&p, validate.Options{Tools: a.planner.Tools})
}

// check validates a model's tasks, and returns the problems that it must correct.
func (a *author) check(tasks []plan.Task) (*validate.Report, []string) {
	if problems, _ := policy.Vet(tasks, false); problems != nil {
		return nil, problems
	}
	report := a.validateTasks(policy.Adopt(tasks))
	return report, messages(report.Diagnostics)
}

func messages(diagnostics plan.Diagnostics) (texts []string) {
	for _, d := range diagnostics {
		if d.Severity == plan.Error {
			texts = append(texts, d.Message)
		}
	}
	return texts
}

// draft returns a valid plan. onTask sees each task as the model writes it.
func (a *author) draft(ctx context.Context, onTask func(plan.Task)) (*draft, error) {
	request := a.request()
	if d := a.cached(&request); d != nil {
		return d, nil
	}
	a.recall(&request)
	request.Check = func(tasks []plan.Task) []string { _, problems := a.check(tasks); return problems }
	request.OnTask = func(t plan.Task) {
		a.emit(scheduler.Event{Type: scheduler.PlanDelta, Task: t.ID, Text: cmp.Or(t.Action(), t.Description)})
		onTask(t)
	}
	written, err := a.planner.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	report, problems := a.check(written.Tasks)
	if problems != nil {
		return nil, &decompose.UnusableError{Problems: problems}
	}
	for _, d := range report.Diagnostics {
		a.notice(d.Message)
	}
	return &draft{Draft: *written, report: report}, nil
}
