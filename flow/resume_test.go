package flow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/flow"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/scheduler"
)

// chain is a, then b, then c, each of which passes on value.
func chain[T any](w *world, value T, settings flow.Settings) *flow.Graph {
	g := flow.New("test")
	a := gives(w, g, "a", value).With(settings).Undo(notes[T](w, "undo a"))
	echoes(w, g, "c", echoes(w, g, "b", a).With(settings))
	return g
}

// stopped returns a world in which a run of chain has failed at c.
func stopped[T any](t *testing.T, value T, settings flow.Settings) *world {
	w := newWorld(t, fmt.Sprint("c ", value))
	w.fails(chain(w, value, settings), "broken")
	w.calls, w.broken = nil, nil
	return w
}

func TestResumeAfterARebuild(t *testing.T) {
	agree := func(_ context.Context, q scheduler.Question) (bool, error) { return len(q.Stale) == 2, nil }
	for name, c := range map[string]struct {
		then, now flow.Settings
		opts      flow.Options
		calls     []string
		refusal   string
	}{
		"unasked":        {opts: flow.Options{Yes: true}, refusal: "a: the program changed"},
		"keep":           {opts: flow.Options{Keep: true}, calls: []string{"c 1"}},
		"redo":           {opts: flow.Options{Redo: true}, calls: []string{"a", "b 2", "c 2"}},
		"asked":          {opts: flow.Options{Confirm: agree}, calls: []string{"a", "b 2", "c 2"}},
		"keep but one":   {opts: flow.Options{Keep: true, Rerun: []string{"b"}}, calls: []string{"b 1", "c 1"}},
		"same version":   {then: flow.Settings{Version: "1"}, now: flow.Settings{Version: "1"}, calls: []string{"c 1"}},
		"new version":    {then: flow.Settings{Version: "1"}, now: flow.Settings{Version: "2"}, refusal: "a: the version changed"},
		"stateless":      {then: flow.Settings{Stateless: true}, now: flow.Settings{Stateless: true}, calls: []string{"a", "b 2", "c 2"}},
		"once, and redo": {then: flow.Settings{Once: true}, now: flow.Settings{Once: true}, opts: flow.Options{Redo: true}, refusal: "Options.Rerun"},
	} {
		t.Run(name, func(t *testing.T) {
			w := stopped(t, 1, c.then)
			flow.Rebuild(t)
			_, err := w.resume(chain(w, 2, c.now), c.opts)
			if c.refusal != "" {
				must.Fail(t, err, c.refusal)
			} else {
				must.Pass(t, err)
			}
			w.called(c.calls...)
		})
	}
}

func TestARepeatedTaskInvalidatesItsReadersThoughItsValueIsTheSame(t *testing.T) {
	rerun := flow.Options{Rerun: []string{"a"}}
	w := stopped(t, "dist/app", flow.Settings{})
	must.Fail(t, errorOf(w.resume(chain(w, "dist/app", flow.Settings{}), rerun)), "b: a runs")

	w = stopped(t, "digest", flow.Settings{Cutoff: true})
	must.Get(w.resume(chain(w, "digest", flow.Settings{Cutoff: true}), rerun))
	w.called("a", "c digest")
}

func TestResumeTakesTheGraphAsItIsNow(t *testing.T) {
	pinned := flow.Settings{Version: "1"}
	w, g := stopped(t, 1, pinned), flow.New("test")
	a := gives(w, g, "a", 5).With(pinned)
	echoes(w, g, "d", echoes(w, g, "new", a))
	must.Get(w.resume(g, flow.Options{}))
	w.called("new 1", "d 1")
	must.Fail(t, w.undo(g), `no longer has the undo of task "a"`, `Options.Skip ["a"]`)
}

