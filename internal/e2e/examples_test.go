//go:build unix

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

// copyOfExample is a project that holds an example, less the state that a run of it in the repository may have left.
func copyOfExample(t *testing.T, name string) *project {
	t.Parallel()
	p := newProject(t, "")
	must.Pass(t, os.Remove(p.path("plan.yaml")))
	must.Pass(t, os.CopyFS(p.dir, os.DirFS(filepath.Join("../../examples", name))))
	for _, left := range []string{".dagrun", "site"} {
		must.Pass(t, os.RemoveAll(p.path(left)))
	}
	return p
}

func TestQuickstartRecoversOnEveryRun(t *testing.T) {
	p := copyOfExample(t, "quickstart")
	for range 2 {
		p.succeeds(p.exec(dagrun.Options{}))
		p.wantStatus("publish", plan.Replaced)
		if primes := strings.Fields(p.read("out/site/primes.txt")); len(primes) != 4203 || primes[0] != "2" {
			t.Errorf("published %d primes, from %s", len(primes), primes[0])
		}
	}
}

func TestReleaseBuildsOnlyWhatChanged(t *testing.T) {
	slow(t)
	p := copyOfExample(t, "release")
	builds := []string{"build[darwin,arm64]", "build[linux,amd64]", "build[linux,arm64]"}
	version := dagrun.Options{Params: map[string]string{"VERSION": "1.2.0"}}
	version.Environ = []string{"GOFLAGS=-buildvcs=false"} // not the -race of these tests, which needs cgo
	p.succeeds(p.exec(version))
	p.wantStarted(slices.Concat(builds, []string{"checksums", "vet"})...)

	var sums string
	for _, platform := range []string{"darwin-arm64", "linux-amd64", "linux-arm64"} {
		name := "hello-" + platform + ".tar.gz"
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(p.read("dist/"+name))), name)
	}
	p.wantFile("dist/SHA256SUMS", sums)
	if native := runtime.GOOS + "-" + runtime.GOARCH; strings.Contains(sums, native) {
		if said, err := exec.Command(p.path("dist/" + native + "/hello")).CombinedOutput(); string(said) != "hello 1.2.0\n" {
			t.Errorf("the program said %q: %v", said, err)
		}
	}

	p.succeeds(p.exec(version))
	p.wantStarted()

	must.Pass(t, os.Remove(p.path("dist/hello-linux-arm64.tar.gz")))
	p.succeeds(p.exec(version))
	if started := p.started(); !slices.Contains(started, builds[2]) || slices.Contains(started, builds[1]) {
		t.Errorf("after one archive was deleted, %q ran", started)
	}
}

// ask returns what the service at a URL answers, or "" if nothing listens.
func ask(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body))
}

func TestDeployPromotesAndTakesBack(t *testing.T) {
	slow(t)
	p := copyOfExample(t, "deploy")
	deploy := func(version, mode string) dagrun.Options {
		return dagrun.Options{Params: map[string]string{"VERSION": version, "MODE": mode}, Yes: true, UndoOnFailure: true}
	}
	wantLive := func(version string) (url string) {
		t.Helper()
		url = p.read("site/live.url")
		if got := ask(url); got != version {
			t.Fatalf("%q is live, want %s", got, version)
		}
		p.wantNoFile("site/lock")
		return url
	}
	p.succeeds(p.exec(deploy("v1", "healthy")))
	first := wantLive("v1")

	p.fails(p.exec(deploy("v2", "sick")), "its check failed")
	wantLive("v1")
	p.wantNoFile("site/db/v2")
	p.wantNoFile("site/v2.url")

	p.succeeds(p.exec(deploy("v3", "healthy")))
	third := wantLive("v3")
	p.succeeds(p.undo(dagrun.Options{Yes: true}))
	wantLive("v1")
	p.wantNoFile("site/db/v3")
	must.Eventually(t, "v3 to stop", func() bool { return ask(third) != "v3" })

	p.succeeds(p.exec(dagrun.Options{Targets: []string{"stop"}}))
	must.Eventually(t, "v1 to stop", func() bool { return ask(first) != "v1" })
}

func TestMonorepoRebuildsWhatAnEditReaches(t *testing.T) {
	p := copyOfExample(t, "monorepo")
	shop := dagrun.Options{Params: map[string]string{"TITLE": "Shop"}}
	p.succeeds(p.exec(shop))
	p.wantStarted("api/build", "api/test", "bundle", "lib/build", "lib/test", "web/build", "web/test")
	p.wantFile("web/dist/index.md", "# Shop\n- tea: 2.50\n- bun: 1.99\n")

	p.succeeds(p.exec(shop))
	p.wantStarted()

	p.write("web/items.txt", "tea 250\n")
	p.succeeds(p.exec(shop))
	p.wantStarted("bundle", "web/build", "web/test")

	p.write("lib/src/zero.sh", "zero() { price 0; }\n")
	p.succeeds(p.exec(dagrun.Options{Targets: []string{"api/test"}}))
	p.wantStarted("api/build", "api/test", "lib/build", "lib/test")
}
