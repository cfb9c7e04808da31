package history

import (
	"bytes"
	"database/sql"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

type times = map[string]time.Duration

// open returns a DB that must give no warning.
func open(tb testing.TB, dir string) *DB {
	db := Open(dir, Options{Warn: func(text string) { tb.Error(text) }})
	tb.Cleanup(db.Close)
	return db
}

func openWarned(t *testing.T, dir string, readOnly bool) (*DB, *[]string) {
	var warnings []string
	db := Open(dir, Options{ReadOnly: readOnly, Warn: func(text string) { warnings = append(warnings, text) }})
	t.Cleanup(db.Close)
	return db, &warnings
}

func wantWarning(t *testing.T, warnings *[]string, text string) {
	t.Helper()
	if len(*warnings) != 1 || !strings.Contains((*warnings)[0], text) {
		t.Errorf("warnings = %q, want one with %q", *warnings, text)
	}
}

func raw(t *testing.T, dir, statement string) *sql.DB {
	conn := must.Get(sql.Open("sqlite", filepath.Join(dir, fileName)))
	t.Cleanup(func() { _ = conn.Close() })
	must.Get(conn.Exec(statement))
	return conn
}

func useEverything(t *testing.T, db *DB) {
	db.Durations("p")
	db.Stats()
	db.Similar("ship", 1)
	db.SaveDurations("p", times{"a": time.Second})
	db.SaveFingerprints("p", []Fingerprint{{Task: "a", Record: "r"}})
	db.CachePlan("k", []plan.Task{{ID: "a"}}, []byte("[]"))
	db.RecordGoal(Goal{Text: "ship", Succeeded: true, Basis: []byte("[]")})
	must.Pass(t, db.DropFingerprints("p", "b"))
}

func TestDurationsAreSmoothedAndMerged(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#% name")
	open(t, dir).SaveDurations("p", times{"a": 10, "b": 4})
	open(t, dir).SaveDurations("p", times{"a": 20, "c\x00\xff": -1})
	open(t, dir).SaveDurations("q", times{"a": 99})
	if got, want := open(t, dir).Durations("p"), (times{"a": 15, "b": 4, "c\x00\xff": 0}); !maps.Equal(got, want) {
		t.Errorf("durations = %v", got)
	}
	if mode := must.Get(os.Stat(filepath.Join(dir, fileName))).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode = %v", mode)
	}
	must.Get(os.Stat(filepath.Join(dir, ".gitignore")))
}

func FuzzDurations(f *testing.F) {
	f.Add(packDuration(nil, "task", time.Hour))
	f.Add(bytes.Repeat([]byte{0xff}, 12))
	f.Fuzz(func(t *testing.T, old []byte) {
		merged := maps.Collect(unpackDurations(mergeDurations(old, times{"new": 1})))
		if took, ok := merged["new"]; !ok || took < 0 {
			t.Errorf("merged = %v", merged)
		}
	})
}

func TestReadOnlyChangesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	db, warnings := openWarned(t, dir, true)
	useEverything(t, db)
	if _, err := os.Stat(dir); err == nil {
		t.Fatal("the folder was made")
	}
	open(t, dir).SaveDurations("p", times{"a": 5})
	before := must.Get(os.ReadFile(db.path))
	useEverything(t, db)
	if db.Durations("p")["a"] != 5 || !bytes.Equal(before, must.Get(os.ReadFile(db.path))) || len(*warnings) > 0 {
		t.Errorf("durations = %v, warnings = %q", db.Durations("p"), *warnings)
	}
}

