package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

type event = scheduler.Event

var epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("error = %v, want one with %q", err, text)
	}
}

func newStore(tb testing.TB) Store { return Store{Dir: filepath.Join(tb.TempDir(), ".dagrun")} }

func newID() string { return uuid.Must(uuid.NewV7()).String() }

func started(file string, ids ...string) event {
	p := &plan.Plan{Goal: "ship"}
	for _, id := range ids {
		p.Tasks = append(p.Tasks, plan.Task{ID: id, Run: plan.Command{Script: "true"}})
	}
	return event{Type: scheduler.RunStarted, Total: len(ids), Plan: p, Start: &scheduler.Start{Version: Version, File: file}}
}

func completed(id, output string) event {
	return event{Type: scheduler.TaskCompleted, Task: id, Attempt: 1, Duration: 1e6, Output: output}
}

func finished(status plan.Status) event { return event{Type: scheduler.RunFinished, Status: status} }

func output(id, text string) event { return event{Type: scheduler.TaskOutput, Task: id, Text: text} }

func undone(e event) event {
	e.Undo = true
	return e
}

func add(tb testing.TB, w *Writer, events ...event) {
	tb.Helper()
	for _, e := range events {
		if e.Run = w.logs.runID; e.Time.IsZero() {
			e.Time = epoch
		}
		must.Pass(tb, w.Append(&e))
	}
}

// begin starts a run that lives until it is closed, or the test ends.
func begin(tb testing.TB, s Store, events ...event) (string, *Writer) {
	tb.Helper()
	id := newID()
	w := must.Get(s.Create(id))
	tb.Cleanup(func() { _ = w.Close() })
	add(tb, w, events...)
	return id, w
}

func closedRun(tb testing.TB, s Store, events ...event) string {
	tb.Helper()
	id, w := begin(tb, s, events...)
	must.Pass(tb, w.Close())
	return id
}

func sample(tb testing.TB, s Store) (id, path string, text []byte) {
	id = closedRun(tb, s, started("p", "a", "b"), completed("a", "é}\n"), completed("b", "\xff\x00"), finished(plan.Completed))
	path = s.runFile(id, journalFile)
	return id, path, must.Get(os.ReadFile(path))
}

func types(t *testing.T, s Store, id string) (seen []scheduler.EventType) {
	t.Helper()
	must.Pass(t, s.Events(t.Context(), id, false, func(e *event) error {
		seen = append(seen, e.Type)
		return nil
	}))
	return seen
}

func TestCutAtEveryByte(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	s := newStore(t)
	id, path, whole := sample(t, s)
	tails := []string{"", strings.Repeat("\x00", 600), "\x00\x00\xfe\n\x01garbage\n{"}
	for cut := range len(whole) + 1 {
		kept := whole[:bytes.LastIndexByte(whole[:cut], '\n')+1]
		tear := func(tail string) {
			must.Pass(t, errors.Join(os.Remove(path), os.WriteFile(path, append(whole[:cut:cut], tail...), privateFile)))
		}
		for _, tail := range tails {
			tear(tail)
			run, err := s.Read(id)
			must.Pass(t, err)
			if got, want := run.Plan != nil && run.Task("a").Status == plan.Completed, bytes.Count(kept, []byte("\n")) >= 2; got != want {
				t.Fatalf("cut %d, tail %q: a completed = %v", cut, tail, got)
			}
		}
		tear(tails[cut%len(tails)])
		w, _, err := s.Reopen(id)
		must.Pass(t, err)
		next := event{Type: scheduler.Notice, Run: id, Time: epoch}
		must.Pass(t, errors.Join(w.Append(&next), w.Close()))
		if got, want := must.Get(os.ReadFile(path)), must.Get(Encode(bytes.Clone(kept), &next)); !bytes.Equal(got, want) {
			t.Fatalf("cut %d: journal is\n%s\nwant\n%s", cut, got, want)
		}
	}
}

