package flow_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/dagrun/flow"
	_ "example.com/dagrun/flow/uptodate"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

type none = struct{}

var errBroken = errors.New("broken")

// world is a folder to run in, and a record of the functions that were called.
type world struct {
	*testing.T
	dir string

	mu    sync.Mutex
	calls []string
	// broken holds the names of the calls that fail.
	broken map[string]bool
}

func newWorld(t *testing.T, broken ...string) *world {
	w := &world{T: t, dir: t.TempDir()}
	w.breaks(broken...)
	return w
}

func (w *world) breaks(names ...string) {
	w.broken = map[string]bool{}
	for _, name := range names {
		w.broken[name] = true
	}
}

func (w *world) call(format string, args ...any) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := fmt.Sprintf(format, args...)
	if w.calls = append(w.calls, name); w.broken[name] {
		return errBroken
	}
	return nil
}

// called checks the calls since it was last asked.
func (w *world) called(want ...string) {
	w.Helper()
	if !slices.Equal(w.calls, want) {
		w.Errorf("called %q\nwant   %q", w.calls, want)
	}
	w.calls = nil
}

func (w *world) in(opts flow.Options) flow.Options {
	opts.Dir, opts.Concurrency = w.dir, max(opts.Concurrency, 1)
	return opts
}

func (w *world) run(g *flow.Graph) (*flow.Result, error) {
	return g.Run(w.Context(), w.in(flow.Options{}))
}

func (w *world) fails(g *flow.Graph, parts ...string) *flow.Result {
	w.Helper()
	result, err := w.run(g)
	must.Fail(w.T, err, parts...)
	return result
}

func (w *world) resume(g *flow.Graph, opts flow.Options) (*flow.Result, error) {
	return g.Resume(w.Context(), "", w.in(opts))
}

func (w *world) undo(g *flow.Graph, skip ...string) error {
	_, err := g.Undo(w.Context(), "", w.in(flow.Options{Yes: true, Skip: skip}))
	return err
}

// stored returns all the text in the state folder.
func (w *world) stored() string {
	var all strings.Builder
	must.Pass(w, filepath.WalkDir(w.dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			all.Write(must.Get(os.ReadFile(path)))
		}
		return err
	}))
	return all.String()
}

// gives adds a task that notes its call, and gives value unless it is broken.
func gives[T any](w *world, g *flow.Graph, id string, value T) *flow.Step[T] {
	return flow.Task(g, id, func(context.Context) (zero T, _ error) {
		if err := w.call("%s", id); err != nil {
			return zero, err
		}
		return value, nil
	})
}

// echoes is gives for a task that passes on what it reads.
func echoes[T any](w *world, g *flow.Graph, id string, in flow.Value[T]) *flow.Step[T] {
	return flow.Then(g, id, in, func(_ context.Context, value T) (zero T, _ error) {
		if err := w.call("%s %v", id, value); err != nil {
			return zero, err
		}
		return value, nil
	})
}

func notes[T any](w *world, name string) func(context.Context, T) error {
	return func(_ context.Context, value T) error { return w.call("%s %v", name, value) }
}

func errorOf[T any](_ T, err error) error { return err }

func passesWhole[T any](t *testing.T, want T) {
	t.Helper()
	w, g := newWorld(t, "stop"), flow.New("test")
	same := func(_ context.Context, got T) error {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %.200s, want %.200s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
		}
		return w.call("same")
	}
	first := gives(w, g, "first", want).Check(same).Undo(same)
	second := flow.Then(g, "second", first, func(ctx context.Context, got T) (T, error) { return got, same(ctx, got) })
	second.After(gives(w, g, "stop", none{}).After(first))
	w.fails(g, "broken")
	w.breaks()
	result := must.Get(w.resume(g, flow.Options{}))
	must.Pass(t, same(t.Context(), must.Get(second.Get(result))))
	must.Pass(t, w.undo(g))
	w.called("first", "same", "stop", "stop", "same", "same", "same")
}

func TestValuesSurviveResumeAndUndo(t *testing.T) {
	type record struct {
		Big         uint64
		Nil, Empty  []string `json:",omitempty"`
		When        time.Time
		Took        time.Duration
		Text, Bytes string
	}
	passesWhole(t, record{Big: math.MaxUint64, Empty: []string{}, When: time.Unix(1, 2).UTC(), Took: 3, Text: "${{ tasks.x.output }} ***(A)\r\n", Bytes: "\xff"})
	for _, text := range []string{"", "two lines\n\n", "\xff\x00${{ params.x }}", strings.Repeat("large ", 100_000)} {
		passesWhole(t, text)
	}
	passesWhole(t, []int(nil))
}