func TestDamagedFileIsSetAside(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"no database": func([]byte) []byte { return []byte("this is not a database at all") },
		"cut short":   func(b []byte) []byte { return b[:5000] },
		"bad pages":   func(b []byte) []byte { return append(b[:4096], bytes.Repeat([]byte{0xff}, len(b)-4096)...) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			other := open(t, dir)
			other.SaveDurations("p", times{"old": 1})
			damaged := damage(must.Get(os.ReadFile(other.path)))
			must.Pass(t, os.WriteFile(other.path, damaged, 0o600))

			db, warnings := openWarned(t, dir, false)
			useEverything(t, db)
			wantWarning(t, warnings, "was damaged")
			other.SaveDurations("p", times{"b": 2}) // it still has the old file open
			if got := db.Durations("p"); !maps.Equal(got, times{"a": time.Second, "b": 2}) {
				t.Errorf("durations = %v", got)
			}
			if aside := must.Get(filepath.Glob(db.path + ".damaged-*")); len(aside) != 1 || !bytes.Equal(must.Get(os.ReadFile(aside[0])), damaged) {
				t.Errorf("set aside: %v", aside)
			}
		})
	}
}

func TestUnknownFileIsLeftUntouched(t *testing.T) {
	for statement, warning := range map[string]string{fmt.Sprint("PRAGMA user_version = ", version+1): "upgrade dagrun", "CREATE TABLE theirs(x)": "another program"} {
		dir := t.TempDir()
		raw(t, dir, statement)
		db, warnings := openWarned(t, dir, false)
		before := must.Get(os.ReadFile(db.path))
		useEverything(t, db)
		wantWarning(t, warnings, warning)
		if !bytes.Equal(before, must.Get(os.ReadFile(db.path))) {
			t.Errorf("after %s the file was changed", statement)
		}
	}
}

func TestConcurrentRunsLoseNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	var runs sync.WaitGroup
	for run := range 6 {
		db := open(t, dir)
		db.busyTimeout = time.Minute
		runs.Go(func() {
			for i := range 5 {
				db.SaveDurations("p", times{fmt.Sprint(run, i): 1})
				db.RecordGoal(Goal{Text: "ship"})
			}
		})
	}
	runs.Wait()
	if db := open(t, dir); len(db.Durations("p")) != 30 || db.Stats().Goals != 30 {
		t.Errorf("%d durations, %d goals", len(db.Durations("p")), db.Stats().Goals)
	}
}

func TestRefreshNeverBringsARecordBack(t *testing.T) {
	db := open(t, t.TempDir())
	db.SaveFingerprints("p", []Fingerprint{{Task: "a", Record: "\x00old"}, {Task: "b", Record: "\x00old"}})
	must.Pass(t, db.DropFingerprints("p", "a"))
	db.SaveFingerprints("p", []Fingerprint{
		{Task: "a", Record: "new", Replaces: "\x00old"},
		{Task: "b", Record: "\xff\x00new", Replaces: "\x00old"},
		{Task: "c", Record: "new", Replaces: "\x00old"},
	})
	if got := db.Fingerprints("p"); !maps.Equal(got, map[string]string{"a": "", "b": "\xff\x00new"}) {
		t.Errorf("records = %q", got)
	}
}

func TestDropHoldsWhileTheDatabaseIsLocked(t *testing.T) {
	dir := t.TempDir()
	open(t, dir).SaveFingerprints("p", []Fingerprint{{Task: "a", Record: "r"}})
	holder := raw(t, dir, "BEGIN EXCLUSIVE")
	db, warnings := openWarned(t, dir, false)
	db.busyTimeout = time.Millisecond
	must.Pass(t, db.DropFingerprints("p", "a"))
	wantWarning(t, warnings, "locked")
	must.Get(holder.Exec("COMMIT"))

	dryRun, _ := openWarned(t, dir, true)
	next := open(t, dir)
	if len(dryRun.Fingerprints("p"))+len(next.Fingerprints("p")) != 0 {
		t.Error("the record is believed")
	}
	next.SaveFingerprints("p", []Fingerprint{{Task: "a", Record: "again"}})
	if got := open(t, dir).Fingerprints("p")["a"]; got != "again" {
		t.Errorf("a later record = %q", got)
	}
}

