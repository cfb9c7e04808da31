package policy

import (
	"errors"
	"slices"
	"strings"

	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
)

// ModelKey is the variable that holds the key of the model's server.
const ModelKey = "OPENAI_API_KEY"

// Admit refuses a model's task whose filled-in values hold a secret.
func Admit(t *plan.Task, holdsSecret func(string) bool) error {
	if t.From().Model && slices.ContainsFunc(append([]string{t.Args.String(), t.Dir}, t.Run.Argv...), holdsSecret) {
		return errors.New("a model wrote this task, so it may not be given a secret")
	}
	return nil
}

// ScriptEnv returns the part of env that a task's own commands get. A model's get no secret.
func ScriptEnv(t *plan.Task, env []string, holdsSecret func(string) bool) []string {
	if !t.From().Model {
		return env
	}
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name == ModelKey || secret.TellTale(name) || holdsSecret(value)
	})
}

// ToolEnv returns the part of env that a task's tool gets. A person wrote the tool, so it keeps its secrets unless the model chose its surroundings.
func ToolEnv(t *plan.Task, env []string, holdsSecret func(string) bool) []string {
	if !t.From().Confined {
		return env
	}
	return ScriptEnv(t, env, holdsSecret)
}
