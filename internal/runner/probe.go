package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Tracked reports whether a task can be up to date.
func Tracked(t *plan.Task) bool { return t.HasAction() && len(t.Sources)+len(t.Generates) > 0 }

// ForcedReason is why a task runs when "up to date" is ignored.
func ForcedReason() string { return option.Force.String() + " was given" }

// Reruns reports whether a person has named a task to be done again, so that neither its record nor a stored result will do.
// A "once" task must be named itself, and not through a parent.
func Reruns(t *plan.Task, rerun []string) bool {
	return slices.Contains(rerun, t.ID) || !t.Once && Names(rerun, t.ID)
}

// probe asks a task's "when", and then whether it is up to date.
func (r *Runner) probe(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	t := job.Task
	if t.When != "" {
		endWatch := r.watch(t)
		r.askWhen(ctx, t, out)
		endWatch(out)
	}
	switch {
	case out.Err != nil:
	case out.Skip || !t.HasAction():
		out.Record = r.Fresh.Describe(job)
	case t.Service && t.Stateless:
		out.Record, _, out.Err = r.Fresh.Service(job)
	case !Tracked(t):
	case r.Force:
		out.Reason = ForcedReason()
	case Reruns(t, r.Rerun):
		out.Reason = option.Rerun.String() + " names it"
	default:
		r.checkFresh(ctx, job, out)
	}
}

func (r *Runner) askWhen(ctx context.Context, t *plan.Task, out *scheduler.Outcome) {
	capture := r.capture(t, false)
	ctx, finish := timing.WithTimeout(ctx, policy.TimeLimit(t))
	err := finish(r.condition(ctx, t, capture))
	out.Tail = capture.close()
	if exit, ok := errors.AsType[*proc.ExitError](err); ok && exit.Code == 1 {
		out.Skip = true
	} else if errors.Is(err, errFalse) {
		out.Skip, out.Reason = true, err.Error()
	} else if err != nil {
		out.Err = fmt.Errorf(`"when" broke, and so is neither true nor false: %w`, err)
	}
}

// passesCheck runs the check, if any, of a task that does not run itself. What that prints is shown.
func (r *Runner) passesCheck(ctx context.Context, t *plan.Task, output *string) bool {
	if t.Check == nil {
		return true
	}
	capture := r.capture(t, false)
	defer capture.close()
	ctx, finish := timing.WithTimeout(ctx, cmp.Or(t.Check.Timeout, policy.TimeLimit(t)))
	return finish(r.check(ctx, t, output, capture)) == nil
}

func (r *Runner) checkFresh(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	t := job.Task
	verdict, err := r.Fresh.Check(job)
	out.Reason, out.Err = verdict.Reason, err
	if !verdict.Fresh {
		r.restore(ctx, job, verdict, out)
		return
	}
	var output *string
	if verdict.HasOutput {
		output = &verdict.Output
	}
	if !r.passesCheck(ctx, t, output) {
		out.Reason = "it was up to date, but its check failed"
		return
	}
	if job.Cache != nil {
		r.Fresh.Offer(ctx, t, verdict.Record)
	}
	out.Cached, out.Output, out.Record = true, verdict.Output, verdict.Record
	if !verdict.HasOutput {
		out.Withheld = scheduler.WithheldSize
	}
}
