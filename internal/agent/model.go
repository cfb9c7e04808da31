package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Model is an engine.Model behind an OpenAI-compatible server.
type Model struct {
	*decompose.Planner
	runner.Workbench
}

// NewModel sets up a model whose requests are masked. What cfg leaves out comes from the environment,
// except that a server and a key go together: neither is taken if the other was given.
func NewModel(cfg llm.Config, inherited []string, masker *secret.Masker) (*Model, error) {
	if cfg.BaseURL == "" && cfg.APIKey == "" {
		cfg.BaseURL, cfg.APIKey = environ.Get(inherited, "OPENAI_BASE_URL"), environ.Get(inherited, policy.ModelKey)
	}
	cfg.Model = cmp.Or(cfg.Model, environ.Get(inherited, "DAGRUN_MODEL"))
	masker.AddEnv(policy.ModelKey, cfg.APIKey)
	own := cfg.Mask
	if cfg.Mask = masker.Mask; own != nil {
		cfg.Mask = func(text string) string { return own(masker.Mask(text)) }
	}
	client, err := llm.New(cfg)
	if err != nil {
		return nil, err
	}
	return &Model{Planner: &decompose.Planner{Client: client}}, nil
}

// Offer gives the planner its tools.
func (m *Model) Offer(tools map[string]plan.Tool) {
	m.Tools = maps.Clone(tools)
	delete(m.Tools, invocation.Program) // only the tasks of the program may call it
}

// Usage is what has been spent so far.
func (m *Model) Usage() plan.Usage { return m.Client.Usage() }

// Step halts the run when a budget is spent, since that is no fault of the task.
func (m *Model) Step(ctx context.Context, incident *scheduler.Incident, w *workshop.Workshop) (string, error) {
	output, err := m.Planner.Step(ctx, incident, w)
	if _, spent := errors.AsType[*llm.BudgetError](err); spent {
		err = halting{err}
	}
	return output, err
}

// halting is a workshop.ErrStop with another error's words.
type halting struct{ error }

func (h halting) Unwrap() []error { return []error{h.error, workshop.ErrStop} }

// Answer streams the closing answer.
func (m *Model) Answer(ctx context.Context, goal string, finished *scheduler.Event, tasks []scheduler.Input, say func(string)) error {
	_, err := m.Planner.Answer(ctx, decompose.Results{Goal: goal, Status: finished.Status, Error: finished.Error, Tasks: tasks}, say)
	return err
}
