//go:build unix

package watch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// rig is a project under watch. Its tasks stop at "hold" until the test releases them, if it has asked for that.
type rig struct {
	testing.TB
	dir, gate string
	events    chan scheduler.Event
	ended     chan error
	stop      func()
	// notices are all so far.
	notices string
}

const complaint scheduler.EventType = "complaint"

func newRig(t testing.TB, files ...string) *rig {
	r := &rig{TB: t, dir: t.TempDir(), gate: filepath.Join(t.TempDir(), "gate")}
	for i := 0; i < len(files); i += 2 {
		r.write(files[i], files[i+1])
	}
	return r
}

func (r *rig) options(targets ...string) engine.Options {
	hold := fmt.Sprintf(`BASH_FUNC_hold%%%%=() { if [ -p %[1]s ]; then echo held; read -r <%[1]s; fi; }`, r.gate)
	return engine.Options{
		Dir: r.dir, Targets: targets, OnFailure: scheduler.KeepGoing,
		Environ: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(r.gate), hold},
	}
}

func (r *rig) watch(targets ...string) *rig {
	ctx, cancel := context.WithCancel(r.Context())
	r.events, r.ended = make(chan scheduler.Event, 1<<14), make(chan error, 1)
	tell := func(e scheduler.Event) { r.events <- e }
	complain := func(err error) { tell(scheduler.Event{Type: complaint, Text: err.Error()}) }
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.ended <- Run(ctx, Config{
			File: r.path("plan.yaml"), Options: r.options(targets...), Tell: tell, Complain: complain,
			Show: func(opts engine.Options, run func(context.Context, engine.Options) error) {
				opts.OnEvent = tell
				if err := run(ctx, opts); errors.As(err, new(plan.Diagnostics)) {
					complain(err)
				}
			},
		})
	}()
	r.stop = func() { cancel(); <-done }
	r.Cleanup(r.stop)
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

