package journal

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"example.com/dagrun/internal/must"
)

func TestFullDiskIsSticky(t *testing.T) {
	s := newStore(t)
	_, w := begin(t, s, started("p", "a"))
	full := must.Get(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer full.Close()
	must.Pass(t, unix.Dup2(int(full.Fd()), int(w.file.Fd())))
	wantError(t, w.Append(new(completed("a", ""))), "is full")
	wantError(t, w.Append(new(output("a", "x"))), "is full")
	wantError(t, w.Close(), "dagrun prune")
}

func TestNoOutputIsLostWithoutDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		id, w := begin(t, s, started("p", "a", "b"))
		var limit syscall.Rlimit
		must.Pass(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
		func() {
			must.Pass(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
			defer func() { must.Pass(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
			add(t, w, output("a", "1"), output("b", "2"), completed("b", ""))
			time.Sleep(syncEvery + 1)
			must.Pass(t, w.Err())
		}()
		add(t, w, output("a", "3"))
		must.Pass(t, w.Close())
		if got := logOf(t, s, id, "a", false, false) + logOf(t, s, id, "b", false, false); got != "132" {
			t.Errorf("logs = %q", got)
		}
	})
}
