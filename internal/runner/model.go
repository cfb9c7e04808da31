package runner

import (
	"context"

	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Model does the jobs that need judgement. It is an interface so that a program which uses none links no client.
type Model interface {
	workbench
	// Offer gives it the tools that its tasks may call, before anything is asked of it.
	Offer(tools map[string]plan.Tool)
	// Step does a task that has only words. An error that wraps workshop.ErrStop halts the run.
	Step(ctx context.Context, incident *scheduler.Incident, w *workshop.Workshop) (string, error)
	// Investigate proposes a patch for a failure or a doubt.
	Investigate(ctx context.Context, incident *scheduler.Incident, advice []string, w *workshop.Workshop) (*plan.Patch, error)
	Judge(ctx context.Context, incident *scheduler.Incident) (*scheduler.Verdict, error)
}

// Workbench is embedded in each Model. A runner reaches the sandbox and the tools that it lends to a model only
// through this, so the linker drops them from a program that has none.
type Workbench struct{}

type workbench interface {
	step(ctx context.Context, r *Runner, job *scheduler.Job) (string, error)
	investigate(ctx context.Context, r *Runner, incident *scheduler.Incident, advice []string) (*plan.Patch, error)
}

var _ workbench = Workbench{}

func (Workbench) step(ctx context.Context, r *Runner, job *scheduler.Job) (string, error) {
	return r.step(ctx, job)
}

func (Workbench) investigate(ctx context.Context, r *Runner, incident *scheduler.Incident, advice []string) (*plan.Patch, error) {
	return r.investigate(ctx, incident, advice)
}

// askModel has the model do a step, if there is one.
func (r *Runner) askModel(ctx context.Context, job *scheduler.Job) (string, error) {
	if r.Model == nil {
		return "", errNoAgent()
	}
	return r.Model.step(ctx, r, job)
}
