//go:build unix

package term

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
	xterm "golang.org/x/term"
)

// waitForInput uses select, because poll does not work on terminals in macOS.
func waitForInput(terminal *os.File, limit time.Duration) (bool, error) {
	fd := int(terminal.Fd())
	var readable unix.FdSet
	readable.Set(fd)
	timeout := unix.NsecToTimeval(limit.Nanoseconds())
	n, err := unix.Select(fd+1, &readable, nil, nil, &timeout)
	if errors.Is(err, unix.EINTR) {
		return false, nil
	}
	return n > 0, err
}

// discardInput reads in raw mode, which also reaches a line that has not been ended.
func discardInput(terminal *os.File) error {
	fd := int(terminal.Fd())
	state, err := xterm.MakeRaw(fd)
	if err != nil {
		return err
	}
	for ready := true; ready && err == nil; {
		if ready, err = waitForInput(terminal, time.Millisecond); ready {
			_, err = terminal.Read(make([]byte, 4096))
		}
	}
	return errors.Join(err, xterm.Restore(fd, state))
}
