//go:build !linux && !darwin

package proc

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// On other systems there is no watchdog, and stopping a command kills its first process only.
type system struct{}

func (system) close() error { return nil }

type child struct{ cmd *exec.Cmd }

func maxCommands() int64 { return math.MaxInt32 }

// Survivors finds nothing on this system, which keeps no table.
func Survivors(table, runID string) []int { return nil }

func signalName(signal os.Signal) string { return signal.String() }

func lookPath(name, dir string, env []string) string {
	folders := []string{""}
	if filepath.Base(name) == name {
		for _, entry := range env {
			if variable, value, _ := strings.Cut(entry, "="); strings.EqualFold(variable, "PATH") {
				folders = filepath.SplitList(value)
			}
		}
	}
	for _, folder := range folders {
		path := filepath.Join(folder, name)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if path, err := exec.LookPath(path); err == nil {
			return path
		}
	}
	return ""
}

func (p *Processes) spawn(l *launch, argv []string, path string) error {
	l.cmd = &exec.Cmd{Path: path, Args: argv, Dir: l.Dir, Env: l.Env, WaitDelay: time.Second}
	turn := new(sync.Mutex)
	l.cmd.Stdout, l.cmd.Stderr = lockedWriter{turn, l.Stdout, l.cancel}, lockedWriter{turn, l.Stderr, l.cancel}
	if l.Terminal && l.Stdout == nil {
		l.cmd.Stdout, l.cmd.Stderr = p.config.TerminalOutput, os.Stderr
	}
	if l.Terminal {
		l.cmd.Stdin = os.Stdin
	} else if l.Requests != nil {
		l.cmd.Stdin = l.Requests
	}
	return l.cmd.Start()
}

func (p *Processes) wait(ctx context.Context, l *launch) error {
	disarm := context.AfterFunc(ctx, func() { _ = l.cmd.Process.Kill() })
	err := l.cmd.Wait()
	if !disarm() {
		return context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &ExitError{Code: exit.ExitCode()}
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	return err
}

type lockedWriter struct {
	turn *sync.Mutex
	to   io.Writer
	fail func(error)
}

func (w lockedWriter) Write(data []byte) (int, error) {
	if w.to == nil {
		return len(data), nil
	}
	w.turn.Lock()
	defer w.turn.Unlock()
	n, err := w.to.Write(data)
	if err != nil {
		w.fail(err)
	}
	return n, err
}
