//go:build linux || darwin

package tool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// roleVar makes the test binary stand in for another program.
const roleVar = "TOOL_TEST_ROLE"

func TestMain(m *testing.M) {
	role := os.Getenv(roleVar)
	if role == "" {
		os.Setenv("GORACE", "atexit_sleep_ms=0")
		os.Exit(m.Run())
	}
	if err := play(role); err != nil {
		fmt.Println("error:", err)
		os.Exit(1)
	}
}

func play(role string) error {
	switch role {
	case "server":
		return serveMCP()
	case "session":
		if _, err := syscall.Setsid(); err != nil {
			return err
		}
		return syscall.Exec("/bin/sh", append([]string{"sh", "-c"}, os.Args[1:]...), os.Environ())
	case "counter":
		countSignals()
		return nil
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT)
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() { cancel(scheduler.Interrupted{Signal: <-signals}) }()
	p := NewProcesses(ProcessConfig{RunID: "run-1", Table: "table", Grace: time.Minute})
	defer p.Close()
	c := Command{Run: plan.Command{Script: os.Args[1]}, Env: os.Environ(), Stdout: os.Stdout, Stderr: os.Stdout, Terminal: role == "terminal"}
	switch role {
	case "crowd":
		// The limit falls after NewProcesses has read it, as when something else uses up the descriptors.
		files, _ := strconv.ParseUint(os.Args[2], 10, 64)
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: files}); err != nil {
			return err
		}
		var group errgroup.Group
		for range 100 {
			group.Go(func() error { return p.Run(ctx, c) })
		}
		return group.Wait()
	case "starved":
		c.Stdout = writerFunc(func([]byte) (int, error) {
			return 0, errors.Join(errors.New("stop"), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: 3}))
		})
		p.config.Grace = 50 * time.Millisecond
	case "client":
		box, err := Open(ctx, Config{Plan: serverPlan(), Env: os.Environ(), Processes: p})
		if err != nil {
			return err
		}
		defer box.Close()
		if err := box.Call(ctx, Call{Name: "test.spawn", Stdout: os.Stdout}); err != nil {
			return err
		}
	}
	return p.Run(ctx, c)
}

// countSignals prints its pid, and after a signal how many it got.
func countSignals() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	fmt.Println("pid", os.Getpid())
	first := <-signals
	time.Sleep(200 * time.Millisecond)
	fmt.Println("got", 1+len(signals), signalName(first))
}

func self() string {
	path, _ := os.Executable()
	return path
}

// as is the shell words that start the test binary in a role.
func as(role string) string { return roleVar + "=" + role + " '" + self() + "' " }

// transcript collects output, and lets a test wait for it.
type transcript struct{ tail }

func (o *transcript) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, data...)
	return len(data), nil
}

// pids waits for count lines of "pid N", and sees to it that those processes end with the test.
func (o *transcript) pids(t *testing.T, count int) (pids []int) {
	t.Helper()
	eventually(t, "the processes start", func() bool {
		pids = nil
		for line := range strings.Lines(o.String()) {
			var pid int
			if n, _ := fmt.Sscanf(line, "pid %d", &pid); n == 1 {
				pids = append(pids, pid)
			}
		}
		return len(pids) >= count
	})
	started := takeSnapshot(os.Getpid())
	t.Cleanup(func() {
		for _, p := range alive(pids...) {
			if was := started.byPid[p.pid]; was != nil && was.start == p.start {
				_ = syscall.Kill(p.pid, syscall.SIGKILL)
			}
		}
	})
	return pids
}

func alive(pids ...int) (found []*process) {
	all := takeSnapshot(os.Getpid())
	for _, pid := range pids {
		if p := all.byPid[pid]; p != nil {
			found = append(found, p)
		}
	}
	return found
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func newProcesses(t testing.TB, grace time.Duration) *Processes {
	p := NewProcesses(ProcessConfig{RunID: "run-1", Grace: grace})
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}

func script(text string, env ...string) Command {
	return Command{Run: plan.Command{Script: text}, Env: append([]string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}, env...)}
}

func argv(words ...string) Command {
	c := script("")
	c.Run.Argv = words
	return c
}

func printed(t *testing.T, p *Processes, c Command) (string, error) {
	var out strings.Builder
	c.Stdout, c.Stderr = &out, &out
	err := p.Run(t.Context(), c)
	return out.String(), err
}

// begin runs c in the background.
func begin(ctx context.Context, p *Processes, c Command) (*transcript, <-chan error) {
	out, done := new(transcript), make(chan error, 1)
	c.Stdout, c.Stderr = out, out
	go func() { done <- p.Run(ctx, c) }()
	return out, done
}

// runner is a separate process that runs a script, in a new folder.
func runner(t *testing.T, role string, out io.Writer, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), self(), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.TempDir(), append(os.Environ(), roleVar+"="+role), out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must.Pass(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, link := strings.CutPrefix(content, "-> "); link {
			must.Pass(t, os.Symlink(target, path))
			continue
		}
		// A command forked just now would hold the file open, and make it too busy to run.
		syscall.ForkLock.RLock()
		err := os.WriteFile(path, []byte(content), 0o755)
		syscall.ForkLock.RUnlock()
		must.Pass(t, err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}
