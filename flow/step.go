package flow

import (
	"context"
	"reflect"
	"time"
)

// Step is a task whose result is a T, and the [Value] of that result. Its methods return it, so that they can be chained.
type Step[T any] struct{ node *node }

// Settings are what a task has beside its functions. Those with no comment of their own mean what the plan's field of that name does.
type Settings struct {
	Description string
	// Attempts counts the first too. Delay is the wait before the second, and doubles each time.
	Attempts int
	Delay    time.Duration
	// Timeout limits each attempt. The function must return when its context ends.
	Timeout time.Duration
	// CheckEvery polls the check until it passes, for CheckTimeout: by default Timeout, or else a minute.
	CheckEvery, CheckTimeout time.Duration
	// At most PoolSize tasks of one Pool run at once, in all the runs that share a state folder. The default size is 1.
	Pool     string
	PoolSize int
	// Confirm is a question that needs a yes before the task starts.
	Confirm string
	// Once says that it must not happen twice: it is never retried, and a resume starts it again only if Options.Rerun names it.
	Once bool
	// Version stands for the task's code, so that a resume by a rebuilt program keeps its result for as long as this stays the same.
	// Change it when you change what the task does.
	Version string
	// Stateless says that it leaves nothing behind, so a resume may repeat it unasked. Cutoff says that its value is all that its
	// dependents rest on, so they stay valid if it is repeated and gives the same.
	Stateless, Cutoff bool
	// Secret says that its value is never stored, and that each string in it is masked.
	Secret bool
	// Optional says that its failure neither fails the run nor holds back the tasks that come After it. None may read its value.
	Optional bool
	// Sources and Generates are globs of the files that it reads and writes. With Sources, a later run skips it while it is up to date;
	// the program must import package flow/uptodate.
	Sources, Generates []string
}

func (s *Step[T]) source() *source {
	if s == nil || s.node == nil {
		return nil
	}
	return s.node.result
}

func (s *Step[T]) graph() *Graph { return s.node.result.graph }

// Get returns the task's value from the result of a Run or a Resume, or says why it has none.
func (s *Step[T]) Get(result *Result) (T, error) { return handle[T]{s.source()}.Get(result) }

// With gives the task its settings.
func (s *Step[T]) With(settings Settings) *Step[T] {
	if s.node.settings != nil {
		s.graph().fail(s.node.id, "is given Settings twice; put them in one")
	}
	s.node.settings = &settings
	return s
}

// After makes the task wait for others, without reading their values.
func (s *Step[T]) After(others ...Handle) *Step[T] {
	s.node.after = append(s.node.after, s.graph().sourcesOf(s.node.id, others...)...)
	return s
}

// When skips the task unless condition is true. The tasks that read its value are skipped with it; those that only come After it run.
func (s *Step[T]) When(condition Value[bool]) *Step[T] {
	s.node.conditions = append(s.node.conditions, s.graph().sourcesOf(s.node.id, condition)...)
	return s
}

// Check fails the attempt unless fn accepts its value. Settings.CheckEvery polls it, without repeating the task.
func (s *Step[T]) Check(fn func(context.Context, T) error) *Step[T] { return s.hook(checkHook, fn) }

// Cleanup has fn called as the run ends, however it ends, if the task has succeeded. After a crash, Resume or Undo calls it.
func (s *Step[T]) Cleanup(fn func(context.Context, T) error) *Step[T] { return s.hook(cleanupHook, fn) }

// Undo has fn take the task back, given its recorded value. For a task that did not finish, see [Checkpoint].
func (s *Step[T]) Undo(fn func(context.Context, T) error) *Step[T] { return s.hook(undoHook, fn) }

func (s *Step[T]) hook(key string, fn func(context.Context, T) error) *Step[T] {
	n := s.node
	if fn == nil || n.hooks[key] != nil {
		s.graph().fail(n.id, "is given a nil %s, or a second one", key)
	}
	if n.hooks == nil {
		n.hooks = map[string]hook{}
	}
	n.hooks[key] = func(ctx context.Context, v reflect.Value) error { return fn(ctx, v.Interface().(T)) }
	return s
}

// Fallback has another task run only if this one fails, and give the value in its place. This task's Check applies to that too.
func (s *Step[T]) Fallback(other *Step[T]) *Step[T] {
	n := s.node
	for _, from := range s.graph().sourcesOf(n.id, other) {
		standIn := from.node
		if n.fallback != nil || standIn.replaces != nil || n.top() == standIn {
			s.graph().fail(n.id, "cannot have %q as its fallback: a task has one fallback, and is the fallback of one other", standIn.id)
			break
		}
		n.fallback, standIn.replaces = standIn, n
	}
	return s
}

// top returns the task whose place a fallback takes in the end, or else n.
func (n *node) top() *node {
	for n.replaces != nil {
		n = n.replaces
	}
	return n
}
