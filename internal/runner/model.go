package runner

import (
	"context"

	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Model does the jobs that need judgement. It is an interface so that a program which uses none links no client.
type Model interface {
	// Offer gives it the tools that its tasks may call, before anything is asked of it.
	Offer(tools map[string]plan.Tool)
	// Step does a task that has only words. An error that wraps workshop.ErrStop halts the run.
	Step(ctx context.Context, incident *scheduler.Incident, w *workshop.Workshop) (string, error)
	// Investigate proposes a patch for a failure or a doubt.
	Investigate(ctx context.Context, incident *scheduler.Incident, advice []string, w *workshop.Workshop) (*plan.Patch, error)
	Judge(ctx context.Context, incident *scheduler.Incident) (*scheduler.Verdict, error)
}