func TestVersion1IsReadAndThenMigrated(t *testing.T) {
	project := t.TempDir()
	dir := filepath.Join(project, ".dagrun")
	must.Pass(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	// Version 1 names a plan by its absolute path.
	raw(t, dir, fmt.Sprintf(`UPDATE durations SET scope = '%[1]s/p'; UPDATE fingerprints SET scope = '%[1]s/p';
		INSERT INTO fingerprints VALUES('%[1]s-other/p', 'a', 'theirs')`, project))
	before := must.Get(os.ReadFile(filepath.Join(dir, fileName)))
	for _, readOnly := range []bool{true, false} {
		db, warnings := openWarned(t, dir, readOnly)
		if db.Durations("p")["a"] != time.Second || db.Fingerprints("p")["a"] != "r" || db.Stats().Goals != 1 {
			t.Errorf("read-only %v: stats = %+v, warnings = %q", readOnly, db.Stats(), *warnings)
		}
		if got, _ := db.Lookup(project+"-other/p", "a"); got != "theirs" {
			t.Errorf("read-only %v: the record of a plan elsewhere = %q", readOnly, got)
		}
		if same := bytes.Equal(before, must.Get(os.ReadFile(db.path))); same != readOnly {
			t.Errorf("read-only %v: file unchanged = %v", readOnly, same)
		}
	}
}

func TestPlansOfEarlierVersionsAreNotUsedAgain(t *testing.T) {
	// Version 2 has the tables of version 1.
	for name, change := range map[string]string{
		"version 1":            `PRAGMA user_version = 1`,
		"version 2":            `PRAGMA user_version = 2`,
		"no tables for models": `PRAGMA user_version = 2; DROP TABLE plans; DROP TABLE goals; DROP TABLE goal_words`,
	} {
		dir := t.TempDir()
		must.Pass(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
		raw(t, dir, change)
		for _, readOnly := range []bool{true, false} {
			db, warnings := openWarned(t, dir, readOnly)
			if _, _, found := db.CachedPlan("k"); found || db.Similar("ship", 1) != nil {
				t.Errorf("%s, read-only %v: an old plan is offered", name, readOnly)
			}
			db.CachePlan("new", []plan.Task{{ID: "a"}}, []byte("[]"))
			db.RecordGoal(Goal{Text: "ship", Succeeded: true, Basis: []byte("[]")})
			if _, _, found := db.CachedPlan("new"); found == readOnly || (db.Similar("ship", 1) == nil) != readOnly || len(*warnings) > 0 {
				t.Errorf("%s, read-only %v: found = %v, warnings = %q", name, readOnly, found, *warnings)
			}
		}
	}
}

func BenchmarkSmallRun(b *testing.B) {
	dir := b.TempDir()
	for i := time.Duration(0); b.Loop(); i++ {
		db := Open(dir, Options{})
		db.Durations("p")
		db.SaveDurations("p", times{"a": i, "b": 2, "c": 3, "d": 4, "e": 5})
		db.Close()
	}
}

func BenchmarkMillionDurations(b *testing.B) {
	db, measured := open(b, b.TempDir()), times{}
	for i := range 1_000_000 {
		measured[fmt.Sprint("task", i)] = time.Millisecond
	}
	db.SaveDurations("p", measured)
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			db.Durations("p")
		}
	})
	b.Run("save", func(b *testing.B) {
		for b.Loop() {
			db.SaveDurations("p", measured)
		}
	})
}

func TestOnlyADurableChangeWaitsForTheDisk(t *testing.T) {
	db := open(t, t.TempDir())
	const off, extra = 0, 3
	for _, step := range []struct {
		durable bool
		want    int
	}{{false, off}, {true, extra}, {false, off}} {
		level := -1
		must.Pass(t, db.invalidate(step.durable, func(tx *sql.Tx) error { return tx.QueryRow(`PRAGMA synchronous`).Scan(&level) }))
		must.Equal(t, level, step.want)
	}
}
