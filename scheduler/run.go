package scheduler

import (
	"context"
	"strings"
	"time"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/runid"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Func does one task, and returns its output. The task has its references filled in, and must not be changed.
type Func func(ctx context.Context, t *plan.Task) (string, error)

// Options are the settings of Run. The zero value is ready to use.
type Options struct {
	// Concurrency is how many tasks may run at once. Default: the CPU count, at least 4.
	Concurrency int
	Schedule    Schedule
	OnFailure   FailureMode
	// Targets are run with what they need, left to right. Default: the plan's targets, or every task.
	Targets []string
	Params  map[string]string
	// OnEvent is called for each event, one at a time. The run waits for it.
	OnEvent func(Event)
	// Repair, if set, is asked for a patch when a task has failed for good. It is held to the same rules as a model.
	Repair     func(ctx context.Context, incident *Incident) (*plan.Patch, error)
	MaxReplans int
}

// Run validates a plan and calls do for each task, in parallel where the graph allows.
//
// The error is nil only if the run succeeded. It is a plan.Diagnostics, with a nil Result, if nothing
// ran: the plan is invalid, or uses a field that needs a process or a person, such as "check" or
// "confirm" (the root package honours those). Otherwise it holds a *TaskError for each failure.
func Run(ctx context.Context, p *plan.Plan, do Func, opts Options) (*Result, error) {
	var emit func(Event)
	if opts.OnEvent != nil {
		emit = Stamp(runid.New(), time.Now, opts.OnEvent)
	}
	core, err := NewCore(validate.Plan(p, validate.Options{AnyTool: true}), Config{
		Concurrency: opts.Concurrency, Schedule: opts.Schedule, OnFailure: opts.OnFailure, Targets: opts.Targets, Params: opts.Params,
		Replan: opts.Repair != nil, MaxReplans: opts.MaxReplans, AnyTool: true,
	}, emit)
	if err != nil {
		return nil, err
	}
	if err := refuseUnsupported(core); err != nil {
		return nil, err
	}
	if emit != nil {
		emit(core.Started())
	}
	Drive(ctx, core, func(ctx context.Context, job *Job, out *Outcome) {
		switch {
		case job.Kind == JobRepair:
			out.Patch, out.Err = opts.Repair(ctx, job.Incident)
		case job.Kind != JobAttempt: // a patch gave its task a question
			out.Err = ErrDeclined
		case emit == nil && job.Task.Timeout == 0:
			out.Output, out.Err = do(ctx, job.Task)
		default:
			start := time.Now()
			ctx, finish := timing.WithTimeout(ctx, job.Task.Timeout)
			out.Output, out.Err = do(ctx, job.Task)
			out.Err, out.Took = finish(out.Err), plan.Duration(time.Since(start))
		}
	})
	if emit != nil {
		emit(core.Finished())
	}
	return core.Result()
}

var hostFields = fields.With(fields.NeedsHost)

func refuseUnsupported(core *Core) error {
	var problems plan.Diagnostics
	check := func(t *plan.Task) {
		if keys := hostFields.KeysIn(t); keys != nil {
			problems.Add(plan.Error, "invalid_task", t.At(), "task %q has %s, which scheduler.Run cannot honour; use dagrun.Exec", t.ID, strings.Join(keys, ", "))
		}
	}
	for i := range core.nodes {
		if n := &core.nodes[i]; n.inRun() && !n.plain {
			n.task.Walk(check)
		}
	}
	if len(core.plan.Secrets) > 0 {
		problems.Add(plan.Error, "invalid_plan", core.plan.At("secrets"), "the plan has secrets, which scheduler.Run cannot mask; use dagrun.Exec")
	}
	return problems.Err()
}
