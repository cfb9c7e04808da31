// Package advice looks at a valid plan before it runs: what it will cost, what could be better, and whether the machine is ready.
package advice

import (
	"cmp"
	"time"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Rough sizes of a model call. callTime is used for a step that has no estimate.
const (
	bytesPerToken    = 4
	promptOverhead   = 300
	replyTokens      = 200
	callsPerToolStep = 3
	callTime         = 5 * time.Second
)

// Prices are what a million tokens cost, in any currency.
type Prices struct{ Prompt, Completion float64 }

// Estimate is what a run of a plan is expected to take.
type Estimate struct {
	Concurrency int           `json:"concurrency"`
	Time        plan.Duration `json:"time"`
	// Work is the time of all tasks, one after another.
	Work plan.Duration `json:"work"`
	// Guessed counts the tasks with neither a remembered duration nor an estimate. Each counts a second for each point of complexity.
	Guessed          int `json:"guessed"`
	ModelCalls       int `json:"model_calls"`
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	// Cost is nil unless prices were given.
	Cost   *float64         `json:"cost,omitzero"`
	Advice plan.Diagnostics `json:"advice"`
}

// Of drives the real scheduler over the plan on a virtual clock, as if nothing failed and nothing were up to date.
func Of(report *validate.Report, cfg scheduler.Config, prices *Prices) (*Estimate, error) {
	cfg.DryRun, cfg.Agent = true, true
	cfg.Params = withPlaceholders(report.Plan, cfg.Params)
	core, err := scheduler.NewCore(report, cfg, nil)
	if err != nil {
		return nil, err
	}
	e := &Estimate{Concurrency: core.Started().Start.Concurrency}
	toolBytes := 0
	for name, tool := range cfg.Tools {
		toolBytes += len(name) + len(tool.Description) + len(tool.Parameters)
	}
	call := func(t *plan.Task, calls, extraBytes int) time.Duration {
		e.ModelCalls += calls
		e.PromptTokens += calls * (promptOverhead + (len(report.Plan.Goal)+len(t.Prompt)+len(t.Description)+len(t.Expect)+extraBytes)/bytesPerToken + len(t.Dependencies)*replyTokens)
		e.CompletionTokens += calls * replyTokens
		return time.Duration(calls) * callTime
	}
	took := map[string]time.Duration{}
	e.Time = plan.Duration(scheduler.Simulate(core, func(job *scheduler.Job, out *scheduler.Outcome) {
		t := job.Task
		out.Yes, out.Withheld = true, scheduler.WithheldNone
		switch {
		case job.Kind == scheduler.JobJudge:
			out.Verdict, out.Took = &scheduler.Verdict{Met: true, Confidence: 1}, plan.Duration(call(t, 1, 0))
		case job.Kind == scheduler.JobAttempt && t.HasAction():
			guess := time.Duration(t.Weight() * float64(time.Second))
			if t.IsStep() && len(cfg.Tools) > 0 {
				guess = call(t, callsPerToolStep, toolBytes)
			} else if t.IsStep() {
				guess = call(t, 1, 0)
			}
			remembered, known := cfg.Durations[t.ID]
			switch {
			case known:
				took[t.ID] = remembered
			case t.Estimate > 0:
				took[t.ID] = time.Duration(t.Estimate)
			default:
				took[t.ID] = guess
				e.Guessed++
			}
			out.Took = plan.Duration(took[t.ID])
			e.Work += out.Took
		}
	}))
	if prices != nil {
		e.Cost = new((float64(e.PromptTokens)*prices.Prompt + float64(e.CompletionTokens)*prices.Completion) / 1e6)
	}
	e.Advice = improvements(report, took)
	return e, nil
}

// withPlaceholders gives each required parameter some value, since time does not depend on it.
func withPlaceholders(p *plan.Plan, given map[string]string) map[string]string {
	placeholders := map[string]string{}
	fill := func(t *plan.Task) {
		for name, param := range t.Params {
			if param.Default == nil {
				placeholders[name] = cmp.Or(cmp.Or(param.Enum...), name)
			}
		}
	}
	fill(&plan.Task{Params: p.Params})
	for i := range p.Tasks {
		p.Tasks[i].Walk(fill)
	}
	return maputil.Overlay(placeholders, given)
}
