package flow_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/dagrun/flow"
	"example.com/dagrun/internal/must"
)

// printed returns what fn writes to stdout and stderr.
func printed(t *testing.T, fn func()) string {
	file := must.Get(os.Create(filepath.Join(t.TempDir(), "printed")))
	defer file.Close()
	stdout, stderr := os.Stdout, os.Stderr
	defer func() { os.Stdout, os.Stderr = stdout, stderr }()
	os.Stdout, os.Stderr = file, file
	fn()
	return string(must.Get(os.ReadFile(file.Name())))
}

func TestTheLiveViewAndTheErrorTellAFailureOnce(t *testing.T) {
	t.Setenv("GITHUB_ACTIONS", "") // its annotations repeat a failure
	for _, undoes := range []bool{false, true} {
		w := newWorld(t, "c 1")
		var err error
		view := printed(t, func() {
			_, err = chain(w, 1, flow.Settings{}).Run(t.Context(), w.in(flow.Options{Live: true, UndoOnFailure: undoes}))
		})
		must.Equal(t, errors.Is(err, errBroken), true)
		must.Equal(t, strings.Count(view+err.Error(), "broken"), 1)
	}
}

func TestARefusalKeepsItsTextUnderTheLiveView(t *testing.T) {
	w := stopped(t, 1, flow.Settings{})
	flow.Rebuild(t)
	printed(t, func() {
		must.Fail(t, errorOf(w.resume(chain(w, 1, flow.Settings{}), flow.Options{Live: true, Rerun: []string{"z"}})), `no task "z"`)
	})
}

func TestTheLiveViewPrintsADryRun(t *testing.T) {
	w, g := newWorld(t), flow.New("test")
	echoes(w, g, "a", flow.Input(g, "n", new(7))).When(gives(w, g, "on", true)).Check(notes[int](w, "check")).Undo(notes[int](w, "undo"))
	opts := w.in(flow.Options{Live: true, DryRun: true})
	view := printed(t, func() { must.Get(g.Run(t.Context(), opts)) })
	for _, want := range []string{"Go: a(7)", "only when: ${{ tasks.on.output }}", "check: Go: the check of a", "2 of 2 tasks would run"} {
		must.Contain(t, view, want)
	}
	must.Get(w.run(g))
	must.Contain(t, printed(t, func() { must.Get(g.Undo(t.Context(), "", opts)) }), "Go: the undo of a")
	w.called("on", "a 7", "check 7")
}
