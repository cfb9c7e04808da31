package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

const defaultPollTime = plan.Duration(time.Minute)

// Tracked reports whether a task can be up to date.
func Tracked(t *plan.Task) bool { return t.HasAction() && len(t.Sources)+len(t.Generates) > 0 }

// Subject is what a job's freshness depends on. tools are the plan's own.
func Subject(job *scheduler.Job, tools map[string]plan.Tool) fresh.Subject {
	subject := fresh.Subject{Task: job.Task, Upstream: job.Upstream, NeedOutput: job.Keep}
	if spec, ok := tools[job.Task.Tool]; ok {
		subject.Tool = new(spec)
	}
	return subject
}

// ForcedReason is why a task runs when "up to date" is ignored.
func ForcedReason() string { return option.Force.String() + " was given" }

func (r *Runner) probe(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	t := job.Task
	if t.When != "" {
		err := r.sideScript(ctx, t, t.When, t.Timeout, out)
		if exit, ok := errors.AsType[*tool.ExitError](err); ok && exit.Code == 1 {
			out.Skip = true
			return
		} else if err != nil {
			out.Err = fmt.Errorf(`"when" broke, and so is neither true nor false: %w`, err)
			return
		}
	}
	if !Tracked(t) {
		return
	}
	if r.Force {
		out.Reason = ForcedReason()
		return
	}
	verdict, err := r.Fresh.Check(Subject(job, r.declared))
	if out.Reason, out.Err = verdict.Reason, err; !verdict.Fresh {
		return
	}
	if t.Check != nil {
		capture := r.capture(t, false)
		ctx, finish := timing.WithTimeout(ctx, cmp.Or(t.Check.Timeout, t.Timeout))
		err := finish(r.check(ctx, t, capture))
		if capture.close(); err != nil {
			out.Reason = "it was up to date, but its check failed"
			return
		}
	}
	if out.Cached, out.Output = true, verdict.Output; !verdict.HasOutput {
		out.Withheld = scheduler.WithheldSize
	}
}

func (r *Runner) cleanup(ctx context.Context, t *plan.Task, out *scheduler.Outcome) {
	out.Err = r.sideScript(ctx, t, t.Cleanup, t.Timeout, out)
}

// sideScript runs a script whose output is shown, but is not the task's.
func (r *Runner) sideScript(ctx context.Context, t *plan.Task, script string, timeout plan.Duration, out *scheduler.Outcome) error {
	capture := r.capture(t, false)
	ctx, finish := timing.WithTimeout(ctx, timeout)
	err := finish(r.script(ctx, t, script, capture))
	out.Tail = capture.close()
	return err
}

func (r *Runner) script(ctx context.Context, t *plan.Task, script string, capture *capture) error {
	r.Fresh.Disturb()
	return r.Processes.Run(ctx, r.command(t, plan.Command{Script: script}, capture))
}

func (r *Runner) attempt(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	t := job.Task
	r.Fresh.Disturb()
	if out.Err = r.admit(t); out.Err != nil {
		return
	}
	unlock, err := r.lock(ctx, t)
	if err != nil {
		out.Err, out.Halt = err, ctx.Err() == nil
		return
	}
	defer unlock()
	if err := r.Ready(t.Once); err != nil {
		out.Err, out.Halt = err, true
		return
	}
	if job.Undo {
		if out.Err = r.Fresh.Forget(t.ID); out.Err != nil {
			return
		}
	}
	var pending *fresh.Pending
	if Tracked(t) {
		if pending, out.Err = r.Fresh.Begin(Subject(job, r.declared)); out.Err != nil {
			return
		}
	}

	began := time.Now()
	capture := r.capture(t, job.Keep)
	bounded, finish := timing.WithTimeout(ctx, t.Timeout)
	if t.HasAction() {
		err = r.act(bounded, job, capture)
		out.Output, out.Withheld = capture.output()
	}
	// A check with a timeout of its own is not cut short by the task's.
	if t.Check != nil && t.Check.Timeout > 0 {
		err = finish(err)
		bounded, finish = timing.WithTimeout(ctx, 0)
	}
	if err == nil && t.Check != nil {
		err = r.check(bounded, t, capture)
	}
	out.Err, out.Took = finish(err), plan.Duration(time.Since(began))
	out.Tail = capture.close()

	_, overBudget := errors.AsType[*llm.BudgetError](out.Err)
	out.Halt = overBudget || errors.Is(out.Err, decompose.ErrStop)
	if out.Err == nil && pending != nil {
		if stored := out.Withheld == "" && !t.Secret && !r.Masker.Contains(out.Output); stored {
			out.Err = pending.Commit(out.Output, true)
		} else {
			out.Err = pending.Commit("", false)
		}
	}
}