func TestAStoredValueThatNoLongerFits(t *testing.T) {
	type before struct{ Name string }
	type after struct{ Name, Digest string }
	w := stopped(t, before{"x"}, flow.Settings{})
	flow.Rebuild(t)
	g := chain(w, after{"x", "y"}, flow.Settings{})
	must.Fail(t, errorOf(w.resume(g, flow.Options{Keep: true})), `task "a"`, "flow_test.after", `"Digest" was not stored`, `Options.Rerun ["a"]`)
	must.Fail(t, errorOf(w.resume(chain(w, "text", flow.Settings{}), flow.Options{Keep: true})), "does not fit the type string")
	must.Fail(t, w.undo(g), `cannot undo "a"`, `"Digest" was not stored`)
	w.called()
	must.Get(w.resume(g, flow.Options{Redo: true}))
	w.called("a", "b {x y}", "c {x y}")
}

func TestInputsComeBackFromTheRecord(t *testing.T) {
	type config struct{ Replicas int }
	w := newWorld(t, "deploy {3}")
	graph := func(stage string, c config) *flow.Graph {
		g := flow.New("test")
		flow.Input(g, "stage", &stage)
		echoes(w, g, "deploy", flow.Input(g, "config", &c)).Undo(func(context.Context, config) error { return w.call("undo %s", stage) })
		return g
	}
	w.fails(graph("prod", config{3}), "broken")
	w.breaks()
	must.Fail(t, errorOf(w.resume(graph("prod", config{4}), flow.Options{Keep: true})), `{"Replicas":3} as its input "config"`)
	must.Get(w.resume(graph("", config{}), flow.Options{}))
	must.Fail(t, w.undo(graph("staging", config{})), `prod as its input "stage"`)
	must.Pass(t, w.undo(graph("", config{3})))
	w.called("deploy {3}", "deploy {3}", "undo prod")
}

func TestASecretInputMustBeGivenAgain(t *testing.T) {
	w := newWorld(t, "use old-0123456789")
	graph := func(token string) *flow.Graph {
		g := flow.New("test")
		flow.Then(g, "use", flow.Input(g, "API_TOKEN", &token), func(_ context.Context, token string) (none, error) {
			return none{}, w.call("use %s", token)
		})
		return g
	}
	w.fails(graph("old-0123456789"), "broken")
	must.Fail(t, errorOf(w.resume(graph(""), flow.Options{})), `give the input API_TOKEN again`)
	must.Get(w.resume(graph("new-0123456789"), flow.Options{}))
	w.called("use old-0123456789", "use new-0123456789")
	must.Equal(t, strings.Contains(w.stored(), "-0123456789"), false)
}

func TestKeys(t *testing.T) {
	w, g := newWorld(t, "b"), flow.New("test")
	var keys []string
	note := func(ctx context.Context, name string) error {
		key := flow.Current(ctx).Key
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
		return errors.Join(w.call("%s", name), w.call("key %d", slices.Index(keys, key)))
	}
	number := 1
	a := flow.Task(g, "a", func(context.Context) (int, error) { return number, nil })
	flow.Then(g, "b", a, func(ctx context.Context, _ int) (none, error) { return none{}, note(ctx, "b") }).
		With(flow.Settings{Attempts: 2}).Undo(func(ctx context.Context, _ none) error { return note(ctx, "undo") })

	w.fails(g, "broken")
	w.called("b", "key 0", "b", "key 0")
	flow.Rebuild(t)
	must.Fail(t, errorOf(w.resume(g, flow.Options{Redo: true})), "broken")
	w.called("b", "key 0", "b", "key 0")

	w.breaks()
	number = 2
	must.Get(w.resume(g, flow.Options{Rerun: []string{"a"}}))
	w.called("b", "key 1")
	must.Get(w.resume(g, flow.Options{Rerun: []string{"b"}}))
	w.called("b", "key 2")
	must.Pass(t, w.undo(g))
	w.called("undo", "key 3", "undo", "key 4") // once for each input
	must.Get(w.run(g))
	w.called("b", "key 5")
}

