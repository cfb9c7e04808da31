package runner

import (
	"path/filepath"
	"slices"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
)

// admit learns the secrets that a task's filled values bring, and keeps all secrets from a model's task.
func (r *Runner) admit(t *plan.Task) error {
	for name, value := range t.Env {
		if declared := slices.Contains(t.Secrets, name) || slices.Contains(r.Plan.Secrets, name); declared || secret.Likely(name, value) {
			r.Masker.Add("", value)
		}
	}
	return policy.Admit(t, r.Masker.Contains)
}

// command is the one place where a task's script or argv becomes a process. What it prints is shown, and is not the task's output.
func (r *Runner) command(t *plan.Task, run plan.Command, capture *capture) proc.Command {
	return proc.Command{
		Run: run, Shell: t.Shell, Dir: r.dirOf(t), Env: policy.ScriptEnv(t, environ.With(r.Environ, t.Env), r.Masker.Contains),
		Stdout: &capture.stdout, Stderr: &capture.stderr,
	}
}

func (r *Runner) dirOf(t *plan.Task) string {
	switch {
	case t.Dir == "":
		return r.Dir
	case filepath.IsAbs(t.Dir):
		return t.Dir
	}
	return filepath.Join(r.Dir, t.Dir)
}
