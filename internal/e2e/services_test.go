//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc/proctest"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func TestDatabaseIsMigratedTestedAndStoppedThroughAFailure(t *testing.T) {
	slow(t)
	_, missing := exec.LookPath("postgres")
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); missing != nil && debian == nil {
		t.Skip("needs the Postgres server, which is neither on PATH nor in /usr/lib/postgresql; .ci/run installs it")
	}
	p := copyOfExample(t, "database")
	wantStopped := func(times int) {
		t.Helper()
		log := must.Get(os.ReadFile(journal.Store{Dir: p.path(".dagrun")}.LogPath(p.result.RunID, "db", false)))
		must.Equal(t, strings.Count(string(log), "database system is shut down"), times)
		if _, err := os.Stat(p.result.Task("cluster").Output); !os.IsNotExist(err) || p.result.Task("cluster").Output == "" {
			t.Errorf("the database's folder is still there: %v", err)
		}
	}
	const migration = "migrations/002_transfer.sql"
	right := p.read(migration)
	p.write(migration, strings.Replace(right, "balance + amount", "balance + 1", 1))
	p.fails(p.exec(dagrun.Options{}), `"test[transfers]"`)
	must.Contain(t, p.result.Failures[0].Tail, "the payee was not paid")
	wantStopped(1)

	p.write(migration, right)
	p.succeeds(p.resume(dagrun.Options{}))
	p.wantStarted("cluster", "db", "migrate", "test[accounts]", "test[transfers]")
	wantStopped(2)
}

// serveScript notes its start and its stop, and prints each line that is added to NAME.say.
const serveScript = `trap 'echo "stop $1" >>ran; rm "$1.pid"; exit' TERM
touch "$1.say"
tail -n 0 -f "$1.say" &
echo "start $1" >>ran
echo $$ >"$1.pid"
wait`

// keeper is a project whose services outlive its runs.
type keeper struct {
	*project
	services *runner.Services
	mu       sync.Mutex
	told     []scheduler.Event
}

func newKeeper(t *testing.T, planFile string) *keeper {
	t.Parallel()
	k := &keeper{project: newProject(t, planFile)}
	k.write("serve.sh", serveScript)
	k.services = runner.NewServices(func(e scheduler.Event) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.told = append(k.told, e)
	})
	t.Cleanup(k.services.Close)
	return k
}

// run does one run, and checks what was started and stopped during it.
func (k *keeper) run(want ...string) (*engine.Result, error) {
	k.t.Helper()
	k.write("ran", "")
	opts := agent.From(k.watched(dagrun.Options{Targets: []string{"web", "test"}, Environ: []string{"API_TOKEN=Zq7-not-to-be-shown"}})).Options
	opts.Services = k.services
	result, err := engine.Exec(k.t.Context(), must.Get(plan.Load(k.path("plan.yaml"))), opts)
	k.wantRan(want...)
	return result, err
}

func (k *keeper) wantRan(want ...string) {
	k.t.Helper()
	must.Equal(k.t, strings.ReplaceAll(strings.TrimSpace(k.read("ran")), "\n", ", "), strings.Join(want, ", "))
}

func (k *keeper) wasTold(kind scheduler.EventType, task, text string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.ContainsFunc(k.told, func(e scheduler.Event) bool {
		return e.Type == kind && e.Task == task && strings.Contains(e.Text+e.Error, text)
	})
}

func (k *keeper) pidOf(name string) int {
	return must.Get(strconv.Atoi(strings.TrimSpace(k.read(name + ".pid"))))
}

const keptPlan = `
tasks:
  - {id: build, sources: code, generates: built, run: 'grep -v broken code >next && mv next built'}
  - {id: db, service: true, sources: schema, run: bash serve.sh db, check: test -s db.pid}
  - {id: web, service: true, dependencies: [build, db], run: bash serve.sh web, check: test -s web.pid, cleanup: echo clean web >>ran}
  - {id: test, dependencies: web, sources: code, run: echo test >>ran}`

func TestKeptServicesRestartOnlyAfterTheirRebuildHasPassed(t *testing.T) {
	k := newKeeper(t, keptPlan)
	k.write("code", "one\n")
	k.write("schema", "one\n")
	must.Get(k.run("start db", "start web", "test"))
	if result := must.Get(k.run()); !result.Task("web").Cached || !result.Task("test").Cached {
		t.Errorf("with nothing changed: %+v, %+v", result.Task("web"), result.Task("test"))
	}

	k.write("code", "broken\n")
	_, err := k.run()
	k.fails(err, `"build"`)
	must.Equal(t, strings.Join(k.services.Running(), " "), "db web")

	k.write("code", "two\n")
	must.Get(k.run("stop web", "clean web", "start web", "test"))
	k.write("schema", "two\n")
	must.Get(k.run("stop web", "clean web", "stop db", "start db", "start web", "test"))

	pids := []int{k.pidOf("db"), k.pidOf("web")}
	k.write("ran", "")
	k.services.Close()
	k.wantRan("stop web", "clean web", "stop db")
	if alive := proctest.Alive(pids...); len(alive) > 0 || !k.wasTold(scheduler.ServiceStopped, "db", "") {
		t.Errorf("%v are alive, and the owner was told %v", alive, k.told)
	}
}

