package plan

import "example.com/dagrun/internal/maputil"

// Usage is what was spent on a model, in all and by role.
type Usage struct {
	Calls            int              `json:"calls"`
	PromptTokens     int              `json:"prompt_tokens"`
	CompletionTokens int              `json:"completion_tokens"`
	TotalTokens      int              `json:"total_tokens"`
	Roles            map[string]Usage `json:"roles,omitempty"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(more Usage) Usage {
	u.Calls += more.Calls
	u.PromptTokens += more.PromptTokens
	u.CompletionTokens += more.CompletionTokens
	u.TotalTokens += more.TotalTokens
	for role, used := range more.Roles {
		u.Roles = maputil.Overlay(u.Roles, map[string]Usage{role: u.Roles[role].Plus(used)})
	}
	return u
}
