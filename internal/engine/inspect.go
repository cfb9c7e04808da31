package engine

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"example.com/dagrun/internal/advice"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// readOnlySession returns a session that creates and changes no file.
func readOnlySession(p *plan.Plan, opts Options) *session {
	opts.DryRun = true
	return newSession(opts, cmp.Or(p.Dir, opts.Dir), p.File)
}

// EstimateOf is dagrun.EstimateOf.
func EstimateOf(p *plan.Plan, opts Options, prices *advice.Prices) (_ *advice.Estimate, err error) {
	if prices != nil {
		if sum := prices.Prompt + prices.Completion; min(prices.Prompt, prices.Completion) < 0 || math.IsNaN(sum) || math.IsInf(sum, 0) {
			return nil, usage("a price (%s) must be a number, and cannot be negative", option.Prices)
		}
	}
	s := readOnlySession(p, opts)
	defer s.close(&err)
	report, cfg := s.validate(p), opts.Config()
	cfg.Params, cfg.Variable = s.ParamsFor(report.Plan), s.variable
	cfg.Durations, cfg.Tools = s.history.Durations(s.scope()), toolbox.Describe(report.Plan, opts.Tools)
	return advice.Of(report, cfg, prices)
}

// Preflight is dagrun.Preflight.
func Preflight(ctx context.Context, p *plan.Plan, opts Options) *validate.Report {
	s := readOnlySession(p, opts)
	defer s.history.Close()
	report := s.validate(p)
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
	report.Diagnostics = slices.Concat(report.Diagnostics, problems,
		redact.MissingSecrets(flat, everyTask(flat), maputil.Overlay(flat.Env, opts.Params), s.Environ),
		s.dotenv.Missing(func(yield func(*plan.Task) bool) { yield(&plan.Task{Env: flat.Env}) }, false, false),
		s.dotenv.Missing(everyTask(flat), true, true), s.dotenv.Absent(),
		advice.Resources(flat, absolute(cmp.Or(p.Dir, opts.Dir)))).Sorted()
	return report
}

// ToolInfo describes one tool. Kind is "declared", "builtin", "mcp" or "go".
type ToolInfo struct {
	Name string    `json:"name"`
	Kind string    `json:"kind"`
	Spec plan.Tool `json:"spec"`
}

// ListTools is dagrun.ListTools.
func ListTools(ctx context.Context, p *plan.Plan, opts Options) (tools []ToolInfo, err error) {
	s := readOnlySession(p, opts)
	defer s.close(&err)
	report := s.validate(p)
	if err := report.Err(); err != nil {
		return nil, err
	}
	if _, err := s.begin(ctx, report.Plan, nil, report.Plan.Env); err != nil {
		return nil, err
	}
	specs := fields.RewritePlan(report.Plan, s.masker.Mask).Tools
	specs = maputil.Overlay(s.runner.Tools.Specs(), specs)
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		tools = append(tools, ToolInfo{name, s.runner.Tools.Kind(name), specs[name]})
	}
	return tools, nil
}

// ReadStats is dagrun.ReadStats.
func ReadStats(opts Options) history.Stats {
	s := readOnlySession(&plan.Plan{}, opts)
	defer s.history.Close()
	return s.history.Stats()
}
