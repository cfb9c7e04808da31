package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/term"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const defaultPollTime = plan.Duration(time.Minute)

func (r *Runner) attempt(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	t := job.Task
	r.Fresh.Disturb()
	if out.Err = r.admit(t); out.Err != nil {
		return
	}
	saved, _, err := r.executions.lookUp(job.Execution)
	if out.Err = cmp.Or(err, r.Ready(t.Once)); out.Err != nil {
		out.Halt = true
		return
	}
	if job.TakesBack != nil {
		r.takeBack(ctx, job, journal.Undo, out)
		return
	}
	if t.Service && t.HasAction() {
		r.serve(ctx, job, out)
		return
	}
	pending, err := r.Fresh.Begin(job)
	if out.Err = err; err != nil {
		return
	}
	capture := r.capture(t, job.Keep || r.readsOwnOutput(t))
	capture.job = job
	if saved.readsOutput {
		capture.saveFor(job.Execution)
	}
	began := time.Now()
	endWatch := r.watch(t)
	defer pending.Release()
	if pending.Clear() {
		capture.log = &actionLog{began: time.Now()}
	}
	r.actAndCheck(ctx, job, capture, out)
	endWatch(out)
	out.Took, out.Tail = plan.Duration(time.Since(began)), capture.close()

	out.Halt = out.Halt || errors.Is(out.Err, workshop.ErrStop)
	switch {
	case out.Err != nil:
		out.Record = pending.Failed()
	case out.Withheld != "" || t.Secret:
		out.Record = pending.Commit(nil, capture.hash())
	default:
		out.Record = pending.Commit(&out.Output, capture.hash())
	}
	r.store(ctx, job, pending, capture.log, out)
	r.tell(t, pending.Notices)
}

func (r *Runner) tell(t *plan.Task, notices []string) {
	for _, text := range notices {
		r.Emit(scheduler.Event{Type: scheduler.Notice, Task: t.ID, Text: text})
	}
}

func (r *Runner) actAndCheck(ctx context.Context, job *scheduler.Job, capture *capture, out *scheduler.Outcome) {
	t, output := job.Task, job.Output
	marked := t.Once && t.HasAction() && job.Locked
	if marked {
		if out.Err = r.Store.MarkUnknown(r.Scope, t.ID, r.RunID); out.Err != nil {
			out.Halt = true
			return
		}
	}
	var err error
	bounded, finish := timing.WithTimeout(ctx, policy.TimeLimit(t))
	if t.HasAction() {
		err = r.act(bounded, job, capture)
		out.Ending = endingOf(bounded, err)
		if marked && outcomeKnown(bounded, err) {
			defer r.Store.ClearUnknown(r.Scope, t.ID)
		}
		if out.Output, out.Withheld = capture.output(err); out.Withheld == "" {
			output = &out.Output
		}
	}
	// A check with a timeout of its own is not cut short by the task's.
	if t.Check != nil && t.Check.Timeout > 0 {
		err = finish(err)
		bounded, finish = timing.WithTimeout(ctx, 0)
	}
	if err == nil && t.Check != nil {
		err = r.check(bounded, t, output, capture)
	}
	out.Err = finish(err)
}

// readsOwnOutput reports whether a task's check, undo or cleanup needs all of its output.
func (r *Runner) readsOwnOutput(t *plan.Task) bool {
	return slices.ContainsFunc([]string{cmp.Or(t.Check, &plan.Check{}).Run, t.Undo, t.Cleanup}, func(script string) bool {
		return slices.Contains(r.uses(t, script).Variables, record.OutputVariable)
	})
}

// check runs a task's check, again and again if it is polled.
func (r *Runner) check(ctx context.Context, t *plan.Task, output *string, capture *capture) error {
	limit, every := t.Check.Timeout, pollInterval(t)
	if every > 0 && t.Timeout == 0 {
		limit = cmp.Or(limit, defaultPollTime)
	}
	ctx, finish := timing.WithTimeout(ctx, limit)
	err := r.script(ctx, t, t.Check.Run, output, capture)
	for err != nil && every > 0 && !errors.Is(err, scheduler.ErrPermanent) && timing.Sleep(ctx, every) == nil {
		err = r.script(ctx, t, t.Check.Run, output, capture)
	}
	if err = finish(err); err != nil {
		return fmt.Errorf("its check failed: %w", err)
	}
	return nil
}

func (r *Runner) act(ctx context.Context, job *scheduler.Job, capture *capture) error {
	t := job.Task
	if t.IsStep() {
		do := r.Do
		if do == nil || t.Prompt != "" && r.Model != nil {
			do = func(ctx context.Context, _ *plan.Task) (string, error) { return r.askModel(ctx, job) }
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
		return r.invoke(ctx, t, t.Tool, t.Args, capture, capture)
	}
	command := r.command(t, t.Run, capture)
	command.Args, command.Stdout = t.From().Args, capture
	command.Env = append(command.Env, nested.SecretsIn(t.Run.Argv, job.Secrets)...)
	if t.Interactive {
		giveBack, err := r.acquireTerminal(ctx, &command)
		if err != nil {
			return err
		}
		defer giveBack()
		capture.withheld = scheduler.WithheldNone
	}
	return r.start(ctx, command)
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

// call makes one tool call for a task.
func (r *Runner) call(ctx context.Context, t *plan.Task, name string, args plan.Args, stdout, stderr io.Writer) error {
	return workshop.Announce(r.Emit, t.ID, name, args, func() error {
		env := policy.ToolEnv(t, r.environ(t), r.Masker.Contains)
		return r.Tools.Call(ctx, toolbox.Call{Name: name, Args: args, Dir: r.dirOf(t), Env: env, Stdout: stdout, Stderr: stderr})
	})
}
