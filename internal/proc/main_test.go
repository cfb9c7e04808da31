//go:build linux || darwin

package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc/proctest"
	"example.com/dagrun/plan"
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
	go func() { cancel(Interrupted{Signal: <-signals}) }()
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
	}
	return p.Run(ctx, c)
}

// countSignals prints its pid, then "signalled" at its first signal, and at SIGWINCH how many it got.
// Pending signals arrive in order of number, so SIGWINCH cannot overtake the others.
func countSignals() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGWINCH)
	fmt.Println("pid", os.Getpid())
	first, count := <-signals, 1
	fmt.Println("signalled")
	for <-signals != syscall.SIGWINCH {
		count++
	}
	fmt.Println("got", count, signalName(first))
}

// endCounters waits until every counter has had a signal, and then has them report.
func endCounters(t *testing.T, out *proctest.Transcript, pids []int) {
	must.Eventually(t, "all are signalled", func() bool { return strings.Count(out.String(), "signalled") == len(pids) })
	for _, pid := range pids {
		must.Pass(t, syscall.Kill(pid, syscall.SIGWINCH))
	}
}

// as is the shell words that start the test binary in a role.
func as(role string) string { return roleVar + "=" + role + " '" + proctest.Self() + "' " }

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
func begin(ctx context.Context, p *Processes, c Command) (*proctest.Transcript, <-chan error) {
	out, done := new(proctest.Transcript), make(chan error, 1)
	c.Stdout, c.Stderr = out, out
	go func() { done <- p.Run(ctx, c) }()
	return out, done
}

// runner is a separate process that runs a script, in a new folder.
func runner(t *testing.T, role string, out io.Writer, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), proctest.Self(), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.TempDir(), append(os.Environ(), roleVar+"="+role), out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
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
