package dagrun

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"example.com/dagrun/internal/advice"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
	"example.com/dagrun/validate"
)

// Types of the looks at a plan and at history.
type (
	// Estimate is the time, model calls, tokens and cost that a run should take, with advice on the plan.
	Estimate = advice.Estimate
	// Prices are what a million tokens cost.
	Prices = advice.Prices
	// Stats sums up what history knows.
	Stats = history.Stats
)

// looking is a session that changes nothing.
func looking(p *plan.Plan, opts Options) *session {
	opts.DryRun = true
	return newSession(opts, cmp.Or(p.Dir, opts.Dir), p.File)
}

// EstimateOf simulates a run of a plan with the given options. prices may be nil.
func EstimateOf(p *plan.Plan, opts Options, prices *Prices) (_ *Estimate, err error) {
	if prices != nil {
		if sum := prices.Prompt + prices.Completion; min(prices.Prompt, prices.Completion) < 0 || math.IsNaN(sum) || math.IsInf(sum, 0) {
			return nil, usage("a price (--price-in, --price-out) must be a number, and cannot be negative")
		}
	}
	s := looking(p, opts)
	defer s.close(&err)
	report, cfg := Validate(p, opts), opts.Config()
	runner.AddSecrets(&s.masker, p, s.Params, s.Environ)
	cfg.Durations, cfg.Tools = s.history.Durations(s.scope()), tool.Describe(report.Plan, opts.Tools)
	return advice.Of(report, cfg, prices)
}

// Preflight is Validate, and also asks whether this machine has the programs, folders,
// secrets and tools that the plan needs. It starts the plan's MCP servers, and nothing else.
func Preflight(ctx context.Context, p *plan.Plan, opts Options) *validate.Report {
	report := Validate(p, opts)
	if report.Err() != nil {
		return report
	}
	var problems plan.Diagnostics
	if tools, err := ListTools(ctx, p, opts); err != nil {
		problems.Add(plan.Error, "unknown_tool", p.At("mcp"), "%v", err)
	} else if len(report.Plan.MCP) > 0 {
		specs := map[string]plan.Tool{}
		for _, t := range tools {
			specs[t.Name] = t.Spec
		}
		report = validate.Plan(report.Plan, validate.Options{Tools: specs})
	}
	flat := report.Plan
	every := func(yield func(*plan.Task) bool) {
		for i := range flat.Tasks {
			if !yield(&flat.Tasks[i]) {
				return
			}
		}
	}
	report.Diagnostics = slices.Concat(report.Diagnostics, problems,
		runner.MissingSecrets(flat, every, plan.Overlay(flat.Env, opts.Params), opts.environ()),
		advice.Resources(flat, absolute(cmp.Or(p.Dir, opts.Dir)))).Sorted()
	return report
}

// ToolInfo describes one tool. Kind is "declared", "builtin", "mcp" or "go".
type ToolInfo struct {
	Name string    `json:"name"`
	Kind string    `json:"kind"`
	Spec plan.Tool `json:"spec"`
}

// ListTools returns every tool that a plan and the options give, by name. It starts the plan's MCP servers to ask them.
func ListTools(ctx context.Context, p *plan.Plan, opts Options) (tools []ToolInfo, err error) {
	s := looking(p, opts)
	defer s.close(&err)
	report := Validate(p, opts)
	if err := report.Err(); err != nil {
		return nil, err
	}
	runner.AddSecrets(&s.masker, report.Plan, s.Params, s.Environ)
	if _, err := s.begin(ctx, report.Plan, nil, report.Plan.Env); err != nil {
		return nil, err
	}
	specs := report.Plan.Rewrite(s.masker.Mask).Tools
	specs = plan.Overlay(s.runner.Tools.Specs(), specs)
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		tools = append(tools, ToolInfo{name, s.runner.Tools.Kind(name), specs[name]})
	}
	return tools, nil
}

// ReadStats returns what the history in the state folder of opts.Dir has learnt.
func ReadStats(opts Options) Stats {
	s := looking(&plan.Plan{}, opts)
	defer s.history.Close()
	return s.history.Stats()
}