// write saves as an editor does, by a rename, so that a change is one step however slow the machine is.
func (r *rig) write(name, text string) {
	must.Pass(r, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	must.Pass(r, os.WriteFile(r.gate+".new", []byte(text), 0o755))
	must.Pass(r, os.Rename(r.gate+".new", r.path(name)))
}

func (r *rig) sh(script string) {
	command := exec.Command("sh", "-ec", script)
	command.Dir = r.dir
	if out, err := command.CombinedOutput(); err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// until returns what happens before an event that done accepts: "/" for each run, the tasks that start, and "!" for a complaint.
func (r *rig) until(done func(scheduler.Event) bool) (happened []string) {
	r.Helper()
	for {
		select {
		case e := <-r.events:
			switch e.Type {
			case scheduler.RunStarted:
				happened = append(happened, "/")
			case scheduler.TaskStarted:
				happened = append(happened, e.Task)
			case complaint:
				happened, r.notices = append(happened, "!"), r.notices+e.Text
			case scheduler.Notice:
				r.notices += e.Text
			}
			if done(e) {
				return happened
			}
		case err := <-r.ended:
			r.Fatalf("the watch ended with %v, after %v", err, happened)
		case <-time.After(time.Minute):
			r.Fatalf("nothing more happened after %v", happened)
		}
	}
}

// expect checks all that happens until the watch waits again. A run that should not have happened shows in the next call.
func (r *rig) expect(want string) {
	r.Helper()
	got := r.until(func(e scheduler.Event) bool { return e.Type == scheduler.WatchWaiting })
	for start, i := 0, 0; i <= len(got); i++ { // the tasks of a run may start in any order
		if i == len(got) || got[i] == "/" {
			slices.Sort(got[start:i])
			start = i + 1
		}
	}
	if strings.Join(got, " ") != want {
		r.Fatalf("got %q, want %q; notices: %s", strings.Join(got, " "), want, r.notices)
	}
}

// whileHeld calls start, and then edit once a task holds.
func (r *rig) whileHeld(start, edit func()) {
	r.Helper()
	must.Pass(r, syscall.Mkfifo(r.gate, 0o600))
	start()
	r.until(func(e scheduler.Event) bool { return e.Type == scheduler.TaskOutput && e.Text == "held\n" })
	gate := must.Get(os.OpenFile(r.gate, os.O_WRONLY, 0))
	edit()
	must.Pass(r, os.Remove(r.gate))
	must.Get(gate.WriteString("\n"))
	must.Pass(r, gate.Close())
}

const packages = `tasks:
  - {id: lib, sources: [lib/**/*.txt], generates: out/lib, run: "mkdir -p out; date +%N$$ >out/lib; hold"}
  - {id: app, dependencies: lib, sources: [app, out/lib], generates: out/app, run: "echo $$ >out/app"}
  - {id: docs, after: lib, sources: docs/deep/*.md, run: "true"}`

func TestAChangeRunsOnlyWhatItMakesInvalid(t *testing.T) {
	t.Parallel()
	r := newRig(t, "plan.yaml", packages, "lib/a.txt", "", "app/main", "", "docs/deep/a.md", "").watch()
	r.expect("/ app docs lib")
	r.write("lib/a.txt", "1")
	r.expect("/ app lib")
	r.write("lib/other.c", "")
	r.write("app/.main.swp", "")
	r.write("docs/deep/a.md", "1")
	r.expect("/ docs")
	r.sh("rm app/.main.swp app/main")
	r.expect("/ app")
}

func TestATaskThatIsOnlyAfterABuildFollowsItsFiles(t *testing.T) {
	t.Parallel()
	r := newRig(t, "plan.yaml", `tasks:
  - {id: build, sources: src, generates: dist, run: "mkdir -p dist; cp src dist/app"}
  - {id: test, after: build, sources: dist, run: "true"}
  - {id: report, dependencies: test, sources: plan.yaml, run: "true"}`, "src", "1").watch()
	r.expect("/ build report test")
	r.write("src", "2")
	r.expect("/ build report test")
}

func TestFoldersThatComeAndGoAreFollowed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "plan.yaml", packages, "lib/a.txt", "", "app/main", "", "spare/x/y/b.txt", "", "next/deep/a.md", "").watch()
	r.expect("/ app docs lib")
	r.sh("mv next docs")
	r.expect("/ docs")
	r.sh("mv spare/x lib/x")
	r.expect("/ app lib")
	r.sh("mv lib/x lib/z")
	r.expect("/ app lib")
	r.write("lib/z/y/b.txt", "1")
	r.expect("/ app lib")
	r.sh("mv lib/z spare/z")
	r.expect("/ app lib")
	r.write("spare/z/y/b.txt", "2")
	r.write("docs/deep/a.md", "1")
	r.expect("/ docs")
	r.sh("ln -s ../spare/z lib/link")
	r.expect("/ app lib")
	r.write("spare/z/y/b.txt", "3")
	r.expect("/ app lib")
	r.sh("rm lib/link")
	r.expect("/ app lib")
}

func TestAnEditDuringARunIsNotLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, "plan.yaml", packages, "lib/a.txt", "", "app/main", "", "docs/deep/a.md", "").watch()
	r.expect("/ app docs lib")
	for n := range 2 * maxStreak { // a person who keeps saving is no loop
		r.whileHeld(func() { r.write("lib/a.txt", fmt.Sprint("before", n)) }, func() { r.write("lib/a.txt", fmt.Sprint("during", n)) })
		r.expect("app / app lib")
	}
	// One that a task has yet to read needs no other run. One to a task that is not in the run does.
	r.whileHeld(func() { r.write("lib/a.txt", "1") }, func() { r.write("app/main", "1") })
	r.expect("app")
	r.whileHeld(func() { r.write("lib/a.txt", "2") }, func() { r.write("docs/deep/a.md", "1") })
	r.expect("app / docs")
}

func TestAFormatterDoesNotStartItself(t *testing.T) {
	t.Parallel()
	r := newRig(t, "src/a", "text", "plan.yaml", `tasks:
  - {id: format, sources: src, generates: src, run: "echo $$ >>src/a"}
  - {id: test, dependencies: format, run: "hold;"}`).watch()
	r.expect("/ format test")
	r.whileHeld(func() { r.write("src/a", "1") }, func() { r.write("src/a", "2") })
	r.expect("/ format test")
}

