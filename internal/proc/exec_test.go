//go:build linux || darwin

package proc

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/must"
)

// BenchmarkOSExec is the baseline for BenchmarkRun/program. It leaves out the watchdog's table, which Run also keeps.
func BenchmarkOSExec(b *testing.B) {
	var group errgroup.Group
	group.SetLimit(4)
	for range b.N {
		group.Go(func() error {
			cmd := exec.CommandContext(b.Context(), "/usr/bin/true")
			// Distinct writers get a pipe each, as in Run.
			cmd.Stdout, cmd.Stderr = io.Discard, writerFunc(io.Discard.Write)
			cmd.Env, cmd.SysProcAttr = os.Environ(), &syscall.SysProcAttr{Setsid: true}
			return cmd.Run()
		})
	}
	must.Pass(b, group.Wait())
}
