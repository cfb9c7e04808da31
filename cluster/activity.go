package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

var errAbandoned = errors.New("the worker gave the task up")

// assignment is one job on a worker.
type assignment struct {
	*worker
	*request
	session   *session
	recorder  *recorder
	heartbeat *heartbeat

	out   scheduler.Outcome
	reply reply
}

// do is the activity. A task's failure is in the reply, and is no failure of the activity.
func (w *worker) do(ctx context.Context, r *request) (*reply, error) {
	r.Job = rewriteJob(r.Job, unarmour)
	s, leave := w.enter(r)
	defer leave()
	work, stop := context.WithCancelCause(w.abandoned)
	rec := &recorder{masker: &s.masker, path: w.store.LogPath(r.Setup.Run, r.Job.Task.ID, r.Job.Undo), worker: w.Name, broken: stop}
	a := &assignment{worker: w, request: r, session: s, recorder: rec}
	a.heartbeat = &heartbeat{worker: w, info: activity.GetInfo(ctx), recorder: rec, limit: r.BeatBytes, stop: stop, heard: time.Now()}
	var beating sync.WaitGroup
	beats, endBeats := context.WithCancel(context.WithoutCancel(ctx))
	beating.Go(func() { a.heartbeat.run(beats) })
	defer beating.Wait()
	defer endBeats()
	defer stop(nil)
	defer rec.close()

	out := &a.out
	if err := a.perform(work); work.Err() != nil && err != nil {
		out.Err = context.Cause(work)
	} else if err != nil { // what this worker lacks is no fault of the task, and so halts the run
		out.Err, out.Halt = fmt.Errorf("on worker %s: %w", w.Name, err), r.Job.Slot > 0
	}
	if err := rec.close(); err != nil {
		out.Err, out.Halt = fmt.Errorf("worker %s cannot write the log of task %q: %w", w.Name, r.Job.Task.ID, err), true
	}
	out.Err, out.Reason = redact.Error(&s.masker, out.Err), s.masker.Mask(out.Reason)
	if out.Record != nil && !r.Job.Deferred { // the list of files is needed only to save a record after a verdict
		out.Record = new(*out.Record)
		out.Record.Detail = ""
	}
	result := &a.reply.Result
	result.Secret, result.Worker = a.protectOutput(), w.identity()
	result.setOutcome(*out)
	a.reply.Shown, a.reply.Abandoned = rec.window(), out.Err != nil && errors.Is(context.Cause(work), errAbandoned)
	w.Logger.Info(string(r.Job.Kind), "run", journal.Short(r.Setup.Run), "task", r.Job.Task.ID,
		"took", out.Took.String(), "error", result.Error, "refused", a.reply.Refusal)
	return &a.reply, nil
}

// perform does the job, unless this worker refuses it. An error means that the job did not begin.
func (a *assignment) perform(ctx context.Context) error {
	job := &a.Job
	if job.Kind != scheduler.JobRecord {
		if err := a.slots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer a.slots.Release(1)
	}
	local, planner, err := a.newRunner()
	if err != nil {
		return err
	}
	defer local.Fresh.Flush()
	if job.Locked && job.Task.Pool != "" {
		unlock, err := lockFolder(ctx, local, job.Task)
		if err != nil {
			return err
		}
		defer unlock()
	}
	if a.Expected != nil {
		if why := a.mismatch(ctx, local); why != "" {
			return a.refuse(ctx, why)
		}
	}
	if len(job.Executions) > 0 || job.Task.Once {
		if err := a.heartbeat.announce(ctx); err != nil {
			return err
		}
	}
	rewritten := a.watchFiles(local)
	a.work(ctx, local)
	a.reply.Result.Rewrote = rewritten()
	if planner != nil {
		a.reply.Result.Usage = planner.Usage()
		if spent, ok := errors.AsType[*llm.BudgetError](a.out.Err); ok {
			a.out.Err = a.Model.overBudget(spent.Flag == callsFlag)
		}
	}
	return nil
}

// newRunner returns the runner of this job, and its model if it needs one.
func (a *assignment) newRunner() (_ *runner.Runner, planner *agent.Model, err error) {
	t := a.Job.Task
	shared, err := a.session.open()
	if err == nil && a.Job.Slot > 0 {
		bare := &plan.Task{Secrets: t.Secrets, Params: t.Params, Env: t.Env}
		err = redact.MissingSecrets(shared.Plan, slices.Values([]*plan.Task{bare}), shared.Env, a.Environ).Err()
	}
	var model runner.Model
	if err == nil && a.Model != nil {
		planner, err = a.Model.planner(a.Spent, a.Environ, &a.session.masker, a.notice)
		model = planner
	}
	if err != nil {
		return nil, nil, err
	}
	fork := shared.Fork(a.recorder.add, model)
	fork.Inherit(a.Locks...)
	return fork, planner, nil
}

func (a *assignment) notice(text string) {
	a.recorder.add(scheduler.Event{Type: scheduler.Notice, Task: a.Job.Task.ID, Text: text})
}

