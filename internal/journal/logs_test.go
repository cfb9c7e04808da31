package journal

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/scheduler"
)

func logOf(t *testing.T, s Store, id, task string, undo, follow bool) string {
	t.Helper()
	var text strings.Builder
	must.Pass(t, s.CopyLog(t.Context(), &text, id, task, undo, follow))
	return text.String()
}

func TestLogsGrowAcrossRetriesAndResumes(t *testing.T) {
	s := newStore(t)
	id := closedRun(t, s, started("p", "a", "quiet"), output("a", "1\xff"), event{Type: scheduler.TaskFailed, Task: "a"}, output("a", "2"), completed("quiet", ""))
	w, _, err := s.Reopen(id)
	must.Pass(t, err)
	add(t, w, output("a", "3"), undone(output("a", "back")))
	must.Pass(t, w.Close())
	if got := logOf(t, s, id, "a", false, true) + "|" + logOf(t, s, id, "a", true, false) + "|" + logOf(t, s, id, "quiet", false, false); got != "1\xff23|back|" {
		t.Errorf("logs = %q", got)
	}
	if files := must.Get(filepath.Glob(s.runFile(id, logsFolder) + "/*")); len(files) != 1 {
		t.Errorf("files = %v", files)
	}
}

func TestManyLogsShareFewDescriptors(t *testing.T) {
	s := newStore(t)
	id, w := begin(t, s, started("p"))
	for _, text := range []string{"a", "b"} {
		for i := range 2 * maxOpenLogs {
			add(t, w, output(fmt.Sprint(i), text))
		}
	}
	if open := len(w.logs.open); open > maxOpenLogs {
		t.Errorf("%d logs are open", open)
	}
	for i := range 2 * maxOpenLogs {
		if got := logOf(t, s, id, fmt.Sprint(i), false, false); got != "ab" {
			t.Fatalf("log %d = %q", i, got)
		}
	}
}

func TestLogNames(t *testing.T) {
	s, long := Store{Dir: "/state"}, strings.Repeat("x", 5000)
	seen := map[string]string{}
	for _, id := range []string{"", ".", "..", "../../x", "/etc/x", "a", "A", "a/b", "a_b", `a\b`, "\u00e9", "e\u0301", "\x00", "-rf", long, long + "y", fileName("A")} {
		path := s.LogPath("run", id, false)
		name := filepath.Base(path)
		if filepath.Dir(path) != "/state/runs/run/logs" || len(name) > 100 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._-~") != "" {
			t.Errorf("%q is kept in %q", id, path)
		}
		if other, taken := seen[name]; taken {
			t.Errorf("%q and %q share %q", id, other, name)
		}
		seen[name] = id
	}
}

func TestFollowEndsWithTheTaskOrTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		id, w := begin(t, s, started("p", "a", "b"))
		go func() {
			for _, e := range []event{output("a", "1"), {Type: scheduler.TaskFailed, Task: "a", Recovery: scheduler.RecoverRepair}, output("a", "2"), completed("a", ""), output("b", "3")} {
				time.Sleep(time.Second)
				add(t, w, e)
			}
			_ = w.Close()
		}()
		if got := logOf(t, s, id, "a", false, true); got != "12" || !s.Alive(id) {
			t.Errorf("a = %q, alive = %v", got, s.Alive(id))
		}
		if got := logOf(t, s, id, "b", false, true); got != "3" {
			t.Errorf("b = %q", got)
		}
	})
}
