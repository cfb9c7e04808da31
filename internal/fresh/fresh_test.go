package fresh

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func check(err error) { must.Get(0, err) }

// project is a plan's folder, and a task in it that turns src into dist/out.
type project struct {
	testing.TB
	dir string
	scheduler.Job
	tools   map[string]plan.Tool
	environ []string
	// ahead is added to the clock, to make files look old enough for their stamps to be trusted.
	ahead time.Duration
}

func newProject(tb testing.TB, files ...string) *project {
	p := &project{TB: tb, dir: filepath.Join(tb.TempDir(), "my [work] *")}
	p.Task = &plan.Task{
		ID: "build", Run: plan.Command{Script: "make"}, Env: map[string]string{"STAGE": "staging-value"},
		Sources: []string{"src/*.go"}, Generates: []string{"dist/*"},
	}
	for _, name := range files {
		p.write(name, "old")
	}
	return p
}

func built(t *testing.T) *project {
	p := newProject(t, "src/a.go", "src/b.go", "gen/x")
	p.Producers = []*plan.Task{{Dir: "gen", Generates: []string{"*"}}}
	p.run(func() { p.write("dist/out", "made") })
	return p
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, text string) {
	check(os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	check(os.WriteFile(p.path(name), []byte(text), 0o644))
}

// with gives use the Checker of a new process.
func (p *project) with(readOnly bool, use func(*Checker)) {
	db := history.Open(p.path(".dagrun"), history.Options{ReadOnly: readOnly, Warn: func(text string) { p.Error(text) }})
	defer db.Close()
	c := New(Config{
		DB: db, Store: journal.Store{Dir: p.path(".dagrun")}, Scope: "plan.yaml", Dir: p.dir,
		Environ: p.environ, Masker: new(secret.Masker), Tools: p.tools, ReadOnly: readOnly,
	})
	defer c.Close()
	c.tree.now = func() time.Time { return time.Now().Add(p.ahead) }
	use(c)
}

func (p *project) begin(c *Checker) *Pending {
	p.Execution++
	return must.Get(c.Begin(new(p.Job)))
}

func (p *project) run(action func()) {
	p.with(false, func(c *Checker) {
		pending := p.begin(c)
		action()
		pending.Commit(new("v1\x00\xff"), 0)
	})
}

// want expects this reason to run, or with "" that the task is up to date.
func (p *project) want(reason string) {
	p.Helper()
	p.with(false, func(c *Checker) {
		p.Helper()
		c.Preload()
		want := Verdict{Reason: reason}
		if reason == "" {
			want = Verdict{Fresh: true, Output: "v1\x00\xff", HasOutput: true}
		}
		got := must.Get(c.Check(&p.Job))
		if got.Fresh {
			want.Record = got.Record
		}
		if got != want {
			p.Errorf("verdict = %+v, want %+v", got, want)
		}
	})
}

func TestReasons(t *testing.T) {
	for _, c := range []struct {
		reason string
		change func(*project)
	}{
		{"", func(*project) {}},
		{"", func(p *project) { p.write("src/a.go", "old") }},
		{"", func(p *project) { p.write("dist/checksums", "by a later task") }},
		{"", func(p *project) {
			p.Task.Description, p.Task.Estimate, p.Task.Retry = "new", 5, &plan.Retry{Attempts: 2}
		}},
		{"never ran here", func(p *project) { p.Task.ID = "other" }},
		{"src/a.go changed", func(p *project) { p.write("src/a.go", "newer") }},
		{"src/a.go changed", func(p *project) { check(os.Chmod(p.path("src/a.go"), 0o755)) }},
		{"src/c.go is new", func(p *project) { p.write("src/c.go", "") }},
		{"src/a.go was removed", func(p *project) { check(os.Rename(p.path("src/a.go"), p.path("src/aa.go"))) }},
		{"no file matches sources", func(p *project) { check(os.RemoveAll(p.path("src"))) }},
		{"gen/x changed", func(p *project) { p.write("gen/x", "newer") }},
		{"dist/out changed", func(p *project) { p.write("dist/out", "half") }},
		{"dist/out is missing", func(p *project) { check(os.RemoveAll(p.path("dist"))) }},
		{"the command changed", func(p *project) { p.Task.Run = plan.Command{Argv: []string{"make"}} }},
		{"the shell changed", func(p *project) { p.Task.Shell = "zsh" }},
		{"env STAGE changed", func(p *project) { p.Task.Env["STAGE"] = "prod" }},
		{"env STAGE changed", func(p *project) { p.Task.Env = nil }},
		{"env NEW changed", func(p *project) { p.Task.Env["NEW"] = "" }},
		{"dir changed", func(p *project) { p.Task.Dir = "src" }},
		{"matrix OS changed", func(p *project) { p.Task.Origin = &plan.Origin{Matrix: map[string]string{"OS": "x"}} }},
		{"the arguments after -- changed", func(p *project) { p.Task.Origin = &plan.Origin{Args: []string{""}} }},
		{"the list of generates changed", func(p *project) { p.Task.Generates = []string{"dist/*", "more"} }},
		{"it has no sources", func(p *project) { p.Task.Sources = nil }},
		{"it has a cleanup", func(p *project) { p.Task.Cleanup = "true" }},
		{"its output is secret", func(p *project) { p.Task.Secret = true }},
		{"its last run did not succeed, or was undone", func(p *project) { p.with(false, func(c *Checker) { check(c.Forget("build")) }) }},
	} {
		t.Run(c.reason, func(t *testing.T) {
			p := built(t)
			c.change(p)
			p.want(c.reason)
		})
	}
}

func TestToolsAndStepsAreInTheFingerprint(t *testing.T) {
	p := built(t)
	p.Task.Run, p.Task.Description = plan.Command{}, "summarise"
	p.run(func() {})
	p.Task.Description = "translate"
	p.want("the description changed")

	p.Task.Tool, p.Task.Args = "copy", plan.Args{"a": "\xfe", "b": int64(1), "c": true}
	tool := plan.Tool{Run: plan.Command{Argv: []string{"cp"}}}
	p.tools = map[string]plan.Tool{"copy": tool}
	p.run(func() {})
	tool.Description = "Copies"
	p.tools["copy"] = tool
	p.want("")
	p.Task.Args["a"] = "\xff"
	p.want("args changed")
	p.Task.Args["a"], tool.Env = "\xfe", map[string]string{"A": "1"}
	p.tools["copy"] = tool
	p.want("the tool's definition changed")
}

func TestBeginForgetsAtOnce(t *testing.T) {
	p := built(t)
	p.with(false, func(c *Checker) {
		p.begin(c).Commit(new(""), 0)
		p.begin(c)
		p.want("its last run did not succeed, or was undone")
	})
	p.want("its last run did not succeed, or was undone")
}

func TestCommitIsSavedWithoutClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := built(t)
		p.with(false, func(c *Checker) {
			p.begin(c).Commit(new("v1\x00\xff"), 0)
			time.Sleep(saveAfter + 1)
			p.want("")
		})
	})
}

