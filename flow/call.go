package flow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func (n *node) args(hook string) plan.Args {
	args := plan.Args{invocation.TaskArg: n.id}
	if hook != "" {
		args[invocation.HookArg] = hook
	}
	if n.result.form.IsText() {
		args[invocation.TextArg] = true
	}
	return args
}

func (n *node) hookScript(key string) string {
	if n.hooks[key] == nil {
		return ""
	}
	return plan.Call{Tool: invocation.Program, Args: n.args(key), OutputAs: invocation.ValueArg}.Script()
}

// call is the function of that tool.
func (g *Graph) call(ctx context.Context, args plan.Args) (string, error) {
	if all, isCondition := args[invocation.AllArg].([]any); isCondition {
		return strconv.FormatBool(!slices.Contains(all, "false") && !slices.Contains(all, any(string(plan.Skipped)))), nil
	}
	n, err := g.called(args)
	if err != nil {
		return "", Permanent(err)
	}
	hook, _ := args[invocation.HookArg].(string)
	a := &attempt{Invocation: invocation.From(ctx), node: n, hook: hook}
	defer a.end()
	ctx = context.WithValue(ctx, attemptKey{}, a)
	if hook != "" {
		return "", a.callHook(ctx, args)
	}
	inputs, _ := args[invocation.InputsArg].([]any)
	stored, err := a.act(ctx, inputs)
	if err != nil && stored == "" {
		return "", err
	}
	return stored + "\n", err // an output loses its final newline
}

// called returns the task that a call names. The call may have been recorded by another build.
func (g *Graph) called(args plan.Args) (*node, error) {
	id, _ := args[invocation.TaskArg].(string)
	hook, _ := args[invocation.HookArg].(string)
	n := g.byID[id]
	switch {
	case n == nil || hook == "" && n.act == nil:
		return nil, fmt.Errorf("the program no longer has the task %q; put it back", id)
	case hook != "" && n.hooks[hook] == nil:
		return nil, fmt.Errorf("the program no longer has the %s of task %q; put it back", hook, id)
	}
	return n, nil
}

// act calls a task's own function. With an error, it returns what the task's undo is to be given, if anything.
func (a *attempt) act(ctx context.Context, inputs []any) (stored string, err error) {
	n, in := a.node, make(arguments, len(a.node.inputs))
	if len(inputs) != len(in) {
		return "", Permanent(fmt.Errorf("it has %d inputs, and its function takes %d", len(inputs), len(in)))
	}
	for i, from := range n.inputs {
		text, _ := inputs[i].(string)
		if in[i], err = from.decode(text); err != nil {
			return "", Permanent(fmt.Errorf("cannot read %q: %w; if that task is up to date, change its Version", from.ref.Name, err))
		}
	}
	var result reflect.Value
	err = a.guard(func() (err error) {
		result, err = n.act(ctx, in)
		return err
	})
	if err != nil && (n.hooks[undoHook] == nil || !result.IsValid() || result.IsZero()) {
		return a.lastCheckpoint(), err
	}
	stored, lost := a.store(result)
	if lost != nil {
		return a.lastCheckpoint(), errors.Join(err, Permanent(fmt.Errorf("%w: %w", invocation.ErrValueLost, lost)))
	}
	if a.Task.Secret {
		for _, text := range n.result.form.Strings(result) {
			a.Masker.Add("", text)
		}
	}
	return stored, err
}

// guard turns a panic into an error, and logs its stack.
func (a *attempt) guard(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			panicked := &scheduler.PanicError{Value: value, Stack: debug.Stack()}
			_, _ = a.Write(panicked.Stack)
			err = panicked
		}
	}()
	return fn()
}

func (a *attempt) callHook(ctx context.Context, args plan.Args) (err error) {
	text, _ := args[invocation.ValueArg].(string)
	var v reflect.Value
	if a.hook == undoHook {
		v, err = a.node.valueToUndo(a.TakesBack, text, args[invocation.TextArg] == true)
	} else {
		v, err = a.node.result.fits(text, args[invocation.TextArg] == true)
	}
	switch {
	case err != nil:
		return Permanent(err)
	case !v.IsValid():
		_, _ = io.WriteString(a, "it had failed with no value and no checkpoint, so there is nothing to take back\n")
		return nil
	}
	return a.guard(func() error { return a.node.hooks[a.hook](ctx, v) })
}

// valueToUndo returns what a task's undo is given for an execution, or the zero Value if that left nothing to take back.
// It is never a T that the task did not give: an undo that removes a folder must not be called with an empty name.
func (n *node) valueToUndo(e *record.Execution, output string, wasText bool) (reflect.Value, error) {
	switch {
	case n.result.form.IsEmpty():
		return reflect.Zero(n.result.typ), nil
	case !e.Ended && strings.HasPrefix(output, checkpointMark):
		if last := output[strings.LastIndex(output, checkpointMark)+len(checkpointMark):]; last != "" {
			v := reflect.New(n.result.typ).Elem()
			return v, n.result.form.Decode(last, v)
		}
	case e.Worked() || output != "":
		return n.result.fits(output, wasText)
	case e.Ended && e.Ending != record.CutShort:
		return reflect.Value{}, nil
	}
	return reflect.Value{}, errCutShort
}

var errCutShort = errors.New("it was cut short before it gave a value or a checkpoint, so nobody knows what it left; " +
	"if the run is unfinished, resume it with the same inputs")
