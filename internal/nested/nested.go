// Package nested tells a dagrun that a task starts about the run that it is inside of.
package nested

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/internal/environ"
)

const (
	runVariable = "DAGRUN_RUN_ID"
	// These hold lists, as JSON.
	locksVariable   = "DAGRUN_PARENT_LOCKS"
	secretsVariable = "DAGRUN_PARENT_SECRETS"
	valuesVariable  = "DAGRUN_PARENT_VALUES"
)

// Parent is what a run knows of the task that started it. It is zero for a run that a person started.
type Parent struct {
	RunID string
	// Locks are the lock files that the task, and those that it is inside of, hold.
	Locks []string
	// Secrets name the variables that hold a secret, and Values those that the parent's plan set.
	Secrets, Values []string
}

// From reads the parent of a run from its environment.
func From(env []string) Parent {
	p := Parent{RunID: environ.Get(env, runVariable)}
	for name, list := range p.lists() {
		if text := environ.Get(env, name); text != "" {
			_ = json.Unmarshal([]byte(text), list) // what is not a list says nothing
		}
	}
	return p
}

// Variables returns what to add to a task's environment, beside the run's id.
func (p Parent) Variables() (entries []string) {
	if len(p.Locks)+len(p.Secrets)+len(p.Values) == 0 {
		return nil
	}
	for name, list := range p.lists() {
		if text, err := json.Marshal(*list); err == nil && len(*list) > 0 {
			entries = append(entries, name+"="+string(text))
		}
	}
	return entries
}

// SecretsIn returns a variable for each secret that a command gets as an argument. By its name, a nested run knows to mask it.
func SecretsIn(argv, secrets []string) (entries []string) {
	for _, value := range secrets {
		if slices.ContainsFunc(argv, func(arg string) bool { return strings.Contains(arg, value) }) {
			entries = append(entries, fmt.Sprintf("DAGRUN_PARENT_SECRET_%d=%s", len(entries)+1, value))
		}
	}
	return entries
}

func (p *Parent) lists() map[string]*[]string {
	return map[string]*[]string{locksVariable: &p.Locks, secretsVariable: &p.Secrets, valuesVariable: &p.Values}
}