func TestUndoOfATaskThatDidNotFinish(t *testing.T) {
	type body = func(ctx context.Context) (string, error)
	hang := func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }
	for name, c := range map[string]struct {
		attempts []body
		undone   []string
		refusal  string
	}{
		"an error": {attempts: []body{func(context.Context) (string, error) { return "", errBroken }}},
		"a value beside the error": {
			attempts: []body{func(context.Context) (string, error) { return "half", errBroken }}, undone: []string{"undo half"},
		},
		"a failed check": {attempts: []body{func(context.Context) (string, error) { return "", nil }}, undone: []string{"undo "}},
		"a timeout":      {attempts: []body{hang}, refusal: "cut short"},
		"a panic":        {attempts: []body{func(context.Context) (string, error) { panic("oops") }}, refusal: "cut short"},
		"a timeout, then an error": {
			attempts: []body{hang, func(context.Context) (string, error) { return "", errBroken }}, refusal: "cut short",
		},
		"checkpoints": {undone: []string{"undo third", "undo second"}, attempts: []body{
			func(ctx context.Context) (string, error) {
				must.Fail(t, flow.Checkpoint(ctx, 1), "is given a int")
				return "", errors.Join(flow.Checkpoint(ctx, "first"), flow.Checkpoint(ctx, "second"), errBroken)
			},
			func(ctx context.Context) (string, error) { panic(flow.Checkpoint(ctx, "third")) },
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w, g := newWorld(t), flow.New("test")
			flow.Task(g, "a", func(ctx context.Context) (string, error) {
				ctx, cancel := context.WithTimeout(ctx, time.Nanosecond)
				defer cancel()
				return c.attempts[flow.Current(ctx).Attempt-1](ctx)
			}).With(flow.Settings{Attempts: len(c.attempts)}).Undo(notes[string](w, "undo")).Check(func(context.Context, string) error { return errBroken })
			w.fails(g, `task "a"`)
			if c.refusal != "" {
				must.Fail(t, w.undo(g), c.refusal, `Options.Skip ["a"]`)
				must.Pass(t, w.undo(g, "a"))
			} else {
				must.Pass(t, w.undo(g))
			}
			w.called(c.undone...)
		})
	}
}

func TestTimeoutStopsAFunction(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	flow.Task(g, "a", func(ctx context.Context) (none, error) { <-ctx.Done(); return none{}, ctx.Err() }).
		With(flow.Settings{Timeout: time.Millisecond}).Undo(notes[none](w, "undo"))
	w.fails(g, "timed out after 1ms")
	must.Pass(t, w.undo(g))
	w.called("undo {}") // there is only one value that it could have given
}

func TestUndoOnFailure(t *testing.T) {
	w, g := newWorld(t, "c 1"), flow.New("test")
	a := gives(w, g, "a", 1).Undo(notes[int](w, "undo a")).Cleanup(notes[int](w, "clean a"))
	echoes(w, g, "c", echoes(w, g, "b", a).Undo(notes[int](w, "undo b"))).Undo(notes[int](w, "undo c"))
	must.Fail(t, errorOf(g.Run(t.Context(), w.in(flow.Options{UndoOnFailure: true}))), "broken")
	w.called("a", "b 1", "c 1", "undo b 1", "undo a 1", "clean a 1")
}

// crashes runs a graph, and returns a copy of its folder as it was when a function called crash: what kill -9 would have left.
func crashes(t *testing.T, build func(w *world, crash func()) *flow.Graph) (*world, *flow.Graph) {
	first, second := newWorld(t), newWorld(t)
	must.Get(first.run(build(first, func() { must.Pass(t, os.CopyFS(second.dir, os.DirFS(first.dir))) })))
	return second, build(second, func() {})
}

