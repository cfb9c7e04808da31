package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"example.com/dagrun/internal/argschema"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// A hook is a call of a tool in the place of the script of a "when", "check", "undo" or "cleanup".

// invoke calls a tool for a job, and writes its result to stdout.
func (r *Runner) invoke(ctx context.Context, t *plan.Task, name string, args plan.Args, stdout io.Writer, capture *capture) error {
	if name != invocation.Program {
		return r.call(ctx, t, name, args, stdout, &capture.stderr)
	}
	job := cmp.Or(capture.job, &scheduler.Job{})
	in := &invocation.Invocation{
		Task: t, RunID: r.RunID, Attempt: job.Attempt, Request: job.Request, TakesBack: job.TakesBack, Log: &capture.stderr, Masker: r.Masker,
		Save: func(text string) { r.Store.AddOutput(r.RunID, job.Execution, []byte(text)) },
	}
	if job.TakesBack != nil {
		in.Request = job.TakesBack.Request
	}
	return r.Tools.Call(invocation.With(ctx, in), toolbox.Call{Name: name, Args: args, Stdout: stdout, Stderr: in.Log})
}

// hook makes the call of a check. output is the task's own, or nil.
func (r *Runner) hook(ctx context.Context, t *plan.Task, call *plan.Call, output *string, capture *capture) error {
	args := call.Args
	if call.OutputAs != "" {
		if output == nil {
			return fmt.Errorf("%s needs the task's output, which was secret or too large to keep, or there was none", call.Tool)
		}
		args = maputil.Overlay(args, plan.Args{call.OutputAs: *output})
	}
	return r.invoke(ctx, t, call.Tool, args, &capture.stdout, capture)
}

// errFalse is the answer of a "when" that calls a tool, where a script would exit 1.
var errFalse = errors.New(`its "when" is false`)

// condition runs a task's "when".
func (r *Runner) condition(ctx context.Context, t *plan.Task, capture *capture) error {
	call := plan.CallIn(t.When)
	if call == nil {
		return r.script(ctx, t, t.When, nil, capture)
	}
	r.Fresh.Disturb()
	var result strings.Builder
	if err := r.invoke(ctx, t, call.Tool, call.Args, &result, capture); err != nil {
		return brokenCall{err}
	}
	switch answer := strings.TrimSpace(result.String()); answer {
	case "true":
		return nil
	case "false":
		return errFalse
	default:
		return fmt.Errorf("%s gave %.80q", call.Tool, answer)
	}
}

// brokenCall hides what a tool's error wraps, so that the exit status 1 of a command which it ran is not taken for its answer.
type brokenCall struct{ error }

// addCall makes the arguments of a hook, and the values that its task read, part of what it acts on.
func addCall(target *record.Target, script string, e *record.Execution) {
	if call := plan.CallIn(script); call != nil {
		target.Values = target.Values.And(record.Of(call.Args.String()), e.Request.Inputs)
	}
}

// takeBackByCall is takeBack for a script that stands for a call.
func (r *Runner) takeBackByCall(ctx context.Context, job *scheduler.Job, step journal.Step, script string, out *scheduler.Outcome) {
	// A secret that only the other script reads is not needed.
	e, alone := *job.TakesBack, *job.TakesBack.Task
	alone.Undo, alone.Cleanup, e.Task = script, "", &alone
	then, t, err := r.asItWas(ctx, &e, nil, job.Task.ID)
	var call *plan.Call
	if err == nil {
		call = plan.CallIn(t.Undo)
		err = cmp.Or(r.canCall(call.Tool, &e, then.Environ), r.passOutput(call, &e))
	}
	if err != nil {
		out.Err, out.NotRun = err, true
		return
	}
	r.Fresh.Disturb()
	capture := r.capture(job.Task, false)
	capture.job = job
	ctx, finish := timing.WithTimeout(ctx, policy.TimeLimit(t))
	out.Err = finish(then.invoke(ctx, t, call.Tool, call.Args, &capture.stdout, capture))
	if out.Tail = capture.close(); out.Err == nil {
		r.Store.MarkDone(r.RunID, e.ID, step)
	}
}

// canCall says why a tool cannot take back an execution, whose variables were as in then.
func (r *Runner) canCall(name string, e *record.Execution, then []string) error {
	kind := r.Tools.Kind(name)
	if kind == "" {
		return fmt.Errorf("it calls the Go tool %s, which this program lacks; use the program that started the run", name)
	}
	// A function shares the environment of this process, so it cannot be given the one that the task had.
	own, _ := r.Dotenv.Of(e.Task)
	now, _ := r.inheriting(e.Task, own)
	for _, variable := range maputil.SortedKeys(r.Store.ReadValues(r.RunID, e.ID).Variables) {
		if kind == "go" && environ.Get(now.Environ, variable) != environ.Get(then, variable) {
			return fmt.Errorf("the variable %s is not as it was when the task ran, and Go code may act on it; put it back, and try again", variable)
		}
	}
	return nil
}

// passOutput adds the output of an execution to a call that asks for it. One that failed and gave none leaves out an optional argument.
func (r *Runner) passOutput(call *plan.Call, e *record.Execution) error {
	output := environ.Get(r.Environ, record.OutputVariable)
	switch {
	case call.OutputAs == "":
		return nil
	case e.Output != nil:
		output = string(*e.Output)
	case output != "": // it may have been left out as a secret
		r.Masker.Add("", output)
	case e.Ended:
		return fmt.Errorf("it needs the task's output, which was secret or too large to keep; set %s to it, or pass over it with %s",
			record.OutputVariable, option.Skip)
	}
	if output != "" || e.Worked() || slices.Contains(argschema.Compile(r.specs[call.Tool].Parameters).Root.Required, call.OutputAs) {
		call.Args = maputil.Overlay(call.Args, plan.Args{call.OutputAs: output})
	}
	return nil
}

// endingOf says how far an action got that ended with err.
func endingOf(ctx context.Context, err error) record.Ending {
	_, panicked := errors.AsType[*scheduler.PanicError](err)
	switch {
	case err == nil:
		return record.Worked
	case panicked, !outcomeKnown(ctx, err), errors.Is(err, context.DeadlineExceeded), errors.Is(err, invocation.ErrValueLost):
		return record.CutShort
	}
	return ""
}
