package runner

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
)

// admit learns the secrets that a task's filled values bring, and keeps all secrets from a model's task.
func (r *Runner) admit(t *plan.Task) error {
	for name, value := range t.Env {
		if declared := slices.Contains(t.Secrets, name) || slices.Contains(r.Plan.Secrets, name); declared || secret.Likely(name, value) {
			r.Masker.Add("", value)
		} else {
			r.Masker.AddPasswords("", value)
		}
	}
	return policy.Admit(t, r.Masker.Contains)
}

// command is the one place where a task's script or argv becomes a process. What it prints is shown, and is not the task's output.
func (r *Runner) command(t *plan.Task, run plan.Command, capture *capture) proc.Command {
	return proc.Command{
		Run: run, Shell: t.Shell, Dir: r.dirOf(t), Env: policy.ScriptEnv(t, r.environ(t), r.Masker.Contains),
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

// environ is the caller's environment, with the task's on top and what a nested run must know of this one.
func (r *Runner) environ(t *plan.Task) []string {
	parent := nested.Parent{
		Locks: r.lockPaths(t), Values: fields.Union(r.parent.Values, maputil.SortedKeys(t.Env)),
		Secrets: fields.Union(r.parent.Secrets, fields.Union(r.Plan.Secrets, t.Secrets)),
	}
	for name, value := range t.Env {
		if secret.WithoutPasswords(value) == "" && r.Masker.Contains(value) {
			parent.Secrets = fields.Union(parent.Secrets, []string{name})
		}
	}
	return append(environ.With(r.Environ, t.Env), parent.Variables()...)
}

// maxOutputVariable is under Linux's limit of 128 KiB on one variable.
const maxOutputVariable = 120 << 10

func fitsVariable(value string) bool {
	return len(value) <= maxOutputVariable && !strings.Contains(value, "\x00")
}

// script runs one of a task's scripts other than its action. output is the task's own, or nil.
func (r *Runner) script(ctx context.Context, t *plan.Task, script string, output *string, capture *capture) error {
	r.Fresh.Disturb()
	if call := plan.CallIn(script); call != nil {
		return r.hook(ctx, t, call, output, capture)
	}
	command := r.command(t, plan.Command{Script: script}, capture)
	// One that no process can be given is an error only for a script that names it.
	if output != nil && (fitsVariable(*output) || slices.Contains(r.uses(t, script).Variables, record.OutputVariable)) {
		command.Env = append(command.Env, policy.ScriptEnv(t, []string{record.OutputVariable + "=" + *output}, r.Masker.Contains)...)
	}
	return r.start(ctx, command)
}