func TestAfterACrash(t *testing.T) {
	build := func(checkpoint bool) func(*world, func()) *flow.Graph {
		return func(w *world, crash func()) *flow.Graph {
			g := flow.New("test")
			lock := gives(w, g, "lock", 1).Cleanup(notes[int](w, "unlock")).With(flow.Settings{Stateless: true})
			flow.Task(g, "a", func(ctx context.Context) (_ string, err error) {
				if checkpoint {
					err = errors.Join(flow.Checkpoint(ctx, "early"), flow.Checkpoint(ctx, "late\x1e\n"))
				}
				crash()
				return "whole", err
			}).After(lock).Undo(notes[string](w, "undo"))
			return g
		}
	}
	w, g := crashes(t, build(true))
	must.Pass(t, w.undo(g))
	w.called("undo late\x1e\n", "unlock 1")

	w, g = crashes(t, build(false))
	must.Fail(t, w.undo(g), "cut short")
	must.Get(w.resume(g, flow.Options{}))
	must.Pass(t, w.undo(g))
	w.called("unlock 1", "lock", "unlock 1", "undo whole")
}

func TestUndoRefusesAnotherTarget(t *testing.T) {
	t.Setenv("KUBECONFIG", "staging")
	w := stopped(t, 1, flow.Settings{})
	t.Setenv("KUBECONFIG", "prod")
	must.Fail(t, w.undo(chain(w, 1, flow.Settings{})), "KUBECONFIG is not as it was")
	t.Setenv("KUBECONFIG", "staging")
	must.Pass(t, w.undo(chain(w, 1, flow.Settings{})))
	w.called("undo a 1")
}

func TestRunsBelongToTheirGraph(t *testing.T) {
	w := newWorld(t, "c 1")
	g, other := chain(w, 1, flow.Settings{}), flow.New("other")
	id := w.fails(g, "broken").RunID
	gives(w, other, "a", 1)
	must.Get(w.run(other))
	must.Fail(t, errorOf(other.Resume(t.Context(), id, w.in(flow.Options{}))), "is not a run of other.flow")
	must.Fail(t, errorOf(dagrun.Resume(t.Context(), id, dagrun.Options{Dir: w.dir})), "use that program")
	must.Fail(t, errorOf(dagrun.Undo(t.Context(), id, dagrun.Options{Dir: w.dir, Yes: true})), "use that program")

	w.breaks()
	must.Equal(t, must.Get(w.resume(g, flow.Options{})).RunID, id)
	must.Equal(t, errors.Is(errorOf(w.resume(g, flow.Options{})), flow.ErrNothingToDo), true)
	must.Get(w.run(g))
	must.Fail(t, errorOf(g.Undo(t.Context(), id, w.in(flow.Options{Yes: true}))), "Options.DespiteNewer")
}

func TestATrackedChangeInvalidatesEvenAVersionedTask(t *testing.T) {
	w, pinned := newWorld(t, "c 1"), flow.Settings{Version: "1"}
	setUp := exec.Command("bash", "-ec", "git init -q; echo 1 > app; git add app; git -c user.name=t -c user.email=t@example.com commit -qm 1")
	setUp.Dir = w.dir
	must.Pass(t, setUp.Run())
	w.fails(chain(w, 1, pinned), "broken")
	must.Pass(t, os.WriteFile(filepath.Join(w.dir, "app"), []byte("2"), 0o600))
	must.Fail(t, errorOf(w.resume(chain(w, 1, pinned), flow.Options{})), "a: app has changed")
}

func TestKeepTakesNoItemForAnother(t *testing.T) {
	w := newWorld(t, "last [a b c]")
	graph := func(hosts ...string) *flow.Graph {
		g := flow.New("test")
		list := gives(w, g, "hosts", hosts).With(flow.Settings{Stateless: true})
		echoes(w, g, "last", flow.Map(list, func(host flow.Value[string]) *flow.Step[string] { return echoes(w, g, "deploy", host) }))
		return g
	}
	w.fails(graph("a", "b", "c"), "broken")
	w.calls = nil
	flow.Rebuild(t)
	must.Get(w.resume(graph("new host", "c", "a"), flow.Options{Keep: true}))
	w.called("hosts", "deploy new host", "last [new host c a]")
}