// lock keeps other runs in this folder out of a task's pool, and away from a "once" task.
func (r *Runner) lock(ctx context.Context, t *plan.Task) (unlock func(), err error) {
	unlock = func() {}
	take := func(name string, slots int, what string) {
		var release func()
		release, err = r.Store.Lock(ctx, name, slots, func() {
			r.Emit(scheduler.Event{Type: scheduler.Notice, Task: t.ID, Text: "waiting for " + what + ", which another run holds"})
		})
		if earlier := unlock; err == nil {
			unlock = func() { release(); earlier() }
		} else {
			earlier()
		}
	}
	if t.Once {
		take("once "+r.Scope+" "+t.ID, 1, "its turn")
	}
	if t.Pool != "" && err == nil {
		take("pool "+t.Pool, r.Plan.Pools[t.Pool], "the pool "+t.Pool)
	}
	return unlock, err
}

func (r *Runner) act(ctx context.Context, job *scheduler.Job, capture *capture) error {
	t := job.Task
	if t.IsStep() {
		do := r.Do
		if do == nil || t.Prompt != "" && r.Planner != nil {
			do = func(ctx context.Context, _ *plan.Task) (string, error) { return r.step(ctx, job) }
		}
		output, err := do(ctx, t)
		capture.limit = plan.MaxOutputBytes
		if output != "" {
			_, _ = io.WriteString(capture, output+"\n")
		}
		return err
	}
	if call := r.early.take(ctx, t); call != nil {
		return call.replay(capture)
	}
	leave, err := r.occupy(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if t.Tool != "" {
		return r.call(ctx, t, t.Tool, t.Args, capture, &capture.stderr)
	}
	command := r.command(t, t.Run, capture)
	command.Args, command.Stdout = t.From().Args, capture
	if t.Interactive {
		giveBack, err := r.acquireTerminal(ctx, &command)
		if err != nil {
			return err
		}
		defer giveBack()
		capture.withheld = scheduler.WithheldNone
	}
	return r.Processes.Run(ctx, command)
}

// acquireTerminal gives a command the terminal. With none, as in CI, it gets only stdin, and what it prints is masked and logged as usual.
func (r *Runner) acquireTerminal(ctx context.Context, command *proc.Command) (giveBack func(), err error) {
	if command.Terminal = true; term.IsTerminal(int(os.Stdin.Fd())) {
		if command.Stdout, command.Stderr = nil, nil; r.AcquireTerminal != nil {
			return r.AcquireTerminal(ctx)
		}
	}
	r.terminal.Lock()
	return r.terminal.Unlock, nil
}

// call makes one tool call for a task, as a pair of events.
func (r *Runner) call(ctx context.Context, t *plan.Task, name string, args plan.Args, stdout, stderr io.Writer) error {
	r.Emit(scheduler.Event{Type: scheduler.ToolStarted, Task: t.ID, Tool: name, Args: args})
	began := time.Now()
	env := policy.ToolEnv(t, environ.With(r.Environ, t.Env), r.Masker.Contains)
	err := r.Tools.Call(ctx, toolbox.Call{Name: name, Args: args, Dir: r.dirOf(t), Env: env, Stdout: stdout, Stderr: stderr})
	finished := scheduler.Event{Type: scheduler.ToolFinished, Task: t.ID, Tool: name, Duration: plan.Duration(time.Since(began))}
	if err != nil {
		finished.Error = err.Error()
	}
	r.Emit(finished)
	return err
}

// check runs a task's check, again and again if it is polled.
func (r *Runner) check(ctx context.Context, t *plan.Task, capture *capture) error {
	limit := t.Check.Timeout
	if t.Check.Every > 0 && t.Timeout == 0 {
		limit = cmp.Or(limit, defaultPollTime)
	}
	ctx, finish := timing.WithTimeout(ctx, limit)
	err := r.script(ctx, t, t.Check.Run, capture)
	for err != nil && t.Check.Every > 0 && timing.Sleep(ctx, time.Duration(t.Check.Every)) == nil {
		err = r.script(ctx, t, t.Check.Run, capture)
	}
	if err = finish(err); err != nil {
		return fmt.Errorf("its check failed: %w", err)
	}
	return nil
}