func TestSeveralInputsAndScripts(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	stage := "prod"
	word := gives(w, g, "word", `$(false) "x"`)
	script := flow.Shell(g, "script", `printf '%s|%s\n' "$WORD" "$stage"`, map[string]flow.Value[string]{"WORD": word}).Undo(notes[string](w, "undo"))
	all := flow.Then3(g, "all", script, gives(w, g, "n", 2).After(script), flow.Input(g, "stage", &stage),
		func(_ context.Context, a string, b int, c string) (string, error) {
			return fmt.Sprint(a, "|", b, "|", c), nil
		})
	must.Equal(t, must.Get(all.Get(must.Get(w.run(g)))), `$(false) "x"|prod|2|prod`)
	must.Pass(t, w.undo(g))
	w.called("word", "n", `undo $(false) "x"|prod`)
}

func TestMistakesAreFoundBeforeAnythingRuns(t *testing.T) {
	var w *world
	number := func(g *flow.Graph, id string) *flow.Step[int] { return gives(w, g, id, 1) }
	mapped := func(g *flow.Graph, inside func(flow.Value[int])) (step *flow.Step[int]) {
		flow.Map(gives(w, g, "list", []int{1}), func(item flow.Value[int]) *flow.Step[int] {
			inside(item)
			step = echoes(w, g, "each", item)
			return step
		})
		return step
	}
	for want, build := range map[string]func(*flow.Graph){
		"field C: chan int means nothing": func(g *flow.Graph) { gives(w, g, "a", struct{ C chan int }{}) },
		"is an interface": func(g *flow.Graph) {
			flow.Map(gives(w, g, "a", []any{}), func(v flow.Value[any]) *flow.Step[any] { return echoes(w, g, "b", v) })
		},
		"is added twice":          func(g *flow.Graph) { number(g, "fine") },
		"a slash":                 func(g *flow.Graph) { number(g, "a/b") },
		"nil handle":              func(g *flow.Graph) { echoes(w, g, "a", (*flow.Step[int])(nil)) },
		"nil function":            func(g *flow.Graph) { flow.Task[int](g, "a", nil) },
		"another graph":           func(g *flow.Graph) { echoes(w, g, "a", number(flow.New("other"), "fine")) },
		"cycle":                   func(g *flow.Graph) { a := number(g, "a"); a.After(echoes(w, g, "b", a)) },
		"Settings twice":          func(g *flow.Graph) { number(g, "a").With(flow.Settings{Once: true}).With(flow.Settings{}) },
		"a second one":            func(g *flow.Graph) { number(g, "a").Undo(notes[int](w, "1")).Undo(notes[int](w, "2")) },
		"not stored for its Undo": func(g *flow.Graph) { number(g, "a").With(flow.Settings{Secret: true}).Undo(notes[int](w, "1")) },
		"is Optional":             func(g *flow.Graph) { echoes(w, g, "b", number(g, "a").With(flow.Settings{Optional: true})) },
		"no Check":                func(g *flow.Graph) { number(g, "a").With(flow.Settings{CheckEvery: 1}) },
		"may never run":           func(g *flow.Graph) { b := number(g, "b"); number(g, "a").Fallback(b); echoes(w, g, "c", b) },
		"as its fallback":         func(g *flow.Graph) { a := number(g, "a"); a.Fallback(number(g, "b").Fallback(a)) },
		"reads the item of a Map": func(g *flow.Graph) { mapped(g, func(item flow.Value[int]) { echoes(w, g, "a", item) }) },
		"read what Map returned":  func(g *flow.Graph) { echoes(w, g, "a", mapped(g, func(flow.Value[int]) {})) },
		"needs a name":            func(g *flow.Graph) { flow.Input(g, "a-b", new(1)) },
		"not valid UTF-8":         func(g *flow.Graph) { flow.Input(g, "a", new("\xff")) },
		"not valid bash":          func(g *flow.Graph) { flow.Shell(g, "a", "if (", nil) },
	} {
		w = newWorld(t)
		g := flow.New("test")
		number(g, "fine")
		build(g)
		result, err := w.run(g)
		problems, _ := errors.AsType[plan.Diagnostics](err)
		if result != nil || !slices.ContainsFunc(problems, func(d plan.Diagnostic) bool { return strings.Contains(d.Message, want) }) {
			t.Errorf("got %v, want a diagnostic with %q", err, want)
		}
		w.called()
	}
}

