package cluster

import (
	"time"

	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

// planner returns a model that may spend what is left of the run's budget.
func (m *model) planner(spent plan.Usage, environ []string, masker *secret.Masker, warn func(string)) (*agent.Model, error) {
	calls, tokens := m.MaxCalls-spent.Calls, m.MaxTokens-spent.TotalTokens
	if calls <= 0 || tokens <= 0 {
		return nil, m.overBudget(calls <= 0)
	}
	planner, err := agent.NewModel(llm.Config{
		Model: m.Name, Models: m.Names, MaxCalls: calls, MaxTokens: tokens, MaxReplyTokens: m.MaxReply, Warn: warn,
		Timeout: time.Duration(m.Timeout), Temperature: m.Temperature, ReasoningEffort: m.Effort, ToolsInPrompt: m.ToolsInPrompt,
	}, environ, masker)
	if err == nil {
		planner.Prompts, planner.MaxSteps = m.Prompts, m.MaxSteps
	}
	return planner, err
}

const callsFlag = "--max-calls"

// overBudget names the run's limit, where the client of one job knows only what was left of it.
func (m *model) overBudget(calls bool) error {
	if calls {
		return &llm.BudgetError{Flag: callsFlag, Limit: m.MaxCalls}
	}
	return &llm.BudgetError{Flag: "--max-tokens", Limit: m.MaxTokens}
}
