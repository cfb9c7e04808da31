package runner

import (
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// withDotenv gives a job the variables of its task's own files. It returns nil if that has settled the outcome.
func (r *Runner) withDotenv(job *scheduler.Job, out *scheduler.Outcome) *scheduler.Job {
	reads := job.Kind == scheduler.JobProbe || job.Kind == scheduler.JobAttempt || job.Kind == scheduler.JobRecheck
	if !reads || job.Task.Dotenv == nil || job.TakesBack != nil {
		return job
	}
	applied, err := r.Dotenv.Apply(job)
	switch {
	case err == nil:
		return applied
	case job.Kind == scheduler.JobRecheck:
		out.Reason = err.Error()
	default:
		out.Err = err
	}
	return nil
}

// inheriting returns a runner and a task for which the variables of the task's files are inherited inputs.
// An undo or a cleanup then gets them as they were when the task ran, like any such variable, and no event holds them.
func (r *Runner) inheriting(t *plan.Task, own map[string]string) (*Runner, *plan.Task) {
	if own == nil {
		return r, t
	}
	fork, task := r.Fork(r.Emit, nil), *t
	fork.Environ, task.EnvInputs = environ.With(r.Environ, own), fields.Union(t.EnvInputs, maputil.SortedKeys(own))
	return fork, &task
}