func TestMap(t *testing.T) {
	for _, items := range [][]string{nil, {}, {"b", "a", "a", "", "${{ x }}", "1\n", "7", "8", "9", "10", "11"}} {
		w, g := newWorld(t), flow.New("test")
		lengths := flow.Map(flow.Input(g, "items", &items), func(item flow.Value[string]) *flow.Step[*int] {
			return flow.Then(g, "length", item, func(_ context.Context, text string) (*int, error) {
				if text == "" {
					return nil, nil
				}
				return new(len(text)), nil
			})
		})
		texts := flow.Map(lengths, func(length flow.Value[*int]) *flow.Step[string] {
			return flow.Then(g, "text", length, func(_ context.Context, n *int) (string, error) {
				return strings.Repeat("x", *cmp.Or(n, new(0))), nil
			})
		})
		quoted := flow.Map(texts, func(text flow.Value[string]) *flow.Step[string] {
			return flow.Shell(g, "quote", `echo "<$TEXT>"`, map[string]flow.Value[string]{"TEXT": text})
		})
		got := must.Get(quoted.Get(must.Get(g.Run(t.Context(), w.in(flow.Options{Concurrency: 4})))))
		must.Equal(t, len(got), len(items))
		for i := range got {
			must.Equal(t, got[i], "<"+strings.Repeat("x", len(items[i]))+">")
		}
	}
}

func TestMapResumesAndUndoesEachItem(t *testing.T) {
	for rebuilt, c := range map[bool]struct {
		resumed string
		undone  []string
	}{
		false: {"spare 3", []string{"undo 1", "unspare 2", "unspare 3"}}, // a fallback with an undo goes on once it has started
		true:  {"each 3", []string{"undo 1", "undo 3", "unspare 2"}},
	} {
		w, g := newWorld(t, "each 2", "each 3", "spare 3"), flow.New("test")
		all := flow.Map(gives(w, g, "list", []int{1, 2, 3}), func(item flow.Value[int]) *flow.Step[int] {
			return echoes(w, g, "each", item).Undo(notes[int](w, "undo")).Fallback(echoes(w, g, "spare", item).Undo(notes[int](w, "unspare")))
		})
		_, err := g.Run(t.Context(), w.in(flow.Options{OnFailure: scheduler.KeepGoing}))
		must.Fail(t, err, `"spare[3]"`)
		w.calls, w.broken = nil, nil
		if rebuilt {
			flow.Rebuild(t)
		}
		must.Equal(t, fmt.Sprint(must.Get(all.Get(must.Get(w.resume(g, flow.Options{Keep: rebuilt}))))), "[1 2 3]")
		w.called(c.resumed)
		must.Pass(t, w.undo(g))
		slices.Sort(w.calls)
		w.called(c.undone...)
	}
}

func TestWhenSkipsTheTaskAndItsReaders(t *testing.T) {
	for _, on := range [][2]bool{{true, true}, {true, false}, {false, true}} {
		w, g := newWorld(t), flow.New("test")
		a := gives(w, g, "a", []int{1}).When(gives(w, g, "first", on[0]))
		b := gives(w, g, "b", 2).When(flow.Input(g, "second", &on[1]))
		each := flow.Map(a, func(item flow.Value[int]) *flow.Step[int] { return echoes(w, g, "each", item) })
		sum := flow.Then2(g, "sum", each, b, func(_ context.Context, a []int, b int) (int, error) { return a[0] + b, nil })
		last := echoes(w, g, "last", sum)
		gives(w, g, "after", none{}).After(last)
		result := must.Get(w.run(g))
		if got, err := last.Get(result); on[0] && on[1] {
			must.Equal(t, got, 3)
		} else {
			must.Fail(t, err, "its status is skipped")
		}
		must.Equal(t, slices.Contains(w.calls, "each 1"), on[0])
		must.Equal(t, slices.Contains(w.calls, "b"), on[1])
		must.Equal(t, result.Task("after").Status, plan.Completed)
	}
}

