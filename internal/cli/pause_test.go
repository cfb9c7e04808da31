//go:build unix

package cli_test

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/creack/pty"

	"example.com/dagrun/internal/must"
)

func TestCtrlZAndThenBackground(t *testing.T) {
	t.Parallel()
	// With -m, the shell goes on when its job stops, as a prompt would.
	c := &terminal{t: t, dir: t.TempDir(), command: exec.Command("bash", "-mc", "dagrun exec; touch go; bg; wait $!")}
	c.write("plan.yaml", `tasks: [{id: a, run: "echo begun-$((1 + 1)); until test -e go; do sleep 0.01; done"}]`)
	c.command.Dir, c.command.Env = c.dir, []string{"PATH=" + os.Getenv("PATH"), "TERM=xterm"}
	c.pty = must.Get(pty.StartWithSize(c.command, &pty.Winsize{Cols: 80, Rows: 24}))
	defer c.pty.Close()
	defer time.AfterFunc(time.Minute, func() { _ = c.command.Process.Kill() }).Stop()
	c.sees("begun-2")
	c.types("\x1a")
	c.sees("Stopped", "1 ran")
	c.exits(0)
}