// lockFolder also takes a task's pool in the state folder, which is where a local run looks.
func lockFolder(ctx context.Context, local *runner.Runner, t *plan.Task) (unlock func(), _ error) {
	var out scheduler.Outcome
	t = &plan.Task{ID: t.ID, Pool: t.Pool}
	local.Work(ctx, &scheduler.Job{Kind: scheduler.JobLock, Task: t}, &out)
	return func() { local.Work(ctx, &scheduler.Job{Kind: scheduler.JobUnlock, Task: t}, &scheduler.Outcome{}) }, out.Err
}

// refuse says why this worker's files are not the run's, and which other workers the job could go to.
func (a *assignment) refuse(ctx context.Context, why string) error {
	others, err := a.allWorkers(ctx, queueOf(&a.Job))
	if err != nil {
		return fmt.Errorf("%s, and the other workers cannot be listed: %w", why, err)
	}
	a.reply.Refusal, a.reply.RefusedBy = a.session.masker.Mask(fmt.Sprintf("worker %s, where %s", a.Name, why)), a.id
	for _, identity := range others {
		if place := placeOf(identity); place != "" {
			a.reply.Others = append(a.reply.Others, place)
		}
	}
	return nil
}

// work hands the job to the runner, and adds to the reply what only this worker knows of it.
func (a *assignment) work(ctx context.Context, local *runner.Runner) {
	job, result, t := &a.Job, &a.reply.Result, a.Job.Task
	for _, e := range job.Executions {
		local.Capture(e)
		result.Captured = append(result.Captured, e.Targets)
	}
	if job.TakesBack != nil && job.TakesBack.Output == nil {
		job.TakesBack.Output = a.outputOf(job.TakesBack)
	}
	if job.Volatile == "" {
		job.Volatile = effectElsewhere(t)
	}

	timeline, span := a.timeline(a.Setup.Run), span{Start: time.Now()}
	span.ReadOnly = job.Kind == scheduler.JobProbe && t.When == "" && t.Check == nil || job.Slot == 0
	unwritten := timeline.add(span)
	workSafely(ctx, local, job, &a.out)
	span.End = time.Now()
	unwritten = errors.Join(unwritten, a.store.Prepare()) // the task may have deleted the state folder
	if a.out.Err == nil && (job.Kind == scheduler.JobAttempt || a.out.Cached) && !job.Undo {
		span.Made = t.ID
	}
	if err := errors.Join(unwritten, timeline.add(span)); err != nil {
		a.Logger.Warn("cannot note when a task ran, so later tasks may be refused", "task", t.ID, "error", err)
	}

	if job.Kind == scheduler.JobAttempt || a.out.Cached {
		a.out.Place = a.id
	}
	result.CutShort = t.Once && a.store.Unknown(local.Scope, t.ID) == a.Setup.Run
}

// workSafely makes a panic in a Go tool the task's failure, so that the reply still says where the task ran.
func workSafely(ctx context.Context, local *runner.Runner, job *scheduler.Job, out *scheduler.Outcome) {
	defer func() {
		if value := recover(); value != nil {
			*out = scheduler.Outcome{Err: &scheduler.PanicError{Value: value}}
		}
	}()
	local.Work(ctx, job, out)
}

// effectElsewhere says why a worker's record cannot vouch for a task, or "". Other workers may have done it since, with other inputs.
func effectElsewhere(t *plan.Task) string {
	switch {
	case len(t.Generates) == 0:
		return `it has no "generates", so a worker cannot see whether its effect still stands`
	case t.Undo != "" || t.Once:
		return `it has an "undo" or "once", so a worker cannot see whether its effect still stands`
	}
	return ""
}

// outputOf returns an output that never reached the workflow: a secret one, or that of an attempt which was lost.
func (a *assignment) outputOf(e *record.Execution) *[]byte {
	if output, held := a.withheld.Load(e.ID); held {
		a.session.masker.Add("", output.(string))
		return new([]byte(output.(string)))
	}
	if printed := a.store.ReadValues(a.Setup.Run, e.ID).Output; !e.Succeeded && len(printed) > 0 {
		return new(bytes.TrimSuffix(printed, []byte("\n")))
	}
	return nil
}

// protectOutput lets an output that holds a secret leave the worker only if it is needed, and will be encrypted.
func (a *assignment) protectOutput() (isSecret bool) {
	job, out := &a.Job, &a.out
	if out.Err != nil && !job.Reread {
		out.Output = ""
	}
	if out.Output == "" || !job.Task.Secret && !a.session.masker.Contains(out.Output) {
		return false
	}
	if (job.Keep || job.Reread) && a.key != "" {
		return true
	}
	if job.Reread {
		a.withhold(a.session, job.Execution, out.Output)
	}
	out.Output, out.Withheld = "", scheduler.WithheldSecret
	if job.Keep {
		a.notice("its output holds a secret, so no other task can read it; " + setKey)
	}
	return false
}