func TestRetryPermanentCheckAndFallback(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	polls := 0
	step := flow.Task(g, "flaky", func(ctx context.Context) (int, error) {
		info := flow.Current(ctx)
		fmt.Fprintln(info.Log, "this is attempt", info.Attempt)
		_ = w.call("%s %d", info.Task, info.Attempt)
		if info.Attempt == 1 {
			panic("oops")
		}
		return 0, flow.Permanent(errBroken)
	}).With(flow.Settings{Attempts: 5, CheckEvery: time.Nanosecond}).Fallback(gives(w, g, "spare", 7))
	step.Check(func(_ context.Context, n int) error {
		_ = w.call("check %d", n)
		if polls++; polls < 2 {
			return errBroken
		}
		return nil
	})
	must.Equal(t, must.Get(step.Get(must.Get(w.run(g)))), 7)
	w.called("flaky 1", "flaky 2", "spare", "check 7", "check 7")
	must.Contain(t, w.stored(), "this is attempt 2\n")
}

func TestErrorsKeepTheirCause(t *testing.T) {
	w, g := newWorld(t, "a"), flow.New("test")
	b := echoes(w, g, "b", gives(w, g, "a", 1))
	result, err := w.run(g)
	failure, _ := errors.AsType[*scheduler.TaskError](err)
	must.Equal(t, failure.Task, "a")
	must.Equal(t, errors.Is(err, errBroken), true)
	must.Fail(t, errorOf(b.Get(result)), "its status is blocked")
	must.Fail(t, errorOf(b.Get(nil)), "nothing ran")
}

func TestConfirmOnceAndCleanup(t *testing.T) {
	w, g := newWorld(t, "migrate 1"), flow.New("test")
	lock := gives(w, g, "lock", 1).Cleanup(notes[int](w, "unlock")).With(flow.Settings{Stateless: true})
	echoes(w, g, "migrate", lock).With(flow.Settings{Once: true, Confirm: "Is ${{ this }} fine?"})
	w.fails(g, `"Is ${{ this }} fine?"`, "Options.Yes")
	w.called("lock", "unlock 1")
	must.Fail(t, errorOf(w.resume(g, flow.Options{Yes: true})), "broken")
	w.called("lock", "migrate 1", "unlock 1")
	w.breaks()
	must.Fail(t, errorOf(w.resume(g, flow.Options{Yes: true})), `Options.Rerun ["migrate"]`)
	must.Get(w.resume(g, flow.Options{Yes: true, Rerun: []string{"migrate"}}))
	w.called("lock", "migrate 1", "unlock 1")
}

func TestPoolLimitsTasks(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	flow.Map(gives(w, g, "list", make([]int, 20)), func(item flow.Value[int]) *flow.Step[int] {
		return echoes(w, g, "each", item).With(flow.Settings{Pool: "fleet", PoolSize: 2})
	})
	running, most := 0, 0
	must.Get(g.Run(t.Context(), w.in(flow.Options{Concurrency: 8, OnEvent: func(e scheduler.Event) {
		switch e.Type {
		case scheduler.TaskStarted:
			running++
		case scheduler.TaskCompleted:
			running--
		}
		most = max(most, running)
	}})))
	if most > 2 {
		t.Errorf("%d ran at once", most)
	}
}

func TestSecretValuesAreNeverStored(t *testing.T) {
	type login struct{ Token string }
	w, g := newWorld(t, "use"), flow.New("test")
	tokens, keys := []string{"first-0123456789", "second-0123456789"}, map[string]bool{}
	fetch := flow.Task(g, "login", func(ctx context.Context) (l login, _ error) {
		l.Token, tokens = tokens[0], tokens[1:]
		fmt.Fprintln(flow.Current(ctx).Log, "got", l.Token)
		return l, nil
	}).With(flow.Settings{Secret: true, Stateless: true})
	flow.Then(g, "use", fetch, func(ctx context.Context, l login) (none, error) {
		keys[flow.Current(ctx).Key] = true
		fmt.Fprintln(flow.Current(ctx).Log, "using", l.Token)
		return none{}, w.call("use")
	})
	w.fails(g, "broken")
	w.breaks()
	must.Equal(t, must.Get(fetch.Get(must.Get(w.resume(g, flow.Options{})))).Token, "second-0123456789")
	must.Equal(t, len(keys), 1)
	must.Contain(t, w.stored(), "using ***")
	must.Equal(t, strings.Contains(w.stored(), "-0123456789"), false)
}

