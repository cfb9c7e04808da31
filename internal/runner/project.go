package runner

import (
	"context"

	"example.com/dagrun/internal/repair"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func (r *Runner) newProject() *repair.Project {
	return repair.New(repair.Config{
		Plan: r.Plan, Dir: r.Dir, ToolsFile: r.ToolsFile, StateDir: r.Store.Dir, Env: r.Env, Environ: r.Environ, Editable: r.Editable, Network: r.Network,
		Private: r.Dotenv.Paths, FromDotenv: r.Dotenv.Supplies, Masker: r.Masker, Fresh: r.Fresh, Processes: r.Processes, Do: r.doThrough,
	})
}

// doThrough runs a task's action and check as an attempt does, with no record and no event.
func (r *Runner) doThrough(ctx context.Context, t *plan.Task, start repair.Starter, show func(text string, stderr bool)) error {
	aside := r.Fork(func(e scheduler.Event) { show(e.Text, e.Stream == "stderr") }, nil)
	aside.start = start
	var out scheduler.Outcome
	capture := aside.capture(t, r.readsOwnOutput(t))
	aside.actAndCheck(ctx, &scheduler.Job{Task: t}, capture, &out)
	capture.close()
	return out.Err
}

func (r *Runner) investigate(ctx context.Context, incident *scheduler.Incident, advice []string) (*plan.Patch, error) {
	investigation := r.Project.Investigate(incident, r.Store.LogPath(r.RunID, incident.Task.ID, false), r.Emit)
	defer investigation.Close()
	return r.Model.Investigate(ctx, incident, advice, investigation.Workshop(ctx))
}

// change writes a repair's diff, once the journal says that it will, or takes it back.
func (r *Runner) change(job *scheduler.Job) error {
	if job.Revert {
		return repair.Revert(r.Dir, job.Patch, r.Fresh)
	}
	if err := r.Ready(true); err != nil {
		return err
	}
	return repair.Write(r.Dir, job.Patch, r.Fresh)
}

// watch compares the project's files before and after a repair's task. A change that lacks approval stops the run.
func (r *Runner) watch(t *plan.Task) (end func(*scheduler.Outcome)) {
	switch {
	case t.From().Watched:
	case len(t.Generates) > 0:
		done := r.Project.Track(t)
		return func(*scheduler.Outcome) { done() }
	default:
		return func(*scheduler.Outcome) {}
	}
	watch := r.Project.Watch(t)
	return func(out *scheduler.Outcome) {
		var unapproved error
		ownTool := t.Check == nil && t.When+t.Cleanup == "" && (t.Tool != "" && r.Tools.Kind(t.Tool) != "builtin" || t.IsStep() && !r.hasBuiltinEdits())
		if out.Changed, unapproved = watch.End(ownTool); unapproved != nil {
			out.Err, out.Halt = unapproved, true
		}
	}
}

func (r *Runner) hasBuiltinEdits() bool {
	return r.Tools.Kind("write_file") == "builtin" || r.Tools.Kind("edit_file") == "builtin"
}
