package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/reading"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

func (a *author) split(ctx context.Context, task string) (*plan.Plan, error) {
	request := a.request()
	request.Steps = true
	a.showBuildFiles(ctx, request.Project, goalBuildFiles)
	request.Check = func(tasks []plan.Task) []string {
		if problems := policy.VetSplit(a.Base.Tasks, tasks); problems != nil {
			return problems
		}
		return messages(a.validateTasks(tasks).Diagnostics)
	}
	split, err := a.planner.Split(ctx, a.Base, task, request)
	if _, cannot := errors.AsType[*decompose.SplitError](err); cannot {
		ids := slices.Sorted(maps.Keys(a.validateTasks(a.Base.Tasks).Index))
		if !slices.Contains(ids, task) {
			return nil, &engine.UsageError{Err: fmt.Errorf("%w%s", err, spell.Suggest(task, ids))}
		}
		return nil, &engine.UsageError{Err: err}
	}
	return split, err
}

// author gets tasks for a plan from the model, from the cache, or with the help of history.
type author struct {
	*engine.Brief
	opts    *Options
	planner *decompose.Planner
	began   time.Time
	// key is the goal's place in the plan cache.
	key string
	// reader has what the model has read. inherited is what was read for the cached plan, or for the example.
	reader    *reading.Reader
	inherited []reading.Look
}

func newAuthor(brief *engine.Brief, opts *Options) *author {
	model, _ := brief.Model.(*Model) // From has set Connect
	return &author{Brief: brief, opts: opts, planner: model.Planner, began: time.Now(), reader: brief.NewReader(nil)}
}

func (a *author) request() decompose.Request {
	tools := a.planner.Tools
	request := decompose.Request{
		Goal: a.Base.Goal, Scripts: policy.MayPlanScripts(len(tools), a.opts.AllowShell), Steps: a.opts.Agent, AcceptSteps: true,
	}
	if request.Scripts {
		request.Project = a.project()
	}
	isFileTool := func(name string) bool { return strings.Contains(name, "file") || name == "search" }
	if request.Scripts || slices.ContainsFunc(a.Base.Builtins, isFileTool) {
		request.Folder = decompose.Describe(a.Dir)
	}
	return request
}

func (a *author) validateTasks(tasks []plan.Task) *validate.Report {
	p := *a.Base
	p.Tasks = tasks
	return validate.Plan(&p, validate.Options{Tools: a.planner.Tools})
}

// check validates a model's tasks, and returns the problems that it must correct.
func (a *author) check(tasks []plan.Task) (*validate.Report, []string) {
	if problems, _ := policy.Vet(tasks, a.opts.AllowShell); problems != nil {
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

// Draft returns a valid plan. onTask sees each task as the model writes it.
func (a *author) Draft(ctx context.Context, onTask func(plan.Task)) (*engine.Draft, error) {
	a.Emit(scheduler.Event{Type: scheduler.PlanStarted, Text: a.Base.Goal})
	request := a.request()
	if d := a.cached(ctx, &request); d != nil {
		return d, nil
	}
	a.recall(ctx, &request)
	a.showBuildFiles(ctx, request.Project, goalBuildFiles)
	request.Check = func(tasks []plan.Task) []string { _, problems := a.check(tasks); return problems }
	request.OnTask = func(t plan.Task) {
		a.Emit(scheduler.Event{Type: scheduler.PlanDelta, Task: t.ID, Text: cmp.Or(t.Action(), t.Description)})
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
		a.Notice(d.Message)
	}
	return &engine.Draft{Tasks: written.Tasks, Reasoning: written.Reasoning, Report: report}, nil
}
