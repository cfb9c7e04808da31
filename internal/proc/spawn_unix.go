//go:build linux || darwin

package proc

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/dagrun/internal/environ"
)

const (
	systemPath = "/usr/local/bin:/usr/bin:/bin"
	// interruptDelay is how long this process may take to notice a Ctrl-C that a command has already died of.
	interruptDelay = 250 * time.Millisecond
)

// child is a started command.
type child struct {
	pid    int
	slot   int
	output output
}

// maxCommands leaves descriptors for the rest of the program: a command holds three, and its log one.
func maxCommands() int64 {
	limit := syscall.Rlimit{Cur: 256}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	files := int64(min(limit.Cur, 1<<30))
	return max(1, files/16, (files-64)/4)
}

// lookPath returns the file that a command in dir would run for name, or "".
// It has no cache, because any task may install or shadow a program.
func lookPath(name, dir string, env []string) string {
	if strings.Contains(name, "/") {
		return under(dir, name)
	}
	search, set := environ.Lookup(env, "PATH")
	if !set {
		search = systemPath
	}
	for folder := range strings.SplitSeq(search, ":") {
		path := under(dir, folder) + "/" + name
		var stat unix.Stat_t
		if unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && unix.Access(path, unix.X_OK) == nil {
			return path
		}
	}
	return ""
}

// under does not clean the path, because ".." after a symbolic link is for the kernel to resolve.
func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

func (p *Processes) spawn(l *launch, argv []string, path string) (err error) {
	if l.slot, err = p.system.reserve(p.config.Table, l.mark); err != nil {
		return &setupError{err}
	}
	defer func() {
		l.output.closeWriteEnds()
		if err != nil {
			l.output.close()
			p.system.release(l.slot)
		}
	}()
	null := p.system.null.Fd()
	files := []uintptr{null, null, null}
	if l.Terminal {
		files = []uintptr{0, p.config.TerminalOutput.Fd(), 2}
	} else if l.Requests != nil {
		files[0] = l.Requests.Fd()
	}
	if err := l.output.open(files[1:], l.Stdout, l.Stderr); err != nil {
		return err
	}
	attr := &syscall.ProcAttr{Dir: l.Dir, Env: l.Env, Files: files, Sys: &syscall.SysProcAttr{Setsid: !l.Terminal}}
	if l.pid, err = forkExec(path, argv, attr); err != nil {
		return err
	}
	if err := p.system.record(l.slot, l.mark, l.pid); err != nil {
		l.cancel(err)
	}
	return nil
}

// forkExec replaces os/exec, which needs goroutines and buffers for each command. A short command takes 0.72 ms of CPU
// this way, with the watchdog's table, against 0.78 ms without it (BenchmarkRun/program and BenchmarkOSExec).
func forkExec(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
	pid, err := syscall.ForkExec(path, argv, attr)
	if errors.Is(err, syscall.EBADF) {
		// The child moves a descriptor above those that it is given, which fails in this way at the limit.
		err = syscall.EMFILE
	}
	return pid, err
}

func (p *Processes) wait(ctx context.Context, l *launch) error {
	defer p.system.release(l.slot)
	stopped := make(chan struct{})
	stop := func() {
		defer close(stopped)
		p.stop(l, context.Cause(ctx))
	}
	disarm := context.AfterFunc(ctx, stop)
	l.output.fail = l.cancel
	pidfd := -1
	if !l.output.copyBriefly() {
		l.output.copyInBackground()
		pidfd = openPidfd(l.pid)
	}
	err := reap(l.pid, pidfd)
	if l.Exited != nil {
		l.Exited()
	}
	if exit, ok := errors.AsType[*ExitError](err); ok && l.Terminal && exit.Code == 128+int(syscall.SIGINT) {
		select {
		case <-ctx.Done():
		case <-time.After(interruptDelay):
		}
	}
	cancelled := ctx.Err() != nil
	switch {
	case !disarm():
		cancelled = true
		<-stopped
	case cancelled || l.isServer():
		stop()
	}
	writeErr := l.output.finish()
	if cancelled {
		return context.Cause(ctx)
	}
	if writeErr != nil {
		return writeErr
	}
	return err
}

// reap waits for a process. With a pidfd, which it closes, the wait holds no thread.
func reap(pid, pidfd int) error {
	var status syscall.WaitStatus
	var err error
	ended := func(flags int) bool {
		var got int
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			got, err = syscall.Wait4(pid, &status, flags, nil)
		}
		return got != 0
	}
	if pidfd < 0 || !pollUntil(pidfd, func() bool { return ended(syscall.WNOHANG) }) {
		ended(0)
	}
	switch {
	case err != nil:
		return os.NewSyscallError("wait", err)
	case status.Signaled():
		return &ExitError{Code: 128 + int(status.Signal()), Signal: status.Signal()}
	case status.ExitStatus() != 0:
		return &ExitError{Code: status.ExitStatus()}
	}
	return nil
}

// pollUntil calls done whenever fd is readable, closes fd, and reports whether done said yes.
func pollUntil(fd int, done func() bool) bool {
	file := os.NewFile(uintptr(fd), "")
	defer file.Close()
	conn, err := file.SyscallConn()
	return err == nil && conn.Read(func(uintptr) bool { return done() }) == nil
}

// startShell starts one of dagrun's own scripts in a new session, in / so that it keeps no folder busy.
func startShell(script string, files ...uintptr) (pid int, err error) {
	return forkExec("/bin/sh", []string{"sh", "-c", script}, &syscall.ProcAttr{
		Dir:   "/",
		Env:   []string{"PATH=" + systemPath + ":" + os.Getenv("PATH"), watchdogVar + "=1"},
		Files: files,
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
}

func signalName(signal os.Signal) string {
	if number, ok := signal.(syscall.Signal); ok && unix.SignalName(number) != "" {
		return unix.SignalName(number)
	}
	return signal.String()
}
