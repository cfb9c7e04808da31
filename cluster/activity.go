package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// beatEvery is also how soon a cancellation arrives, and output is shown.
const beatEvery = time.Second

var errAbandoned = errors.New("the worker gave the task up")

// do is the activity. A task's failure is in the reply, and is no failure of the activity.
func (w *worker) do(ctx context.Context, r *request) (*reply, error) {
	r.Job = rewriteJob(r.Job, unarmour)
	s, leave := w.enter(r)
	defer leave()
	work, stop := context.WithCancelCause(w.abandoned)
	rec := &recorder{masker: &s.masker, path: w.store.LogPath(r.Setup.Run, r.Job.Task.ID, r.Job.Undo), worker: w.Name, broken: stop}
	var beating sync.WaitGroup
	beats, endBeats := context.WithCancel(context.WithoutCancel(ctx))
	beating.Go(func() { w.beat(beats, rec, stop) })
	defer beating.Wait()
	defer endBeats()
	defer stop(nil)
	defer rec.close()

	var out scheduler.Outcome
	var usage plan.Usage
	if out.Err = w.slots.Acquire(work, 1); out.Err == nil {
		defer w.slots.Release(1)
		usage = w.perform(work, s, r, rec.add, &out)
	}
	if err := rec.close(); err != nil {
		out.Err, out.Halt = fmt.Errorf("worker %s cannot write the log of task %q: %w", w.Name, r.Job.Task.ID, err), true
	}
	out.Err, out.Reason = redact.Error(&s.masker, out.Err), s.masker.Mask(out.Reason)
	isSecret := w.protect(&s.masker, &r.Job, &out, rec.add)
	result := resultOf(out)
	result.Secret, result.Usage, result.Worker = isSecret, usage, identity(w.Name, w.Slots)
	w.Logger.Info(string(r.Job.Kind), "run", journal.Short(r.Setup.Run), "task", r.Job.Task.ID, "took", out.Took.String(), "error", result.Error)
	return &reply{Result: result, Shown: rec.window(), Abandoned: out.Err != nil && errors.Is(context.Cause(work), errAbandoned)}, nil
}

// beat tells the server that a job is alive, and stops the job when the server wants that or has given it up.
// The SDK's own heartbeat would stop it at the first beat that is late.
func (w *worker) beat(ctx context.Context, rec *recorder, stop context.CancelCauseFunc) {
	info := activity.GetInfo(ctx)
	heard := time.Now()
	for timing.Sleep(ctx, min(beatEvery, info.HeartbeatTimeout/4)) == nil {
		sent := time.Now()
		call, cancel := context.WithTimeout(ctx, info.HeartbeatTimeout/2)
		err := w.client.RecordActivityHeartbeat(call, info.TaskToken, rec.window())
		cancel()
		switch {
		case err == nil:
			heard = sent
		case temporal.IsCanceledError(err):
			heard = sent
			stop(errCancelled)
		case ctx.Err() == nil && (isNotFound(err) || time.Since(heard) > info.HeartbeatTimeout):
			stop(errAbandoned)
		}
	}
}

// perform does a job. What this worker lacks for it is no fault of the task, and so halts the run.
func (w *worker) perform(ctx context.Context, s *session, r *request, emit func(scheduler.Event), out *scheduler.Outcome) (used plan.Usage) {
	job := &r.Job
	shared, err := s.open()
	if err == nil && job.Slot > 0 {
		bare := &plan.Task{Secrets: job.Task.Secrets, Params: job.Task.Params, Env: job.Task.Env}
		err = redact.MissingSecrets(shared.Plan, slices.Values([]*plan.Task{bare}), shared.Env, w.Environ).Err()
	}
	var planner *decompose.Planner
	if err == nil && r.Model != nil {
		planner, err = r.planner(w.Environ, &s.masker)
	}
	if err != nil {
		out.Err, out.Halt = fmt.Errorf("on worker %s: %w", w.Name, err), job.Slot > 0
		return used
	}
	fork := shared.Fork(emit, planner)
	defer fork.Fresh.Flush()
	fork.Work(ctx, job, out)
	if planner == nil {
		return used
	}
	if spent, ok := errors.AsType[*llm.BudgetError](out.Err); ok {
		out.Err = r.Model.overBudget(spent.Flag == callsFlag)
	}
	return planner.Client.Usage()
}

// planner returns a model that may spend what is left of the run's budget.
func (r *request) planner(environ []string, masker *secret.Masker) (*decompose.Planner, error) {
	m := r.Model
	calls, tokens := m.MaxCalls-r.Spent.Calls, m.MaxTokens-r.Spent.TotalTokens
	if calls <= 0 || tokens <= 0 {
		return nil, m.overBudget(calls <= 0)
	}
	planner, err := runner.NewPlanner(llm.Config{
		Model: m.Name, Models: m.Names, MaxCalls: calls, MaxTokens: tokens, MaxReplyTokens: m.MaxReply,
		Timeout: time.Duration(m.Timeout), Temperature: m.Temperature, ReasoningEffort: m.Effort, ToolsInPrompt: m.ToolsInPrompt,
	}, environ, masker)
	if err == nil {
		planner.Prompts, planner.MaxSteps = m.Prompts, m.MaxSteps
	}
	return planner, err
}

const callsFlag = "--max-calls"

// overBudget names the run's limit, where the client of one job knows only what was left of it.
func (m *model) overBudget(calls bool) error {
	if calls {
		return &llm.BudgetError{Flag: callsFlag, Limit: m.MaxCalls}
	}
	return &llm.BudgetError{Flag: "--max-tokens", Limit: m.MaxTokens}
}

// protect lets an output that holds a secret leave the worker only if it is needed, and will be encrypted.
func (w *worker) protect(masker *secret.Masker, job *scheduler.Job, out *scheduler.Outcome, emit func(scheduler.Event)) (isSecret bool) {
	if out.Err != nil {
		out.Output = ""
	}
	if out.Output == "" || !job.Task.Secret && !masker.Contains(out.Output) {
		return false
	}
	if job.Keep && w.key != "" {
		return true
	}
	if out.Output, out.Withheld = "", scheduler.WithheldSecret; job.Keep {
		emit(scheduler.Event{Type: scheduler.Notice, Task: job.Task.ID, Text: "its output holds a secret, so no other task can read it; " + setKey})
	}
	return false
}
