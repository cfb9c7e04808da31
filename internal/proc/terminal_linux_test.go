package proc

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc/proctest"
)

// onTerminal starts a runner on a new pseudo-terminal.
func onTerminal(t *testing.T, role, text string) (keyboard io.Writer, screen *proctest.Transcript) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { master.Close() })
	must.Pass(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must.Pass(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	must.Pass(t, err)
	defer tty.Close()
	cmd := runner(t, role, tty, text)
	cmd.Stdin, cmd.SysProcAttr.Setctty = tty, true
	must.Pass(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	screen = new(proctest.Transcript)
	go func() { _, _ = io.Copy(screen, master) }()
	return master, screen
}

func TestOneCtrlC(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"terminal", "runner"} {
		// The terminal cannot reach the counter in its own session, so that one shows when the runner has sent its signals.
		counter := "exec env " + as("counter")
		keyboard, screen := onTerminal(t, role, fmt.Sprintf("%s %q & %s", as("session"), counter, counter))
		pids := screen.PIDs(t, 2)
		fmt.Fprint(keyboard, "\x03")
		endCounters(t, screen, pids)
		must.Eventually(t, "the runner ends", func() bool { return strings.Contains(screen.String(), "error: stopped by signal") })
		if strings.Count(screen.String(), "got 1 SIGINT") != 2 {
			t.Errorf("%s: %s", role, screen)
		}
	}
}

func TestOnlyAnInteractiveCommandHasTheTerminal(t *testing.T) {
	t.Parallel()
	const ask = `read -r answer </dev/tty; echo "heard $answer"`
	for role, want := range map[string]string{"terminal": "heard yes", "runner": "error: exit status 1"} {
		keyboard, screen := onTerminal(t, role, ask)
		fmt.Fprintln(keyboard, "yes")
		must.Eventually(t, role+" prints "+want, func() bool { return strings.Contains(screen.String(), want) })
	}
}