func TestScriptsDotenvFilesAndIncludesAreInputs(t *testing.T) {
	t.Parallel()
	r := newRig(t, "x", "", "tools/a.sh", "", "tools/b.sh", "", "Makefile", "", "sub/plan.yaml", `tasks: [{id: c, sources: ../x, run: "true"}]`, "plan.yaml", `dotenv: all.env
tasks:
  - {id: a, sources: x, run: "sh tools/a.sh"}
  - {id: b, sources: x, dotenv: conf/b.env, run: "true"}
  - {id: recipe, sources: x, run: "true || make"}
  - {id: late, sources: x, run: "sh late.sh"}
  - {id: sub, plan: sub/plan.yaml}`).watch()
	r.expect("/ a b late recipe sub/c")
	r.write("late.sh", "")
	r.expect("/ late")
	r.write("tools/a.sh", ". tools/b.sh")
	r.expect("/ a")
	r.write("tools/b.sh", "true")
	r.expect("/ a")
	r.write("Makefile", "all:")
	r.expect("/ recipe")
	r.write("conf/b.env", "A=1")
	r.expect("/ b")
	r.write("all.env", "B=1")
	r.expect("/ a b late recipe sub/c")
	r.write("sub/plan.yaml", `tasks: [{id: c, sources: ../x, run: "true; true"}]`)
	r.expect("/ sub/c")
}

func TestSourcesThatOnlyARunKnowsAreFollowed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "list", "a", "a/f", "", "b/f", "", "plan.yaml", `tasks:
  - {id: list, sources: list, cutoff: true, run: cat list}
  - {id: t, matrix: {P: "${{ tasks.list.output }}"}, sources: "${{ matrix.P }}", run: "true"}`).watch()
	r.expect("/ list t[a]")
	r.write("a/f", "1")
	r.expect("/ t[a]")
	r.write("list", "b")
	r.expect("/ list t[b]")
	r.write("a/f", "2")
	r.write("b/f", "1")
	r.expect("/ t[b]")
}

func TestAFailureOrAnInvalidPlanDoesNotEndIt(t *testing.T) {
	t.Parallel()
	const good = `tasks: [{id: a, sources: a, run: grep -q ok a}, {id: b, dependencies: a, sources: b, run: "true"}]`
	r := newRig(t, "plan.yaml", "tasks: [", "a", "", "b", "").watch()
	r.expect("!")
	r.write("plan.yaml", good)
	r.expect("/ a")
	r.write("a", "ok")
	r.expect("/ a b")
	r.write("plan.yaml", `tasks: [{id: new, plan: new/plan.yaml}]`)
	r.expect("!")
	r.write("b", "1")
	r.write("new/plan.yaml", `tasks: [{id: a, run: "true", undo: "true"}]`)
	r.expect("!")
	must.Contain(t, r.notices, `task "new/a" has "undo"`)
	r.write("plan.yaml", good)
	r.expect("/ b")
}

func TestLastingEffectsAreRefused(t *testing.T) {
	t.Parallel()
	for _, field := range []string{"once: true", "confirm: Sure", "undo: x", "fallback: [{id: f, run: x, once: true}]"} {
		r := newRig(t, "plan.yaml", `tasks: [{id: a, run: x, `+field+`}, {id: b, dependencies: a, run: x}, {id: c, run: "true"}]`)
		must.Contain(t, <-r.watch("b").ended, "must not run at every save")
		r.watch("c").expect("/ c")
	}
}