func TestDamageIsNamedAndLeftAlone(t *testing.T) {
	s := newStore(t)
	id, path, whole := sample(t, s)
	lines := strings.SplitAfter(string(whole), "\n")
	for name, c := range map[string]struct{ text, want string }{
		"garbage":      {lines[0] + "garbage\n" + lines[2], ":2: the journal is damaged"},
		"a hole":       {lines[0] + lines[1] + "\x00\x00\x00" + lines[2], ":3: the journal is damaged"},
		"joined lines": {lines[0] + strings.TrimSpace(lines[1]) + lines[2], ":2: the journal is damaged"},
		"a last line":  {lines[0] + strings.Replace(lines[1], `"attempt":1`, `"attempt":"x"`, 1), ":2: the journal is damaged"},
		"newer":        {strings.Replace(lines[0], fmt.Sprint(`"version":`, Version), fmt.Sprint(`"version":`, Version+1), 1), "upgrade dagrun"},
		"newer shape":  {`{"time":7,"start":{"version":9}}` + "\n", "version 9"},
	} {
		t.Run(name, func(t *testing.T) {
			must.Pass(t, os.WriteFile(path, []byte(c.text), privateFile))
			_, err := s.Read(id)
			wantError(t, err, c.want)
			_, _, err = s.Reopen(id)
			wantError(t, err, c.want)
			if string(must.Get(os.ReadFile(path))) != c.text || s.Alive(id) {
				t.Error("a refused Reopen changed the journal or kept its lock")
			}
		})
	}
}

func TestLongJournalKeepsOrderAndLineNumbers(t *testing.T) {
	s := newStore(t)
	id, w := begin(t, s, started("p", "a"))
	const count = 5000
	for i := range count {
		add(t, w, event{Type: scheduler.TaskSkipped, Done: i + 1})
	}
	must.Pass(t, w.Close())
	path := s.runFile(id, journalFile)
	must.Pass(t, os.WriteFile(path, bytes.Replace(must.Get(os.ReadFile(path)), []byte(`"done":4000,`), []byte("?"), 1), privateFile))
	next := 0
	err := s.Events(t.Context(), id, false, func(e *event) error {
		if next++; e.Done != next-1 {
			return fmt.Errorf("event %d came in place of %d", e.Done, next-1)
		}
		return nil
	})
	wantError(t, err, ":4001: ")
}

func TestAnyTextIsStored(t *testing.T) {
	s := newStore(t)
	start := started("p", "a")
	start.Start.Params = map[string]string{"\xfe": "1", "\xff": "2"}
	id := closedRun(t, s, start, event{Type: scheduler.Notice, Text: "\xff"}, completed("a", "\xff\x00\n"))
	if got := must.Get(s.Read(id)).Task("a").Output; got != "\xff\x00\n" {
		t.Errorf("output = %q", got)
	}
}

func TestWhatIsWrittenWhen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		id, w := begin(t, s, started("p", "a", "b"), completed("a", ""))
		add(t, w, output("a", "x"), event{Type: scheduler.PlanDelta}, event{Type: scheduler.AnswerDelta})
		add(t, w, event{Type: scheduler.TaskCompleted, Task: "b", Cached: true})
		want := []scheduler.EventType{scheduler.RunStarted, scheduler.TaskCompleted}
		if got := types(t, s, id); !reflect.DeepEqual(got, want) {
			t.Errorf("before the tick: %v", got)
		}
		time.Sleep(syncEvery + 1)
		if got := types(t, s, id); !reflect.DeepEqual(got, append(want, scheduler.TaskCompleted)) {
			t.Errorf("after the tick: %v", got)
		}
	})
}

func TestDeletedStateFolderIsPutBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		id, w := begin(t, s, started("p", "a", "b"), output("a", "before "))
		must.Pass(t, os.RemoveAll(s.Dir))
		for _, e := range []scheduler.Event{output("a", "after"), completed("a", ""), output("b", "new")} {
			must.Pass(t, w.Append(&e))
		}
		time.Sleep(syncEvery + 1)
		if last := must.Get(s.Last(Selector{})).ID; last != id || !s.Alive(id) || !must.Get(s.Read(id)).Task("a").Status.Done() {
			t.Errorf("the last run is %s, and it should be %s, alive, with a done", last, id)
		}
		for task, want := range map[string]string{"a": "before after", "b": "new"} {
			if got := string(must.Get(os.ReadFile(s.LogPath(id, task, false)))); got != want {
				t.Errorf("the log of %s is %q, want %q", task, got, want)
			}
		}

		// While the deletion may still be under way, nothing gets in its way.
		must.Pass(t, os.RemoveAll(s.RunDir(id)))
		time.Sleep(syncEvery)
		if !deleted(s.RunDir(id)) {
			t.Error("the run came back at once")
		}
		time.Sleep(deletionWaitTicks * syncEvery)
		must.Pass(t, w.Append(new(completed("b", ""))))
		if !must.Get(s.Read(id)).Task("b").Status.Done() {
			t.Error("the run is not recorded any more")
		}
		must.Pass(t, w.Close())
	})
}

func TestDeletedProjectFolderIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := Store{Dir: filepath.Join(t.TempDir(), "project", ".dagrun")}
		_, w := begin(t, s, started("p", "a"))
		must.Pass(t, os.RemoveAll(filepath.Dir(s.Dir)))
		time.Sleep(syncEvery + 1)
		wantError(t, w.Err(), "was deleted")
		wantError(t, w.Append(new(completed("a", ""))), "was deleted")
		wantError(t, w.Close(), "DAGRUN_STATE_DIR")
	})
}

func TestConcurrentAppends(t *testing.T) {
	s := newStore(t)
	id, w := begin(t, s, started("p", "a"))
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			for range 50 {
				_ = errors.Join(w.Append(new(output(fmt.Sprint(i), "x"))), w.Append(new(completed(fmt.Sprint(i), ""))))
			}
			_ = w.Sync()
		})
	}
	group.Wait()
	must.Pass(t, w.Close())
	if got := len(types(t, s, id)); got != 401 {
		t.Errorf("%d events", got)
	}
	if got := len(must.Get(os.ReadFile(s.LogPath(id, "7", false)))); got != 50 {
		t.Errorf("%d bytes of log", got)
	}
}

func TestEventsFollowALiveRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		id, w := begin(t, s, started("p", "a"))
		go func() {
			time.Sleep(time.Second)
			add(t, w, completed("a", ""), finished(plan.Completed))
			_ = w.Close()
		}()
		var seen []*event
		must.Pass(t, s.Events(t.Context(), id, true, func(e *event) error {
			seen = append(seen, e)
			return nil
		}))
		if len(seen) != 3 || seen[0].Type != scheduler.RunStarted || seen[2].Type != scheduler.RunFinished {
			t.Errorf("saw %v", seen)
		}
	})
}

func TestVersion1IsReadable(t *testing.T) {
	s := Store{Dir: "testdata/v1"}
	run := must.Get(s.Read(must.Get(s.Last(Selector{})).ID))
	if run.Status != plan.Failed || run.Task("version").Output != "v1\xff" || run.Task("build").Error != "exit status 2" ||
		run.Task("build").Def.Run.Script != "make" || run.Task("mkdir").Status != plan.Completed {
		t.Errorf("run = %+v", run)
	}
	if e := must.Get(s.List(0))[0]; e.Status != plan.Failed || e.Done != 3 {
		t.Errorf("entry = %+v", e)
	}
}

func FuzzRead(f *testing.F) {
	s := newStore(f)
	id, _, whole := sample(f, s)
	f.Add(whole)
	f.Add(append(bytes.Clone(whole), `{"type":"plan.revised","run":"","patch":{"task":"a","decision":"fix","tasks":[{"id":"c"}],"remove":["b"]}}`+"\n"...))
	f.Add([]byte("null\n{}\n\x00"))
	f.Fuzz(func(t *testing.T, text []byte) {
		s := Store{Dir: t.TempDir()}
		must.Pass(t, os.MkdirAll(s.RunDir(id), privateFolder))
		must.Pass(t, os.WriteFile(s.runFile(id, journalFile), text, privateFile))
		r := must.Get(s.openReader(id, os.O_RDONLY))
		defer r.file.Close()
		if len(must.Get(s.List(0))) != 1 {
			t.Error("the run is not listed")
		}
		if _, err := s.replay(r, id); err != nil {
			return
		}
		for line := range bytes.Lines(text[r.offset:]) {
			if bytes.HasSuffix(line, []byte("\n")) && holdsRecord(line) {
				t.Errorf("dropped %q", line)
			}
		}
	})
}