func TestSuccessThatProvesNothing(t *testing.T) {
	p := built(t)
	p.run(func() { p.write("src/a.go", "edited meanwhile") })
	p.write("src/a.go", "old")
	p.want("src/a.go changed since its last run began")

	p.Task.Generates = []string{"dist/*", "docs/*"}
	p.run(func() {})
	p.want("docs/* was missing after its last run")

	p.Task.Generates, p.Keep = nil, true
	p.with(false, func(c *Checker) { p.begin(c).Commit(nil, 0) })
	p.want("its output was not kept")
}

func TestOwnOutputIsNoInput(t *testing.T) {
	p := newProject(t, "a.go", "dist/app")
	p.Task.Sources, p.Task.Generates = []string{"**"}, []string{"dist/sums"}
	p.Producers = []*plan.Task{{Generates: []string{"dist/*"}}}
	p.run(func() { p.write("dist/sums", "1") })
	p.want("")
}

func TestEditWithItsTimeRestored(t *testing.T) {
	p := built(t)
	p.ahead = time.Hour
	p.want("")
	path := p.path("src/a.go")
	before, info := must.Get(stat(path, false)), must.Get(os.Stat(path))
	for must.Get(stat(path, false)).changed.Equal(before.changed) { // the clock is ahead only in name, so wait for a real tick
		p.write("src/a.go", "new")
	}
	check(os.Chtimes(path, info.ModTime(), info.ModTime()))
	p.want("src/a.go changed")
}

func TestStampsAreTrustedOnlyOnceSettled(t *testing.T) {
	p := newProject(t, "src/a.go")
	stored := func(readOnly bool) (s stamp) {
		p.with(readOnly, func(c *Checker) { must.Get(c.Check(&p.Job)) })
		p.with(true, func(c *Checker) {
			text, _ := c.records.get("build")
			last, _ := decodeStored(text)
			s = last.sources[0].stamp
		})
		return s
	}
	p.ahead = -time.Hour
	p.run(func() { p.write("dist/out", "") })
	if stored(false) != 0 {
		t.Error("a file from the future is trusted")
	}
	p.ahead = time.Hour
	if stored(true) != 0 {
		t.Error("a dry run wrote")
	}
	if stored(false) != must.Get(stat(p.path("src/a.go"), false)).stamp {
		t.Error("the stamp was not refreshed")
	}
	p.want("")

	fine, coarse := status{changed: time.Unix(100, 1)}, status{changed: time.Unix(100, 0)}
	if fine.settled(time.Unix(100, 1e7)) || !fine.settled(time.Unix(101, 0)) || coarse.settled(time.Unix(102, 0)) {
		t.Error("a file is trusted within its tick, or not after it")
	}
}

func TestValuesAreStoredAsHashes(t *testing.T) {
	if bytes.Contains(must.Get(os.ReadFile(built(t).path(".dagrun/history.db"))), []byte("staging-value")) {
		t.Error("the database holds an env value")
	}
}

func TestDamagedRecordIsNone(t *testing.T) {
	whole := (&stored{state: state{sources: []file{{name: "a"}}}, output: "v1", hasOutput: true}).encode()
	for i := range len(whole) {
		flipped := []byte(whole)
		flipped[i] ^= 1
		for _, text := range []string{whole[:i], string(flipped)} {
			if _, ok := decodeStored(text); ok {
				t.Fatalf("damage at byte %d went unnoticed", i)
			}
		}
	}
}

func TestAGeneratedFileIsLookedAtAgainOnceAnythingHasRun(t *testing.T) {
	p := newProject(t, "src/a.go")
	p.ahead, p.Task.Generates = time.Hour, []string{"out"}
	p.run(func() { p.write("out", "made") })
	maker := new(p.Job)
	p.Job = scheduler.Job{Task: &plan.Task{ID: "use", Sources: []string{"src/a.go"}}, Producers: []*plan.Task{maker.Task}}
	p.run(func() {})
	p.with(false, func(c *Checker) {
		c.Preload()
		if !must.Get(c.Check(maker)).Fresh || !must.Get(c.Check(&p.Job)).Fresh {
			t.Fatal("both should be up to date")
		}
		c.Disturb()
		p.write("out", "made again")
		if got := must.Get(c.Check(&p.Job)).Reason; got != "out changed" {
			t.Errorf("reason = %q", got)
		}
	})
}