func TestATaskWithNoSourcesFollowsTheProject(t *testing.T) {
	t.Parallel()
	r := newRig(t, ".gitignore", "build\n", "src/a", "", "build/old", "", "plan.yaml", `tasks:
  - {id: gen, sources: plan.yaml, generates: gen, run: "echo $$ >gen"}
  - {id: test, run: "echo $$ >>ran; echo $$ >build/x; hold"}`)
	r.sh("git init -q --template=")
	r.watch().expect("/ gen test")
	must.Contain(t, r.notices, "ran appeared during the run")
	r.write("build/old", "1")
	r.write("gen", "")
	r.write("src/new/b", "")
	r.expect("/ test")
	r.whileHeld(func() { r.write("src/new/b", "1") }, func() { r.write("src/a", "1") })
	r.expect("/ test")
	r.sh("mv src/new build/")
	r.expect("/ test")
}

func TestANewFileIsAPersonsOnceTheyEditIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a", "", "plan.yaml", `tasks:
  - {id: db, service: true, run: "touch db.log; exec sleep 600", check: test -e db.log}
  - {id: test, dependencies: db, run: "hold;"}`).watch()
	r.expect("/ db test")
	r.whileHeld(func() { r.write("a", "1") }, func() { r.write("new", "") })
	r.expect("")
	r.write("db.log", "a line")
	r.write("new", "1")
	var last scheduler.Event
	r.until(func(e scheduler.Event) bool { last = e; return e.Type == scheduler.WatchChanged })
	must.Equal(t, last.Text, "new changed")
}

func TestARunThatChangesItsOwnInputDoesNotLoop(t *testing.T) {
	t.Parallel()
	for _, sources := range []string{"", "sources: '*', "} {
		r := newRig(t, "log", "", "a", "", "plan.yaml", `tasks: [{id: t, `+sources+`run: "echo x >>log"}]`).watch()
		r.expect(strings.TrimSpace(strings.Repeat("/ t ", maxStreak+1)))
		must.Contain(t, r.notices, "each run changes log")
		r.write("a", "1")
		r.expect("/ t")
	}
}

func TestAServiceRestartsOnlyAfterAGoodRebuild(t *testing.T) {
	t.Parallel()
	const text = `tasks:
  - {id: db, service: true, run: "echo $$ >db.pid; exec sleep 600", check: test -s db.pid}
  - {id: build, sources: src, generates: bin, run: "grep -q ok src; cp src bin"}
  - {id: web, dependencies: [db, build], service: true, run: "echo $$ >web.pid; exec sleep 600", check: kill -0 $(cat web.pid)}
  - {id: test, dependencies: web, sources: tests, run: "true"}`
	r := newRig(t, "plan.yaml", text, "src", "ok", "tests", "").watch()
	pid := func(name string) (pid int) {
		must.Get(fmt.Sscan(string(must.Get(os.ReadFile(r.path(name+".pid")))), &pid))
		return pid
	}
	isUp := func(pid int) bool { return syscall.Kill(pid, 0) == nil }
	wait := func() { r.until(func(e scheduler.Event) bool { return e.Type == scheduler.WatchWaiting }) }
	wait()
	db, web := pid("db"), pid("web")
	for _, edit := range [][2]string{{"tests", "1"}, {"src", "bad"}, {"plan.yaml", "tasks: ["}, {"plan.yaml", text}} {
		r.write(edit[0], edit[1])
		wait()
		must.Equal(t, isUp(db) && isUp(web), true)
	}
	r.write("src", "ok again")
	wait()
	must.Equal(t, isUp(db) && !isUp(web) && isUp(pid("web")), true)

	// One that has died is told of, and is back after any change. One that leaves the plan is stopped.
	must.Pass(t, syscall.Kill(pid("web"), syscall.SIGKILL))
	r.until(func(e scheduler.Event) bool { return e.Type == scheduler.TaskFailed && e.Task == "web" })
	r.write("tests", "2")
	wait()
	must.Equal(t, isUp(pid("web")), true)
	withoutWeb, _, _ := strings.Cut(text, "  - {id: web")
	r.write("plan.yaml", withoutWeb)
	wait()
	must.Equal(t, isUp(db) && !isUp(pid("web")), true)
	r.stop()
	must.Equal(t, isUp(db), false)
}

func TestItsRunsArePrunedAndLeaveAPersonsAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a", "", "plan.yaml", `tasks:
  - {id: build, sources: a, run: "true"}
  - {id: deploy, dependencies: build, run: test -e ready, undo: touch undone}`)
	failed, err := engine.Exec(t.Context(), must.Get(plan.Load(r.path("plan.yaml"))), r.options())
	must.Contain(t, err, "deploy")
	r.watch("build").expect("/")
	for n := range keptRuns + 3 {
		r.write("a", fmt.Sprint(n))
		r.expect("/ build")
	}
	r.stop()
	store := journal.Store{Dir: r.path(journal.DefaultFolder)}
	must.Equal(t, len(must.Get(store.List(0))), keptRuns+1)
	_, _, err = store.Prune(journal.Selector{}, 1, 0, false)
	must.Pass(t, err)

	r.write("ready", "")
	must.Equal(t, must.Get(engine.Resume(t.Context(), engine.Which{}, r.options())).RunID, failed.RunID)
	opts := r.options()
	opts.Yes = true
	must.Equal(t, must.Get(engine.Undo(t.Context(), engine.Which{}, opts)).RunID, failed.RunID)
}

// A task that nothing has touched is taken on trust, but not if another run has done it since, nor for what it generates.
func TestOtherRunsAndLostOutputsAreNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "plan.yaml", `{params: {P: a}, tasks: [{id: lib, sources: lib, generates: out, run: "echo $P >out"},
  {id: app, dependencies: lib, sources: app, run: "true"}]}`, "lib", "", "app", "").watch()
	r.expect("/ app lib")
	r.sh("rm out")
	r.write("app", "1")
	r.expect("/ app lib")
	other := r.options("lib")
	other.Params = map[string]string{"P": "b"}
	must.Get(engine.Exec(t.Context(), must.Get(plan.Load(r.path("plan.yaml"))), other))
	r.write("app", "2")
	r.expect("/ app lib")
}

func TestALimitSaysWhatToRaise(t *testing.T) {
	must.Contain(t, explain(syscall.ENOSPC, "linux"), "fs.inotify.max_user_watches")
	must.Contain(t, explain(fmt.Errorf("wrapped: %w", syscall.EMFILE), "linux"), "fs.inotify.max_user_instances")
	must.Contain(t, explain(syscall.EMFILE, "darwin"), "ulimit -n")
}

// BenchmarkSaveToStart times a save until its task starts, among 60 packages of 100 files, each of which needs up to three others.
func BenchmarkSaveToStart(b *testing.B) {
	const count = 60
	for name, edited := range map[string]int{"first": 0, "last": count - 1} {
		b.Run(name, func(b *testing.B) {
			r, root := newRig(b), "tasks:\n"
			for n := range count {
				text, needs := "tasks:\n", []string{}
				for _, other := range slices.Compact([]int{n - 1, n / 2, n / 3}) {
					if other >= 0 && other < n {
						text, needs = text+fmt.Sprintf("  - {id: p%d, plan: ../p%[1]d/plan.yaml}\n", other), append(needs, fmt.Sprintf("p%d/build", other))
					}
				}
				r.write(fmt.Sprintf("p%d/plan.yaml", n), text+fmt.Sprintf(`  - {id: build, dependencies: [%s], sources: src, generates: out, run: touch out}
  - {id: test, dependencies: build, sources: src, stateless: true, run: "true"}`, strings.Join(needs, ", ")))
				root += fmt.Sprintf("  - {id: p%d, plan: p%[1]d/plan.yaml}\n", n)
				for file := range 100 {
					r.write(fmt.Sprintf("p%d/src/d%d/f%d", n, file%5, file), "text")
				}
			}
			r.write("plan.yaml", root)
			isWaiting := func(e scheduler.Event) bool { return e.Type == scheduler.WatchWaiting }
			r.watch().until(isWaiting)
			for n := 0; b.Loop(); n++ {
				r.write(fmt.Sprintf("p%d/src/d0/f0", edited), fmt.Sprint(n))
				r.until(func(e scheduler.Event) bool { return e.Type == scheduler.TaskStarted })
				b.StopTimer()
				r.until(isWaiting)
				b.StartTimer()
			}
		})
	}
}
