package flow_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/flow"
	"example.com/dagrun/internal/must"
)

// fanOut is a task for each item, and then one that reads them all.
func fanOut[T any](w *world, items ...T) *flow.Graph {
	g := flow.New("test")
	echoes(w, g, "last", flow.Map(gives(w, g, "list", items), func(item flow.Value[T]) *flow.Step[T] { return echoes(w, g, "each", item) }))
	return g
}

func isNamed[T any](t *testing.T, item T, hint string) {
	t.Helper()
	w := newWorld(t, fmt.Sprint("each ", item))
	id := w.fails(fanOut(w, item), "broken").Failures[0].Task
	if !regexp.MustCompile(`^each\[` + hint + `[0-9a-f]{12}\]$`).MatchString(id) {
		t.Errorf("the task for %v is %s, want a hash after %q", item, id, hint)
	}
}

func TestItemsAreNamedByTheirFirstString(t *testing.T) {
	type photo struct {
		Size           int
		APIToken, Name string
	}
	isNamed(t, photo{1, "hunter2", "my cat.jpg"}, "my_cat.jpg-")
	isNamed(t, "/home/someone/pictures/2026/holiday/cat.jpg", "ctures_2026_holiday_cat.jpg-")
	isNamed(t, "pg://me:hunter2@db", `pg_me_?@db-`)
	isNamed(t, []int{1, 2}, "")
}

func TestNoPartOfASecretNamesAnItem(t *testing.T) {
	const secret = "a long secret/with a tail that would make a hint"
	w, g := newWorld(t), flow.New("test")
	login := gives(w, g, "login", secret).With(flow.Settings{Secret: true})
	list := flow.Then(g, "list", login, func(_ context.Context, s string) ([]string, error) { return []string{s}, nil })
	flow.Map(list, func(item flow.Value[string]) *flow.Step[string] { return echoes(w, g, "each", item) })
	w.fails(g, "secret")
	must.Equal(t, strings.Contains(w.stored(), "hint"), false)
}

func TestRerunOfAMapRepeatsItsCompletedItems(t *testing.T) {
	for _, broken := range []string{"each b", "last [a b]"} {
		for _, rebuilt := range []bool{false, true} {
			t.Run(fmt.Sprint(broken, rebuilt), func(t *testing.T) {
				w := newWorld(t, broken)
				w.fails(fanOut(w, "a", "b"), "broken")
				w.calls, w.broken = nil, nil
				if rebuilt {
					flow.Rebuild(t)
				}
				must.Get(w.resume(fanOut(w, "a", "b"), flow.Options{Keep: true, Rerun: []string{"each"}}))
				slices.Sort(w.calls) // items start in any order
				w.called("each a", "each b", "last [a b]")
			})
		}
	}
}

func TestAChangedTypeOfAMapNamesTheWholeMap(t *testing.T) {
	w := newWorld(t, "each 2")
	w.fails(fanOut(w, 1, 2), "broken")
	g := flow.New("test")
	flow.Map(gives(w, g, "list", []int{1, 2}), func(flow.Value[int]) *flow.Step[bool] { return gives(w, g, "each", true) })
	flow.Rebuild(t)
	must.Fail(t, errorOf(w.resume(g, flow.Options{Keep: true})), `task "each[1]"`, `Options.Rerun ["each"]`)
	must.Get(w.resume(g, flow.Options{Keep: true, Rerun: []string{"each"}}))
}

func TestAGatherWithASkippedItemFails(t *testing.T) {
	w := newWorld(t, "each b")
	g := fanOut(w, "a", "b")
	w.fails(g, "broken")
	w.calls, w.broken = nil, nil
	must.Fail(t, errorOf(w.resume(g, flow.Options{Skip: []string{"each[b]"}})), "one of its items was skipped")
	must.Get(w.resume(g, flow.Options{Rerun: []string{"each[b]"}}))
	w.called("each b", "last [a b]")
}
