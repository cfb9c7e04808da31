package cluster_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/cache/cachetest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// twoMachines has a worker for the queue "build" and one for "ship", each with a checkout and a local cache of its own.
func twoMachines(t *testing.T, url string, write bool) *rig {
	t.Parallel()
	r := newRig(t, "")
	r.checkout(".", "src", "new")
	for _, queue := range []string{"build", "ship"} {
		r.work(cluster.WorkerOptions{Name: queue, Queues: []string{queue}, Dir: r.checkout(queue, "src", "new"), CacheWrite: write, Environ: []string{
			cache.DirVariable + "=" + t.TempDir(), cache.URLVariable + "=" + url, cache.TokenVariable + "=" + cachetest.Token,
		}})
	}
	return r
}

// What it builds differs each time and holds its checkout's path, so only the very files will do.
const buildAndShip = `cache: true
tasks:
- {id: build, queue: build, sources: [src], generates: [dist], run: 'mkdir -p dist; echo $$ $PWD >dist/app; echo built >>../trace'}
- {id: ship, queue: ship, dependencies: [build], matrix: {N: [1, 2, 3]}, sources: [dist], run: cp dist/app ../shipped$N}
`

func TestGeneratedFilesReachAnotherWorker(t *testing.T) {
	server := cachetest.Nginx(t)
	r := twoMachines(t, server.URL, true)
	for _, force := range []bool{false, true} {
		run := r.exec(buildAndShip, cluster.Options{Options: dagrun.Options{Force: force}}).wait(plan.Completed)
		must.Contain(t, run.texts(scheduler.Notice), "took the files of build from the shared cache")
		must.Equal(t, r.read("shipped1")+r.read("shipped3"), r.read("build/dist/app")+r.read("build/dist/app"))
	}

	// A task that is up to date offers its files again if the server has lost them.
	for _, path := range append(server.Objects(""), r.dir+"/ship/dist") {
		must.Pass(t, os.RemoveAll(path))
	}
	r.exec(buildAndShip, cluster.Options{}).wait(plan.Completed)
	must.Equal(t, r.read("trace"), "built\nbuilt\n")
}

func TestAWorkerThatCannotGetTheFilesSaysWhy(t *testing.T) {
	t.Run("no shared cache", func(t *testing.T) {
		must.Fail(t, twoMachines(t, "", false).exec(buildAndShip, cluster.Options{}).wait(plan.Failed).err, "the files of build", cache.URLVariable)
	})
	t.Run("for a task with no sources", func(t *testing.T) {
		careless := strings.Replace(buildAndShip, "sources: [dist], run: cp dist/app ../shipped$N", "run: 'true'", 1)
		must.Fail(t, twoMachines(t, "", false).exec(careless, cluster.Options{}).wait(plan.Failed).err, "the files of build")
	})
	t.Run("one that is only read", func(t *testing.T) {
		r := twoMachines(t, cachetest.Nginx(t).URL, false)
		must.Fail(t, r.exec(buildAndShip, cluster.Options{}).wait(plan.Failed).err, "the shared cache does not have them", "CacheWrite")
		r.exec(buildAndShip, cluster.Options{Options: dagrun.Options{CacheWrite: true}}).wait(plan.Completed)
	})
}

func TestFilesThatALaterTaskHasChangedAreNotFetchedAsTheyWere(t *testing.T) {
	const signed = `cache: true
tasks:
- {id: build, queue: build, sources: [src], generates: [app], run: cp src app}
- {id: sign, queue: %s, dependencies: [build], run: echo "-signed" >>app}
- {id: ship, queue: ship, dependencies: [build, sign], sources: [app], run: cp app ../shipped}`
	t.Run("elsewhere", func(t *testing.T) {
		r := twoMachines(t, cachetest.Nginx(t).URL, true)
		must.Fail(t, r.exec(fmt.Sprintf(signed, "build"), cluster.Options{}).wait(plan.Failed).err, "a later task has changed them")
	})
	t.Run("here", func(t *testing.T) {
		r := twoMachines(t, cachetest.Nginx(t).URL, true)
		r.exec(fmt.Sprintf(signed, "ship"), cluster.Options{}).wait(plan.Completed)
		must.Equal(t, r.read("shipped"), "new-signed\n")
	})
}