func TestSecretBytesAreMasked(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	key := gives(w, g, "key", []byte("key-0123456789")).With(flow.Settings{Secret: true})
	flow.Then(g, "use", key, func(ctx context.Context, key []byte) (none, error) {
		fmt.Fprintf(flow.Current(ctx).Log, "using %s\n", key)
		return none{}, nil
	})
	must.Get(w.run(g))
	must.Contain(t, w.stored(), "using ***")
}

func TestUpToDate(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	source := filepath.Join(w.dir, "source")
	step := gives(w, g, "a", []int{1}).With(flow.Settings{Sources: []string{"source"}})
	run := func(calls ...string) {
		t.Helper()
		must.Equal(t, must.Get(step.Get(must.Get(w.run(g))))[0], 1)
		w.called(calls...)
	}
	must.Pass(t, os.WriteFile(source, []byte("1"), 0o600))
	run("a")
	run()
	must.Pass(t, os.WriteFile(source, []byte("22"), 0o600))
	run("a")
	flow.Rebuild(t)
	run("a")
}

func TestAValueTooLargeFailsItsTask(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	gives(w, g, "a", strings.Repeat("x", plan.MaxOutputBytes+1)).With(flow.Settings{Attempts: 2}).Undo(notes[string](w, "undo"))
	w.fails(g, "its value is lost", "put it in a file")
	must.Fail(t, w.undo(g), "nobody knows what it left")
	w.called("a")
}

func TestRepairByAFunction(t *testing.T) {
	w, g := newWorld(t, "b 1"), flow.New("test")
	b := echoes(w, g, "b", gives(w, g, "a", 1))
	result, err := g.Run(t.Context(), w.in(flow.Options{Repair: func(_ context.Context, incident *scheduler.Incident) (*plan.Patch, error) {
		w.breaks()
		return &plan.Patch{Decision: plan.DecideRetry}, w.call("repair %s: %s", incident.Task.ID, incident.Error)
	}}))
	must.Pass(t, err)
	must.Equal(t, must.Get(b.Get(result)), 1)
	w.called("a", "b 1", "repair b: broken", "b 1")
}

func TestARepairCannotCallTheGraphsFunctions(t *testing.T) {
	w, g := newWorld(t, "a"), flow.New("test")
	gives(w, g, "a", 1)
	result, err := g.Run(t.Context(), w.in(flow.Options{Repair: func(_ context.Context, incident *scheduler.Incident) (*plan.Patch, error) {
		if incident.Rejected != nil {
			return nil, w.call("%s", incident.Rejected[0].Problems[0])
		}
		return &plan.Patch{Decision: plan.DecideFix, Tasks: []plan.Task{{ID: "fix", Tool: incident.Task.Tool, Args: incident.Task.Args}}}, nil
	}}))
	must.Fail(t, err, "broken")
	must.Equal(t, len(result.Repairs), 0)
	w.called("a", `task "fix" calls a function of the program, which only the program's own tasks may do`)
}

func TestDryRunCallsNothing(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	list := gives(w, g, "list", []int{1}).When(gives(w, g, "on", true))
	flow.Map(list, func(item flow.Value[int]) *flow.Step[int] {
		return echoes(w, g, "each", item).Check(notes[int](w, "check"))
	})
	result := must.Get(g.Run(t.Context(), w.in(flow.Options{DryRun: true})))
	must.Equal(t, len(result.Forecast), 3)
	must.Fail(t, errorOf(list.Get(result)), "did not run")
	w.called()
}

func BenchmarkTenThousandTasks(b *testing.B) {
	const count = 10_000
	type item struct{ N int }
	next := func(_ context.Context, in item) (item, error) { return item{in.N + 1}, nil }
	for name, build := range map[string]func(*flow.Graph){
		"chains": func(g *flow.Graph) {
			var last flow.Value[item]
			for i := range count {
				if id := fmt.Sprint("t", i); i%100 == 0 {
					last = flow.Task(g, id, func(context.Context) (item, error) { return item{}, nil })
				} else {
					last = flow.Then(g, id, last, next)
				}
			}
		},
		"map": func(g *flow.Graph) {
			list := flow.Task(g, "list", func(context.Context) ([]item, error) { return make([]item, count), nil })
			flow.Map(list, func(in flow.Value[item]) *flow.Step[item] { return flow.Then(g, "each", in, next) })
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				g := flow.New("bench")
				build(g)
				must.Get(g.Run(b.Context(), flow.Options{Dir: b.TempDir()}))
			}
		})
	}
}
