//go:build linux || darwin

// Package proctest helps tests that start real processes.
package proctest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/dagrun/internal/must"
)

// Self returns the path of the test binary.
func Self() string { return must.Get(os.Executable()) }

// Transcript collects output, and lets a test wait for it.
type Transcript struct {
	mu   sync.Mutex
	text []byte
}

func (o *Transcript) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, data...)
	return len(data), nil
}

func (o *Transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}

// PIDs waits for count lines of "pid N", and sees to it that those processes end with the test.
func (o *Transcript) PIDs(t *testing.T, count int) (pids []int) {
	t.Helper()
	must.Eventually(t, "the processes start", func() bool {
		pids = nil
		for line := range strings.Lines(o.String()) {
			var pid int
			if n, _ := fmt.Sscanf(line, "pid %d", &pid); n == 1 {
				pids = append(pids, pid)
			}
		}
		return len(pids) >= count
	})
	for _, pid := range pids {
		// On Linux the handle is a pidfd, so a later process with the same number is safe.
		process := must.Get(os.FindProcess(pid))
		t.Cleanup(func() { _, _ = process.Kill(), process.Release() })
	}
	return pids
}

// Alive returns those of the processes that are running. A zombie is not.
func Alive(pids ...int) []int {
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool {
		state, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || err == nil && bytes.Contains(state, []byte(") Z "))
	})
}

// WriteFiles makes executable files, and links for contents such as "-> target".
func WriteFiles(t *testing.T, dir string, files map[string]string) {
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