func TestTheOwnerOfKeptServicesHearsFromThemBetweenRuns(t *testing.T) {
	k := newKeeper(t, keptPlan)
	k.write("code", "one\n")
	k.write("schema", "one\n")
	must.Get(k.run("start db", "start web", "test"))
	last := must.Get(k.run())

	say := must.Get(os.OpenFile(k.path("web.say"), os.O_WRONLY|os.O_APPEND, 0))
	defer say.Close()
	must.Eventually(t, "the owner to get the output", func() bool {
		must.Get(say.WriteString("hello Zq7-not-to-be-shown\n"))
		return k.wasTold(scheduler.TaskOutput, "web", "hello ***")
	})
	must.Contain(t, string(must.Get(os.ReadFile(journal.Store{Dir: k.path(".dagrun")}.LogPath(last.RunID, "web", false)))), "hello ***")

	pid := k.pidOf("web")
	must.Pass(t, os.Remove(k.path("web.pid")))
	must.Pass(t, syscall.Kill(pid, syscall.SIGKILL))
	must.Eventually(t, "the owner to hear of the death", func() bool {
		return k.wasTold(scheduler.TaskFailed, "web", "SIGKILL") && k.wasTold(scheduler.CleanupFinished, "web", "")
	})
	must.Get(k.run("start web", "test"))
}

func TestAKeptServiceDoesNotOutliveWhatItIsBuiltOn(t *testing.T) {
	k := newKeeper(t, `
tasks:
  - {id: folder, run: "true", cleanup: echo remove >>ran}
  - {id: web, service: true, dependencies: folder, run: bash serve.sh web, check: test -s web.pid}
  - {id: test, group: true}`)
	must.Get(k.run("start web", "stop web", "remove"))
	if !slices.ContainsFunc(k.events, func(e scheduler.Event) bool { return strings.Contains(e.Text, "built on folder") }) {
		t.Error("no notice says why")
	}
}

func TestARepairOfAServicesSourceRestartsItAndIsUnverified(t *testing.T) {
	const yaml = `
tasks:
  - {id: api, service: true, sources: fee.txt, run: cp fee.txt held; exec bash serve.sh api, check: test -s api.pid}
  - {id: seed, dependencies: api, sources: serve.sh, run: echo seed >>ran}
  - {id: test, dependencies: seed, run: echo test >>ran; if grep unreachable held; then exit 1; fi}`
	r := newFees(t)
	r.write("serve.sh", serveScript)
	r.write(".gitignore", "ran\nheld\napi.*\n")
	r.commit(yaml).gives(edit("fee.txt", "unreachable\n", ""))
	r.says(repairReply("fix"))
	questions := r.answersApprovals(true)
	r.replan(yaml).succeeds()
	if patch := (*questions)[0].Patch; patch.Verified || !strings.Contains(patch.Caveat, `needs the service "api"`) {
		t.Errorf("verified %v, with the caveat %q", patch.Verified, patch.Caveat)
	}
	r.wantFile("ran", "start api seed test stop api start api seed test stop api")
}

func TestAServiceThatNeverStartsCanBeRepaired(t *testing.T) {
	const yaml = `
tasks:
  - {id: api, service: true, run: if grep unreachable fee.txt; then exit 1; fi; exec bash serve.sh api, check: test -s api.pid}
  - {id: all, group: true, dependencies: api}
  - {id: test, dependencies: all, run: echo test >>ran}`
	r := newFees(t)
	r.write("serve.sh", serveScript)
	r.write(".gitignore", "ran\napi.*\n")
	r.commit(yaml).gives(edit("fee.txt", "unreachable\n", ""))
	r.says(repairReply("fix"))
	r.answersApprovals(true)
	r.replan(yaml).succeeds()
	r.wantFile("ran", "start api test stop api")
}

// The survey of a resume takes a task that is done again to give its old result, so it cannot foresee this need.
func TestAServiceThatIsNeededAgainLateHasItsDependentsDoneAgain(t *testing.T) {
	t.Parallel()
	p := newProject(t, `
tasks:
  - {id: db, service: true, run: bash serve.sh db, check: test -s db.pid}
  - {id: migrate, dependencies: db, sources: serve.sh, run: echo migrate >>ran}
  - {id: stamp, sources: version, cutoff: true, run: cat version}
  - {id: report, dependencies: [stamp, migrate], sources: serve.sh, run: echo report >>ran}
  - {id: lint, after: report, run: test -e fixed}`)
	p.write("serve.sh", serveScript)
	p.write("version", "1")
	p.fails(p.exec(dagrun.Options{}), "lint")
	p.write("version", "2")
	p.write("fixed", "")
	p.write("ran", "")
	p.succeeds(p.resume(dagrun.Options{}))
	p.wantFile("ran", "start db\nmigrate\nreport\nstop db\n")
}
