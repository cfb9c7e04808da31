package journal

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func TestFolderIsPrivateAndIgnored(t *testing.T) {
	s := newStore(t)
	closedRun(t, s, started("p", "a"), output("a", "x"))
	must.Get(s.Lock(t.Context(), "pool", 1, nil, nil)).Release()
	must.Pass(t, filepath.WalkDir(s.Dir, func(path string, d fs.DirEntry, err error) error {
		if mode := must.Get(d.Info()).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
		return err
	}))
	if got := string(must.Get(os.ReadFile(filepath.Join(s.Dir, ".gitignore")))); got != "*\n" {
		t.Errorf(".gitignore = %q", got)
	}
}

func TestSharedFolderIsLeftAsItIs(t *testing.T) {
	s := Store{Dir: t.TempDir()}
	must.Pass(t, os.Chmod(s.Dir, 0o755))
	theirs := filepath.Join(s.Dir, runsFolder, newID())
	must.Pass(t, os.MkdirAll(theirs, 0o755))
	closedRun(t, s, started("p", "a"))
	if pruned, _, err := s.Prune(Selector{}, 0, 0, false); len(pruned) != 1 || err != nil {
		t.Errorf("pruned %v: %v", pruned, err)
	}
	if mode := must.Get(os.Stat(s.Dir)).Mode().Perm(); mode != 0o755 {
		t.Errorf("mode = %v", mode)
	}
	if left := must.Get(filepath.Glob(s.Dir + "/*/*")); !slices.Equal(left, []string{theirs, s.latestPath()}) || len(must.Get(os.ReadDir(s.Dir))) != 1 {
		t.Errorf("left %v", left)
	}
}

func TestUnusableFolderSaysHowToMoveIt(t *testing.T) {
	s := newStore(t)
	must.Pass(t, os.WriteFile(s.Dir, nil, privateFile))
	_, err := s.Create(newID())
	wantError(t, err, "set DAGRUN_STATE_DIR")
}

func TestOnlyOneWriter(t *testing.T) {
	s := newStore(t)
	id, w := begin(t, s, started("p", "a"))
	if _, _, err := s.Reopen(id); !errors.Is(err, ErrAlive) || !s.Alive(id) {
		t.Fatalf("Reopen of a live run: %v", err)
	}
	must.Pass(t, w.Close())

	ctx, stop := context.WithCancel(t.Context())
	var looker sync.WaitGroup
	defer looker.Wait()
	defer stop()
	looker.Go(func() {
		for ctx.Err() == nil {
			s.Alive(id)
		}
	})
	for range 30 {
		w, _, err := s.Reopen(id)
		must.Pass(t, err)
		must.Pass(t, w.Close())
	}
}

// plan selects the runs of a plan beside the state folder.
func (s Store) plan(name string) Selector {
	return Selector{Dir: filepath.Dir(s.Dir), File: filepath.Join(filepath.Dir(s.Dir), name)}
}

func TestFind(t *testing.T) {
	s := newStore(t)
	if _, err := s.Last(Selector{}); !errors.Is(err, ErrNoRun) {
		t.Errorf("in an empty folder: %v", err)
	}
	first, second := closedRun(t, s, started(s.plan("a.yaml").File)), closedRun(t, s, started(s.plan("b.yaml").File))
	for part, want := range map[string]string{Short(second): second, Short(first): first, first: first, first[:30]: first} {
		if got := must.Get(s.Find(part)); got != want {
			t.Errorf("Find(%q) = %s", part, got)
		}
	}
	_, err := s.Find("0")
	wantError(t, err, "more than one")
	_, err = s.Find("../x")
	wantError(t, err, "dagrun runs")
	if got := must.Get(s.Last(s.plan("a.yaml"))).ID; got != first {
		t.Errorf("Last = %s", got)
	}
	if _, err := s.Last(s.plan("c.yaml")); !errors.Is(err, ErrNoRun) {
		t.Errorf("Last of a plan that never ran: %v", err)
	}
}

