package agent

import (
	"context"
	"errors"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Starter has a model write a plan file for the project in opts.Dir. It runs nothing.
func Starter(ctx context.Context, opts Options) (starter *plan.Plan, err error) {
	base := &plan.Plan{Version: plan.Version, Dir: opts.Dir}
	err = engine.Consult(ctx, "Starter", base, opts.Options, func(ctx context.Context, brief *engine.Brief) error {
		a := newAuthor(brief, &opts)
		request := decompose.Request{Scripts: true, Folder: decompose.Describe(a.Dir), Project: a.project()}
		if request.Project == nil {
			return &engine.UsageError{Err: errors.New("this folder has no files to write a plan from")}
		}
		a.Emit(scheduler.Event{Type: scheduler.PlanStarted, Text: "a starter for this project"})
		a.showBuildFiles(ctx, request.Project, starterBuildFiles)
		request.Check = func(tasks []plan.Task) []string { _, problems := a.check(tasks); return problems }
		draft, err := a.planner.Starter(ctx, request)
		if err != nil {
			return err
		}
		starter = new(*brief.Base)
		starter.Tasks, starter.Targets = draft.Tasks, draft.Targets
		for _, d := range a.validateTasks(draft.Tasks).Diagnostics {
			a.Notice(d.Message)
		}
		return nil
	})
	return starter, err
}
