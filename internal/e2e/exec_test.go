//go:build unix

package e2e

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// project is a folder with a plan.yaml, and the events and result of the latest thing done in it.
type project struct {
	t      *testing.T
	dir    string
	events []scheduler.Event
	result *dagrun.Result
}

func newProject(t *testing.T, planFile string) *project {
	p := &project{t: t, dir: t.TempDir()}
	p.write("plan.yaml", planFile)
	return p
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, text string) {
	p.t.Helper()
	must.Pass(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o700))
	must.Pass(p.t, os.WriteFile(p.path(name), []byte(text), 0o600))
}

func (p *project) read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(p.path(name))
	must.Pass(p.t, err)
	return string(data)
}

// edit replaces text in the plan file.
func (p *project) edit(old, with string) {
	p.t.Helper()
	text := p.read("plan.yaml")
	if !strings.Contains(text, old) {
		p.t.Fatalf("the plan holds no %q", old)
	}
	p.write("plan.yaml", strings.ReplaceAll(text, old, with))
}

func (p *project) watched(opts dagrun.Options) dagrun.Options {
	p.events = nil
	opts.Dir, opts.Environ = p.dir, slices.Concat(os.Environ(), []string{"DAGRUN_STATE_DIR=", "DAGRUN_CACHE_URL=", "DAGRUN_CACHE_DIR=" + p.t.TempDir()}, opts.Environ)
	also := opts.OnEvent
	opts.OnEvent = func(e scheduler.Event) {
		if p.events = append(p.events, e); also != nil {
			also(e)
		}
	}
	return opts
}

func (p *project) exec(opts dagrun.Options) error { return p.execUntil(p.t.Context(), opts) }

func (p *project) execUntil(ctx context.Context, opts dagrun.Options) error {
	loaded, err := plan.Load(p.path("plan.yaml"))
	if err == nil {
		p.result, err = dagrun.Exec(ctx, loaded, p.watched(opts))
	}
	return err
}

func (p *project) resume(opts dagrun.Options) (err error) {
	p.result, err = dagrun.Resume(p.t.Context(), "", p.watched(opts))
	return err
}

func (p *project) undo(opts dagrun.Options) (err error) {
	p.result, err = dagrun.Undo(p.t.Context(), "", p.watched(opts))
	return err
}

func (p *project) succeeds(err error) {
	p.t.Helper()
	must.Pass(p.t, err)
}

func (p *project) fails(err error, part string) {
	p.t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		p.t.Fatalf("the error is %v, want one that holds %q", err, part)
	}
}

// started lists the tasks that started, sorted.
func (p *project) started() (ids []string) {
	for _, e := range p.events {
		if e.Type == scheduler.TaskStarted {
			ids = append(ids, e.Task)
		}
	}
	slices.Sort(ids)
	return ids
}

func (p *project) wantStarted(ids ...string) {
	p.t.Helper()
	if got := p.started(); !slices.Equal(got, ids) {
		p.t.Errorf("%q started, want %q", got, ids)
	}
}

func (p *project) wantStatus(id string, want plan.Status) {
	p.t.Helper()
	if got := p.events[len(p.events)-1].Summary.Tasks[id]; got != want {
		p.t.Errorf("%s is %q, want %s", id, got, want)
	}
}

func (p *project) wantFile(name, want string) {
	p.t.Helper()
	if got := p.read(name); got != want {
		p.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (p *project) wantNoFile(name string) {
	p.t.Helper()
	if _, err := os.Lstat(p.path(name)); !errors.Is(err, fs.ErrNotExist) {
		p.t.Errorf("%s is there: %v", name, err)
	}
}

func TestErrorsSayWhetherAnythingRan(t *testing.T) {
	p := newProject(t, `tasks: [{id: a, dependencies: [b], run: "false"}]`)
	if _, ok := errors.AsType[plan.Diagnostics](p.exec(dagrun.Options{})); !ok {
		t.Error("a bad plan gave no Diagnostics")
	}
	p.wantNoFile(".dagrun")

	p.edit("dependencies: [b], ", "")
	_, ok := errors.AsType[*dagrun.UsageError](p.exec(dagrun.Options{StateDir: p.path("plan.yaml/state")}))
	if !ok || p.result != nil {
		t.Errorf("a state folder that cannot be made gave no UsageError, or the result %v", p.result)
	}

	failure, ok := errors.AsType[*scheduler.TaskError](p.exec(dagrun.Options{}))
	if !ok || failure.Task != "a" || p.result.RunID == "" {
		t.Errorf("a failed task gave %v and %v", failure, p.result)
	}
}

func TestCallbacksAnswerQuestionsAndDoSteps(t *testing.T) {
	p := newProject(t, `
tasks:
  - {id: think, description: Choose a name}
  - {id: ship, confirm: "Ship ${{ tasks.think.output }}?", run: touch shipped}
`)
	var asked []string
	opts := dagrun.Options{
		Do: func(context.Context, *plan.Task) (string, error) { return "v2", nil },
		Confirm: func(_ context.Context, q scheduler.Question) (bool, error) {
			asked = append(asked, q.Text)
			return len(asked) > 1, nil
		},
	}
	if err := p.exec(opts); !errors.Is(err, scheduler.ErrDeclined) {
		t.Errorf("a no gave %v", err)
	}
	p.wantNoFile("shipped")
	p.succeeds(p.resume(opts))
	p.wantStarted("ship")
	if want := []string{"Ship v2?", "Ship v2?"}; !slices.Equal(asked, want) {
		t.Errorf("asked %q, want %q", asked, want)
	}
}

func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
}
