package flow

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"

	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Info is what a function is told of the call that it is in.
type Info struct {
	// Run is the id of the run, and Task that of the task, such as "deploy[web1]".
	Run, Task string
	// Attempt counts from 1, and starts again in a resume.
	Attempt int
	// Key is an idempotency key. It stays the same over retries and resumes, and is new for other work: in another run, with
	// other inputs, or when a task that had succeeded is done again. A check, a cleanup and an undo each have their own.
	Key string
	// Log is the task's log, which is masked, shown and kept. It is safe for concurrent use, and discards once the function has returned.
	Log io.Writer
}

// Current returns the Info of the call that ctx belongs to. Outside a run, as in a unit test, it has only a Log that discards.
func Current(ctx context.Context) Info {
	a, running := ctx.Value(attemptKey{}).(*attempt)
	if !running {
		return Info{Log: io.Discard}
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d %d", a.RunID, a.Task.ID, a.hook, uint64(a.Request.Inputs), a.Request.Repeat))
	return Info{Run: a.RunID, Task: a.Task.ID, Attempt: max(a.Attempt, 1), Key: hex.EncodeToString(key[:16]), Log: a}
}

// Permanent marks an error that another attempt would only repeat. The task is not retried, nor its check polled; its fallback still runs.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

type permanent struct{ error }

func (p permanent) Unwrap() []error { return []error{p.error, scheduler.ErrPermanent} }

// Checkpoint records the value that the task's Undo gets if its function does not return one: because it fails, is stopped, or
// dies with the process. Call it before the effect, with a value of the task's result type. The last call counts.
//
// Without one, an undo passes over a function that returned an error and a zero value, and refuses one that was cut short.
// Outside a run it does nothing.
func Checkpoint(ctx context.Context, value any) error {
	a, running := ctx.Value(attemptKey{}).(*attempt)
	switch {
	case !running:
		return nil
	case a.hook != "":
		return Permanent(fmt.Errorf("flow.Checkpoint is for a task's own function, not its %s", a.hook))
	case reflect.TypeOf(value) != a.node.result.typ:
		return Permanent(fmt.Errorf("flow.Checkpoint is given a %T, and the task's value is a %s", value, a.node.result.typ))
	}
	_, err := a.store(reflect.ValueOf(value))
	return Permanent(err)
}

type attemptKey struct{}

// attempt is one call of one of a task's functions.
type attempt struct {
	*invocation.Invocation
	node *node
	hook string

	mu         sync.Mutex
	ended      bool
	checkpoint string
}

func (a *attempt) Write(text []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return len(text), nil
	}
	return a.Log.Write(text)
}

func (a *attempt) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended = true
}

// checkpointMark comes before each value that is saved for the case of a crash, as in a JSON text sequence.
const checkpointMark = "\x1e"

// store returns the stored form of the task's value. If the task has an undo, that value is saved at once.
func (a *attempt) store(v reflect.Value) (string, error) {
	result := a.node.result
	stored, err := result.encode(v)
	if err == nil && len(stored) > plan.MaxOutputBytes {
		err = fmt.Errorf("it takes %d bytes, and the limit is %d MiB; put it in a file, and return the path",
			len(stored), plan.MaxOutputBytes>>20)
	}
	if err != nil || a.node.hooks[undoHook] == nil {
		return stored, err
	}
	saved := stored
	if a.Masker.Contains(stored) {
		saved = "" // an earlier checkpoint must not pass for this one
	} else if result.form.IsText() {
		saved, _ = result.form.Encode(v) // any string can be
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return "", errors.New("the task's function has returned")
	}
	a.checkpoint = stored
	a.Save(checkpointMark + saved + "\n")
	return stored, nil
}

func (a *attempt) lastCheckpoint() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.checkpoint
}