func TestLatestAfterTheClockWasSetBack(t *testing.T) {
	s, id := newStore(t), newID()
	closedRun(t, s, started("p"))
	must.Pass(t, must.Get(s.Create(id)).Close())
	if got := must.Get(s.Last(Selector{})).ID; got != id {
		t.Errorf("last = %s, want %s", got, id)
	}
}

func TestListDoesNotDependOnTheIndex(t *testing.T) {
	s := newStore(t)
	start, progress := started("p", "a", "b"), completed("a", "")
	progress.Done, progress.Total = 1, 2
	closedRun(t, s, start, progress, finished(plan.Completed))
	closedRun(t, s, start, progress)
	closedRun(t, s, start, progress, undone(started("p", "a")), undone(finished(plan.Failed)), finished(plan.Failed))
	w, _, err := s.Reopen(closedRun(t, s, start, progress, finished(plan.Failed)))
	must.Pass(t, err)
	add(t, w, undone(started("p", "a")), undone(finished(plan.Completed)))
	must.Pass(t, w.Close())
	begin(t, s, start, progress)
	damaged := closedRun(t, s, start)
	must.Pass(t, os.WriteFile(s.runFile(damaged, journalFile), []byte("?\n{\"run\":\"\"}\n"), privateFile))

	want := []plan.Status{Unreadable, Running, Undone, PartlyUndone, Crashed, plan.Completed}
	for _, index := range []string{"as written", "damaged"} {
		list := must.Get(s.List(0))
		if len(list) != len(want) {
			t.Fatalf("%d runs", len(list))
		}
		for i, e := range list {
			if e.Status != want[i] || i > 0 && (e.Goal != "ship" || e.File != "p" || e.Done != 1 || e.Total != 2 || !e.Began.Equal(epoch)) {
				t.Errorf("index %s: entry %d = %+v", index, i, e)
			}
			must.Pass(t, os.WriteFile(s.runFile(e.ID, entryFile), []byte("{"), privateFile))
		}
	}
	if got := len(must.Get(s.List(2))); got != 2 {
		t.Errorf("List(2) has %d", got)
	}
}

func TestPrune(t *testing.T) {
	s := newStore(t)
	live, _ := begin(t, s, started("p"))
	old := closedRun(t, s, started("p", "a"), output("a", "x"))
	recent := closedRun(t, s, started("p"), event{Type: scheduler.RunFinished, Time: time.Now()})
	kept := closedRun(t, s, started("p"))
	ids := func(entries, _ []Entry, err error) (ids []string) {
		for _, e := range must.Get(entries, err) {
			ids = append(ids, e.ID)
		}
		return ids
	}
	if got := ids(s.Prune(Selector{}, 0, 0, true)); !slices.Equal(got, []string{kept, recent, old}) {
		t.Errorf("dry run = %v", got)
	}
	if got := ids(s.Prune(Selector{}, 1, time.Since(epoch)/2, false)); !slices.Equal(got, []string{old}) {
		t.Errorf("pruned %v", got)
	}
	if got := ids(must.Get(s.List(0)), nil, nil); !slices.Equal(got, []string{kept, recent, live}) {
		t.Errorf("left %v", got)
	}
	if _, err := os.Stat(s.RunDir(old)); err == nil {
		t.Error("the pruned folder is still there")
	}
}

func TestLockCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		waits := 0
		lock := func(ctx context.Context, name string) (*Lock, error) {
			return s.Lock(ctx, name, 2, nil, func() { waits++ })
		}
		release := must.Get(lock(t.Context(), "../db")).Release
		defer must.Get(lock(t.Context(), "../db")).Release()
		defer must.Get(lock(t.Context(), "../DB")).Release()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := lock(ctx, "../db"); !errors.Is(err, context.DeadlineExceeded) || waits != 1 {
			t.Fatalf("a third holder: %v after %d waits", err, waits)
		}
		time.AfterFunc(time.Second, release)
		must.Get(lock(t.Context(), "../db")).Release()
	})
}
