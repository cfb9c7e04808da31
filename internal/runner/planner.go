package runner

import (
	"cmp"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/llm"
)

// NewPlanner sets up a model whose requests are masked. What cfg leaves out comes from the environment,
// except that a server and a key go together: neither is taken if the other was given.
func NewPlanner(cfg llm.Config, inherited []string, masker *secret.Masker) (*decompose.Planner, error) {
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
	return &decompose.Planner{Client: client}, nil
}
