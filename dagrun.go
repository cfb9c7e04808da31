package dagrun

import (
	"context"

	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Exec validates a plan and runs it.
//
// The error is nil only if the run succeeded. If nothing ran, the Result is nil, and the error is a
// [plan.Diagnostics] or a [*UsageError]. Otherwise it holds a *scheduler.TaskError for each failure.
func Exec(ctx context.Context, p *plan.Plan, opts Options) (*Result, error) {
	return engine.Exec(ctx, p, agent.From(opts).Options)
}

// Resume continues a run that failed, was stopped or crashed. runID may be the start or the end of an id, or "" for the latest.
//
// It uses the recorded plan, parameters, targets and patches. A completed task is repeated only if what it ran on
// has changed: see Options.Redo. It inherits no permission: a yes, a model and AllowShell must be given again. Errors are as for [Exec].
func Resume(ctx context.Context, runID string, opts Options) (*Result, error) {
	return engine.Resume(ctx, engine.Which{ID: runID}, agent.From(opts).Options)
}

// Undo runs the recorded "undo" of every task of a run whose action started, dependents first. It asks
// through Confirm unless Yes is set. An undo that fails can be called again, and repeats no step that succeeded.
func Undo(ctx context.Context, runID string, opts Options) (*Result, error) {
	return engine.Undo(ctx, engine.Which{ID: runID}, agent.From(opts).Options)
}

// Apply carries out the repairs that a run has saved for want of a yes, and returns them. A [Resume] then goes on.
// It asks Approve unless Yes is set, and Yes never covers a protected file. It changes nothing if the files have moved on.
func Apply(ctx context.Context, runID string, opts Options) ([]*plan.Patch, error) {
	applied, _, err := engine.Apply(ctx, engine.Which{ID: runID}, agent.From(opts).Options, nil)
	return applied, err
}

// Run has a model plan for a goal, runs the plan with repairs, and ends with an answer drawn from the results.
//
// Errors are as for [Exec]. Beside those, a *decompose.Impossible says that the model sees no way
// with these tools, an [*ApprovalError] that its plan got no yes, and an *llm.BudgetError that a budget is spent.
func Run(ctx context.Context, goal string, opts Options) (*Result, error) {
	return agent.Run(ctx, goal, agent.From(opts))
}

// Batch calls run, which is [Run] with the caller's options, for one goal after another; so each has budgets of its own.
// A goal that fails does not stop it. A cancellation, a [*UsageError] or a bad Toolbox does, and is returned.
func Batch(goals []string, run func(goal string) (*Result, error)) (BatchResult, error) {
	return engine.Batch(goals, run)
}

// Plan has a model write a plan for a goal, and runs nothing. The plan holds the tools that
// it was offered, so that it can be saved and run; its reasoning is under "x-reasoning".
func Plan(ctx context.Context, goal string, opts Options) (*plan.Plan, error) {
	return agent.Plan(ctx, goal, agent.From(opts))
}

// Decompose has a model split one task of a plan into subtasks, and returns the new plan. It runs nothing.
func Decompose(ctx context.Context, p *plan.Plan, task string, opts Options) (*plan.Plan, error) {
	return agent.Decompose(ctx, p, task, agent.From(opts))
}

// Validate finds every problem in a plan, knowing the tools that opts adds. It runs nothing.
func Validate(p *plan.Plan, opts Options) *validate.Report {
	return engine.Validate(p, agent.From(opts).Options)
}

// Preflight is [Validate], and also asks whether this machine has the programs, folders,
// secrets and tools that the plan needs. It starts the plan's MCP servers, and nothing else.
func Preflight(ctx context.Context, p *plan.Plan, opts Options) *validate.Report {
	return engine.Preflight(ctx, p, agent.From(opts).Options)
}

// EstimateOf simulates a run of a plan with the given options. prices may be nil.
func EstimateOf(p *plan.Plan, opts Options, prices *Prices) (*Estimate, error) {
	return engine.EstimateOf(p, agent.From(opts).Options, prices)
}

// ListTools returns every tool that a plan and the options give, by name. It starts the plan's MCP servers to ask them.
func ListTools(ctx context.Context, p *plan.Plan, opts Options) ([]ToolInfo, error) {
	return engine.ListTools(ctx, p, agent.From(opts).Options)
}

// ReadStats returns what the history in the state folder of opts.Dir has learnt.
func ReadStats(opts Options) Stats { return engine.ReadStats(agent.From(opts).Options) }
