package agent

import (
	"context"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/plan"
)

// Run is dagrun.Run.
func Run(ctx context.Context, goal string, opts Options) (*engine.Result, error) {
	opts.Replan, opts.Agent = true, true
	if opts.DryRun {
		p, err := Plan(ctx, goal, opts)
		if err != nil {
			return nil, err
		}
		return engine.Exec(ctx, p, opts.Options)
	}
	if err := decompose.CheckGoal(goal); err != nil {
		return nil, &engine.UsageError{Err: err}
	}
	return engine.Pursue(ctx, goal, opts.Options, func(brief *engine.Brief) engine.Author { return newAuthor(brief, &opts) })
}

// Plan is dagrun.Plan.
func Plan(ctx context.Context, goal string, opts Options) (written *plan.Plan, err error) {
	if err := decompose.CheckGoal(goal); err != nil {
		return nil, &engine.UsageError{Err: err}
	}
	base := &plan.Plan{Version: plan.Version, Goal: goal, Dir: opts.Dir}
	err = engine.Consult(ctx, "Plan", base, opts.Options, func(ctx context.Context, brief *engine.Brief) error {
		d, err := newAuthor(brief, &opts).Draft(ctx, func(plan.Task) {})
		if err != nil {
			return err
		}
		written = new(*brief.Base)
		written.Goal, written.Tasks = brief.Masker.Mask(goal), d.Tasks
		if reasoning, err := json.Marshal(d.Reasoning); d.Reasoning != nil && err == nil {
			written.Extra = plan.Extra{"x-reasoning": reasoning}
		}
		return nil
	})
	return written, err
}

// Decompose is dagrun.Decompose.
func Decompose(ctx context.Context, p *plan.Plan, task string, opts Options) (split *plan.Plan, err error) {
	err = engine.Consult(ctx, "Decompose", p, opts.Options, func(ctx context.Context, brief *engine.Brief) (err error) {
		split, err = newAuthor(brief, &opts).split(ctx, task)
		return err
	})
	return split, err
}
