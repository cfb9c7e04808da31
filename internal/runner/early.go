package runner

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// early holds the read-only calls that began while the plan was still being written.
type early struct {
	mu      sync.Mutex
	calls   map[string]*earlyCall
	all     []*earlyCall
	running sync.WaitGroup
}

type earlyCall struct {
	definition string
	needs      []*earlyCall
	cancel     context.CancelFunc
	// done is closed once the fields below it are set.
	done   chan struct{}
	result printed
	err    error
}

// definitionOf is a task as its author wrote it.
func definitionOf(t plan.Task) string {
	t.Origin = nil
	text, _ := plan.Marshal(&t, false)
	return string(text)
}

// StartEarly begins a task of a plan that is not yet whole, if it is a plain call of a
// read-only tool and all that it needs has begun in the same way. Otherwise it does nothing.
func (r *Runner) StartEarly(ctx context.Context, t plan.Task) {
	call := &earlyCall{definition: definitionOf(t), done: make(chan struct{})}
	e := &r.early
	e.mu.Lock()
	defer e.mu.Unlock()
	if !policy.MayStartEarly(&t, r.specs[t.Tool]) {
		return
	}
	inputs := map[string]*earlyCall{}
	for _, id := range fields.Needs(&t) {
		if inputs[id] = e.calls[id]; inputs[id] == nil {
			return
		}
		call.needs = append(call.needs, inputs[id])
	}
	if e.calls == nil {
		e.calls = map[string]*earlyCall{}
	}
	ctx, call.cancel = context.WithCancel(ctx)
	e.calls[t.ID], e.all = call, append(e.all, call)
	t.Env, t.Origin = r.Env, &plan.Origin{Model: true}
	e.running.Go(func() {
		defer close(call.done)
		call.err = r.callEarly(ctx, &t, inputs, &call.result)
	})
}

var errNotCalled = errors.New("the early call was not made")

func (r *Runner) callEarly(ctx context.Context, t *plan.Task, inputs map[string]*earlyCall, result *printed) error {
	for _, input := range inputs {
		if <-input.done; input.err != nil {
			return errNotCalled
		}
	}
	args, err := fields.Fill(&plan.Task{Args: t.Args}, func(ref refs.Ref) (string, error) {
		if ref.Root != "tasks" || ref.Path[0] != "output" {
			return "", errNotCalled
		}
		return strings.TrimSuffix(inputs[ref.Name].result.stdout.String(), "\n"), nil
	})
	if t.Args = args.Args; err != nil || r.admit(t) != nil {
		return errNotCalled
	}
	return r.callAside(ctx, t, t.Tool, t.Args, result)
}

// KeepEarly takes the tasks of the validated plan, and stops every early call that it does not hold unchanged.
func (r *Runner) KeepEarly(tasks []plan.Task) {
	e := &r.early
	e.mu.Lock()
	defer e.mu.Unlock()
	valid := map[*earlyCall]string{}
	for _, t := range tasks {
		if call := e.calls[t.ID]; call != nil && call.definition == definitionOf(t) {
			valid[call] = t.ID
		}
	}
	clear(e.calls)
	for _, call := range e.all { // each comes after those that it needs
		if slices.ContainsFunc(call.needs, func(need *earlyCall) bool { return valid[need] == "" }) {
			delete(valid, call)
		}
		if id := valid[call]; id != "" {
			e.calls[id] = call
		} else {
			call.cancel()
		}
	}
}

// forget leaves every early call unused, because a patch may change what comes before it.
func (e *early) forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.calls)
}

// take returns the early call that stands for a task's first attempt, or nil.
func (e *early) take(ctx context.Context, t *plan.Task) *earlyCall {
	if t.Tool == "" {
		return nil
	}
	e.mu.Lock()
	call := e.calls[t.ID]
	delete(e.calls, t.ID)
	e.mu.Unlock()
	if call == nil {
		return nil
	}
	defer context.AfterFunc(ctx, call.cancel)()
	if <-call.done; errors.Is(call.err, errNotCalled) {
		return nil
	}
	return call
}

func (call *earlyCall) replay(capture *capture) error {
	_, _ = io.WriteString(capture, call.result.stdout.String())
	_, _ = io.WriteString(&capture.stderr, call.result.stderr.String())
	return call.err
}

// EndEarly stops the early calls that no task has used, and waits for them.
func (r *Runner) EndEarly() {
	e := &r.early
	e.mu.Lock()
	for _, call := range e.all {
		call.cancel()
	}
	e.mu.Unlock()
	e.running.Wait()
}
