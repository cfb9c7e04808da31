//go:build linux || darwin

package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc/proctest"
)

// family starts body as a child, a grandchild, in its own group, and in its own session.
func family(body string) string {
	return fmt.Sprintf(`export BODY=%q
sh -c "$BODY" &
(sh -c "$BODY"; :) &
%s "$BODY" &
set -m
sh -c "$BODY" &
set +m
`, body, as("session"))
}

func TestOneSignalReachesTheWholeTree(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]error{"SIGTERM": context.DeadlineExceeded, "SIGINT": Interrupted{Signal: os.Interrupt}} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			out, done := begin(ctx, newProcesses(t, time.Hour), script(family("exec env "+as("counter"))+"wait"))
			pids := out.PIDs(t, 4)
			cancel(cause)
			endCounters(t, out, pids)
			if err := <-done; !errors.Is(err, cause) {
				t.Errorf("got %v", err)
			}
			if strings.Count(out.String(), "got 1 "+name) != 4 || len(alive(pids...)) > 0 {
				t.Errorf("each should get one signal and time to say so:\n%s", out)
			}
		})
	}
}

func TestStopping(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		grace  time.Duration
	}{
		"exit 0 is still an error":  {`trap 'exit 0' INT; echo pid $$; while :; do sleep 0.05; done`, time.Hour},
		"killed after the grace":    {`trap '' INT TERM; sleep 600 & echo pid $!; wait`, 50 * time.Millisecond},
		"background ignores SIGINT": {`sh -c 'echo pid $$; exec sleep 600' & wait`, time.Hour},
		"daemon with no parent":     {`(` + as("session") + `'echo pid $$; exec sleep 600' &); while :; do sleep 0.05; done`, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			out, done := begin(ctx, newProcesses(t, c.grace), script(c.script))
			pids := out.PIDs(t, 1)
			cancel(Interrupted{Signal: os.Interrupt})
			if err := <-done; !errors.Is(err, context.Canceled) || len(alive(pids...)) > 0 {
				t.Errorf("got %v, and %d left", err, len(alive(pids...)))
			}
		})
	}
}

func TestStoppedProcessGetsItsSignal(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	out, done := begin(ctx, newProcesses(t, time.Hour), script(`trap 'echo cleaned; exit' TERM; echo pid $$; kill -STOP $$`))
	pids := out.PIDs(t, 1)
	must.Eventually(t, "it stops", func() bool { return alive(pids...)[0].stopped })
	cancel()
	if <-done; !strings.Contains(out.String(), "cleaned") {
		t.Errorf("got %q", out)
	}
}

func TestStoppingWithNoDescriptorLeft(t *testing.T) {
	t.Parallel()
	out := new(proctest.Transcript)
	if err := runner(t, "starved", out, "trap '' TERM; echo ready; exec sleep 6000").Run(); err == nil || !strings.HasPrefix(out.String(), "error: stop") {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestKill(t *testing.T) {
	t.Parallel()
	p := newProcesses(t, time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	out, done := begin(ctx, p, script("trap '' TERM; sleep 600 & echo pid $!; wait"))
	pids := out.PIDs(t, 1)
	cancel()
	p.Kill()
	if err := <-done; err == nil || len(alive(pids...)) > 0 {
		t.Errorf("got %v, and %d left", err, len(alive(pids...)))
	}
	if out, err := printed(t, p, script("echo ran")); err == nil || out != "" {
		t.Errorf("a new command gave %q, %v", out, err)
	}
}

func TestEndedContextStartsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	p := newProcesses(t, 0)
	if err := p.Run(ctx, script("uname")); !errors.Is(err, context.Canceled) || p.system.watchdog != 0 {
		t.Errorf("got %v, watchdog %d", err, p.system.watchdog)
	}
}

const sleeper = `'echo pid $$; exec sleep 600'`

func TestNothingOutlivesAKilledRunner(t *testing.T) {
	t.Parallel()
	text := strings.ReplaceAll(family("SLEEPER"), `"SLEEPER"`, sleeper) + "(env -i /bin/sh -c " + sleeper + " &)\necho pid $$\n"
	count := 6
	if _, err := os.Stat("/proc/self/environ"); err == nil {
		text, count = text+"("+as("session")+sleeper+" &)\n", 7
	}
	out := new(proctest.Transcript)
	cmd := runner(t, "runner", out, "trap '' HUP TERM\n"+text+"wait")
	must.Pass(t, cmd.Start())
	pids, table := out.PIDs(t, count), filepath.Join(cmd.Dir, "table")
	must.Eventually(t, "all are listed", func() bool {
		listed := Survivors(table, "run-1")
		return !slices.ContainsFunc(pids, func(pid int) bool { return !slices.Contains(listed, pid) })
	})
	must.Pass(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	_ = cmd.Wait()
	must.Eventually(t, "all are gone", func() bool { return len(alive(pids...)) == 0 && len(Survivors(table, "run-1")) == 0 })
}

func TestWatchdogSparesWhatAFinishedCommandLeft(t *testing.T) {
	t.Parallel()
	p := newProcesses(t, 0)
	left, done := begin(t.Context(), p, script("sleep 600 >/dev/null 2>&1 & echo pid $!"))
	must.Pass(t, <-done)
	running, done := begin(t.Context(), p, script("echo pid $$; sleep 600"))
	running.PIDs(t, 1)
	// The pipe closes as it would if this process died.
	must.Pass(t, unix.Dup2(int(p.system.null.Fd()), p.system.lifeline))
	must.Fail(t, <-done, "SIGKILL")
	if len(alive(left.PIDs(t, 1)...)) != 1 {
		t.Error("it was killed too")
	}
}

func TestSurvivorsAreNotFooledByAReusedNumber(t *testing.T) {
	t.Parallel()
	out, _ := begin(t.Context(), newProcesses(t, 0), script("echo pid $$; exec sleep 600"))
	pid, dir := out.PIDs(t, 1)[0], t.TempDir()
	proctest.WriteFiles(t, dir, map[string]string{
		"old": fmt.Sprintln("mark", pid, time.Now().Add(-time.Hour).Unix()),
		"new": fmt.Sprintln("mark", pid, alive(pid)[0].startTime().Unix()),
	})
	if got := Survivors(filepath.Join(dir, "old"), "another-run"); got != nil {
		t.Errorf("a stranger was listed: %v", got)
	}
	if got := Survivors(filepath.Join(dir, "new"), "another-run"); !slices.Equal(got, []int{pid}) {
		t.Errorf("by its start time: got %v, want %d", got, pid)
	}
	must.Eventually(t, "it is found by its run", func() bool { return slices.Equal(Survivors(filepath.Join(dir, "old"), "run-1"), []int{pid}) })
}
