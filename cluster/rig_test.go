package cluster_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/rogpeppe/go-internal/testscript"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"

	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/cli"
	"example.com/dagrun/internal/cli/clustercli"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const testKey = "0123456789abcdef0123456789abcdef"

// shared is the server of every test that does not stop its own. Each test has a cluster of its own name on it.
var shared struct {
	once   sync.Once
	server *testsuite.DevServer
	err    error
}

type suite struct{ *testing.M }

func (s suite) Run() int {
	status := s.M.Run()
	if shared.server != nil {
		_ = shared.server.Stop()
	}
	return status
}

// TestMain puts dagrun-cluster on PATH, as this binary under that name.
func TestMain(m *testing.M) {
	testscript.Main(suite{m}, map[string]func(){
		"dagrun-cluster": func() { os.Exit(cli.Execute(clustercli.Root(), os.Args[1:])) },
	})
}

func temporalProgram(t *testing.T) string {
	program, err := exec.LookPath("temporal")
	if err != nil {
		t.Skip(`this test needs a Temporal server, and "temporal" is not on PATH; conda-forge has it as temporalio-cli`)
	}
	if testing.Short() {
		t.Skip("starting a Temporal server is slow")
	}
	return program
}

var quiet = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

// startServer listens on loopback: at address, or on a free port. With no database it keeps its state in memory.
func startServer(program, address, database string) (*testsuite.DevServer, error) {
	return testsuite.StartDevServer(context.Background(), testsuite.DevServerOptions{
		ExistingPath: program, DBFilename: database, Stdout: io.Discard, Stderr: io.Discard,
		ClientOptions: &client.Options{HostPort: address, Logger: quiet},
	})
}

func sharedServer(t *testing.T) *testsuite.DevServer {
	program := temporalProgram(t)
	shared.once.Do(func() { shared.server, shared.err = startServer(program, "", "") })
	must.Pass(t, shared.err)
	return shared.server
}

// rig is one test's cluster, and the folder that its workers share.
type rig struct {
	*cluster.Cluster
	t       *testing.T
	config  cluster.Config
	dir     string
	workers int
}

func newRig(t *testing.T, key string) *rig { return rigAt(t, sharedServer(t).FrontendHostPort(), key) }

func rigAt(t *testing.T, address, key string) *rig {
	r := &rig{t: t, dir: t.TempDir(), config: cluster.Config{Temporal: client.Options{HostPort: address, Identity: "client"}, Name: uuid.NewString(), Key: key}}
	r.Cluster = r.dial(r.config)
	return r
}

func (r *rig) dial(config cluster.Config) *cluster.Cluster {
	c, err := cluster.Dial(r.t.Context(), config)
	must.Pass(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func environ(more ...string) []string { return append(more, "PATH="+os.Getenv("PATH")) }

// work starts a worker in this process, until the test ends or stop is called.
func (r *rig) work(opts cluster.WorkerOptions) (stop func()) {
	r.workers++
	ctx, cancel := context.WithCancel(r.t.Context())
	opts.Name, opts.Dir = cmp.Or(opts.Name, fmt.Sprint("worker", r.workers)), cmp.Or(opts.Dir, r.dir)
	opts.Environ, opts.Abandon = environ(opts.Environ...), ctx.Done()
	c, ended := r.dial(r.config), make(chan error)
	go func() { ended <- c.Work(ctx, opts) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must.Pass(r.t, <-ended)
	})
	r.t.Cleanup(stop)
	return stop
}

// checkout makes a folder below the submitter's, with files given as a name and its content in turn.
func (r *rig) checkout(name string, files ...string) string {
	dir := filepath.Join(r.dir, name)
	must.Pass(r.t, os.MkdirAll(dir, 0o700))
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		must.Pass(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
		must.Pass(r.t, os.WriteFile(path, []byte(file[1]), 0o600))
	}
	return dir
}

// awaitWorkers returns once the server lists so many workers on the default queue.
func (r *rig) awaitWorkers(count int) {
	eventually(r.t, "the workers", func() bool {
		workers, _ := cluster.AllWorkers(r.Cluster, r.t.Context(), cluster.DefaultQueue)
		return len(workers) >= count
	})
}

// spawn starts a worker that can be killed. Its tasks find its process id in $PPID.
func (r *rig) spawn(env ...string) *os.Process {
	command := exec.Command("dagrun-cluster", "worker", "--slots", "4", "--cluster", r.config.Name)
	command.Dir, command.Env = r.dir, environ(append(env, "HOME="+r.dir, "TEMPORAL_ADDRESS="+r.config.Temporal.HostPort)...)
	must.Pass(r.t, command.Start())
	r.t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	return command.Process
}

func (r *rig) read(name string) string { return readFile(r.dir, name) }

func readFile(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

func (r *rig) touch(name string) {
	must.Pass(r.t, os.WriteFile(filepath.Join(r.dir, name), nil, 0o600))
}

func (r *rig) await(name string) {
	eventually(r.t, "the file "+name, func() bool { return r.read(name) != "" })
}

// watched is a run that goes on beside its test.
type watched struct {
	t      *testing.T
	cancel context.CancelFunc
	ended  chan struct{}
	last   *scheduler.Event
	err    error

	mu     sync.Mutex
	events []scheduler.Event
}

func (w *watched) add(e scheduler.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
}

func (r *rig) start(p *plan.Plan, opts cluster.Options) *watched {
	ctx, cancel := context.WithCancel(r.t.Context())
	w := &watched{t: r.t, cancel: cancel, ended: make(chan struct{})}
	opts.OnEvent, opts.Kill, opts.Environ = w.add, r.t.Context().Done(), environ(opts.Environ...)
	go func() { defer close(w.ended); w.last, w.err = r.Exec(ctx, p, opts) }()
	r.t.Cleanup(func() { <-w.ended })
	return w
}

// wait returns once the run has ended with this status.
func (w *watched) wait(want plan.Status) *watched {
	w.t.Helper()
	select {
	case <-w.ended:
	case <-time.After(patience):
		w.t.Fatalf("the run has not ended; notices: %q", w.texts(scheduler.Notice))
	}
	if w.last == nil || w.last.Status != want || (w.err == nil) != (want == plan.Completed) {
		w.t.Fatalf("the run ended with %+v and the error %v, want %s", w.last, w.err, want)
	}
	return w
}

func (w *watched) of(kind scheduler.EventType) []scheduler.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.events), func(e scheduler.Event) bool { return e.Type != kind })
}

func (w *watched) texts(kind scheduler.EventType) string {
	var all strings.Builder
	for _, e := range w.of(kind) {
		all.WriteString(e.Text + e.Error)
	}
	return all.String()
}

func (w *watched) await(kind scheduler.EventType, text string) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("a %s event with %q", kind, text), func() bool { return strings.Contains(w.texts(kind), text) })
}

const patience = 2 * time.Minute

func eventually(t interface{ Fatalf(string, ...any) }, what string, holds func() bool) {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// load reads a plan from a file in dir, where a local run would then do its tasks.
func load(t *testing.T, dir, text string) *plan.Plan {
	t.Helper()
	path := filepath.Join(dir, "plan.yaml")
	must.Pass(t, os.WriteFile(path, []byte(text), 0o600))
	p, err := plan.Load(path)
	must.Pass(t, err)
	return p
}

func (r *rig) exec(text string, opts cluster.Options) *watched {
	return r.start(load(r.t, r.dir, text), opts)
}
