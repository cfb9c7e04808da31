package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"example.com/dagrun/internal/must"
)

// TestMain makes the test binary the tool, when the test starts it.
func TestMain(m *testing.M) {
	if os.Getenv("BE_DEPLOYTOOL") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// rig is a fleet that already serves the site "old", and a folder to deploy from.
type rig struct {
	*testing.T
	dir, program, address string
	fleet                 *fleet
	// stallAt counts down the releases. The one that brings it to zero is made, and its reply never comes.
	stallAt atomic.Int32
	stalled chan struct{}
	uploads atomic.Int32
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir(), program: must.Get(os.Executable()), fleet: newFleet("a", "b", "c"), stalled: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.fleet.ServeHTTP(w, request)
		switch route := request.Method + " " + request.URL.Path; {
		case strings.HasPrefix(route, "PUT /artifacts/"):
			r.uploads.Add(1)
		case strings.HasPrefix(route, "PUT /releases/") && r.stallAt.Add(-1) == 0:
			_, _ = io.Copy(io.Discard, request.Body)
			close(r.stalled)
			<-request.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	r.address = server.Listener.Addr().String()
	r.pass(r.deploy("index.html", "old")...)
	return r
}

// deploy makes a site of one file, and returns the arguments that deploy it.
func (r *rig) deploy(name, content string) []string {
	site := r.TempDir()
	must.Pass(r, os.WriteFile(filepath.Join(site, name), []byte(content), 0o600))
	return []string{"deploy", "-yes", "-fleet", r.address, "-site", site}
}

func (r *rig) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(r.Context(), r.program, args...)
	command.Dir, command.Env = r.dir, []string{"BE_DEPLOYTOOL=1", "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	return command
}

func (r *rig) pass(args ...string) string {
	r.Helper()
	out, err := r.command(args...).CombinedOutput()
	if err != nil {
		r.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

func (r *rig) fail(want string, args ...string) {
	r.Helper()
	out, err := r.command(args...).CombinedOutput()
	must.Fail(r.T, err, "exit status 1")
	must.Contain(r, string(out), want)
}

// killHalfWay deploys the site "new", and kills the tool once the second host has been switched but before it hears so.
func (r *rig) killHalfWay() {
	r.stallAt.Store(2)
	command := r.command(r.deploy("index.html", "new")...)
	must.Pass(r, command.Start())
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	select {
	case err := <-ended:
		r.Fatalf("it ended by itself: %v", err)
	case <-r.stalled:
	}
	must.Pass(r, command.Process.Kill())
	<-ended
	r.serves("new new old", 5)
}

func (r *rig) serves(pages string, releases int) {
	r.Helper()
	var got []string
	for _, host := range r.fleet.hosts {
		reply := httptest.NewRecorder()
		r.fleet.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/hosts/"+host+"/site/", nil))
		got = append(got, strings.TrimSpace(reply.Body.String()))
	}
	slices.Sort(got[1:]) // those after the canary are promoted in any order
	must.Equal(r, strings.Join(got, " "), pages)
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	must.Equal(r, len(r.fleet.releases), releases)
	if releases == len(r.fleet.hosts) {
		must.Equal(r, len(r.fleet.artifacts), 1)
	}
}

// rebuild switches to a program whose file differs, as after a fix.
func (r *rig) rebuild() {
	code := must.Get(os.ReadFile(r.program))
	r.program = filepath.Join(r.TempDir(), "deploytool")
	// A process that another test starts meanwhile would inherit the open file, which then could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must.Pass(r, os.WriteFile(r.program, append(code, 0), 0o700))
}

func TestKillResumeUndo(t *testing.T) {
	r := newRig(t)
	r.killHalfWay()
	must.Contain(t, r.pass("resume", "-yes"), "/hosts/c/site/ serves")
	r.serves("new new new", 6) // the release that was repeated had the same key
	must.Equal(t, r.uploads.Load(), 2)
	must.Contain(t, r.pass("resume"), "nothing to do")

	r.fail("nobody is here to answer", "undo")
	r.pass("undo", "-yes")
	r.serves("old old old", 3)
	if page := r.pass("report"); !strings.Contains(page, "promote[c]") {
		t.Errorf("the report lacks a task: %.300s", page)
	}
}

func TestUndoAfterKill(t *testing.T) {
	r := newRig(t)
	r.killHalfWay()
	r.rebuild()
	r.pass("undo", "-yes")
	r.serves("old old old", 3)
}

func TestResumeAfterRebuild(t *testing.T) {
	r := newRig(t)
	r.killHalfWay()
	r.rebuild()
	r.fail("canary: the program changed", "resume", "-yes")
	r.fail(`its input "fleet"`, "resume", "-yes", "-keep", "-fleet", "another")
	r.serves("new new old", 5)
	r.pass("resume", "-yes", "-keep")
	r.serves("new new new", 6)
	must.Equal(t, r.uploads.Load(), 2)
}

func TestSickCanaryStopsTheRollout(t *testing.T) {
	r := newRig(t)
	r.fail("the site has no index.html", r.deploy("other.html", "new")...)
	r.serves("404 page not found old old", 4)
	r.pass("undo", "-yes")
	r.serves("old old old", 3)
}
