//go:build linux || darwin

package proc

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxPollInterval = 100 * time.Millisecond
	// killTimeout bounds the wait for processes that SIGKILL does not end: another user's, or one stuck in the kernel.
	killTimeout = 2 * time.Second
)

// stop signals a command's tree once, and kills what is left of it after the grace period.
func (p *Processes) stop(l *launch, cause error) {
	t := newTree(l.pid, l.mark)
	look := func() []*process { return t.members(p.system.snapshotCache.take()) }
	select {
	case <-p.killed:
	default:
		if p.askToStop(l, signalFor(cause), look) {
			return
		}
	}
	deadline := time.Now().Add(killTimeout)
	for pause := time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, maxPollInterval) {
		members := look()
		l.send(syscall.SIGKILL, members, 0)
		if len(members) == 0 {
			return
		}
		time.Sleep(pause)
	}
}

// askToStop reports whether the tree ended in time.
func (p *Processes) askToStop(l *launch, signal syscall.Signal, look func() []*process) bool {
	members := look()
	var ignoring []*process
	spared := 0
	if signal == syscall.SIGINT {
		// A shell makes what it starts with "&" ignore SIGINT. Such a process gets SIGTERM when its script has ended.
		ignoring = slices.DeleteFunc(slices.Clone(members), func(m *process) bool { return !m.ignoresInterrupt })
		if l.Terminal {
			spared = foregroundGroup() // the terminal has sent it Ctrl-C itself
		}
	}
	l.send(signal, members, spared)
	for _, m := range members {
		if m.stopped {
			_ = syscall.Kill(m.pid, syscall.SIGCONT)
		}
	}

	graceOver := time.After(p.config.Grace)
	for pause := time.Millisecond; ; pause = min(2*pause, maxPollInterval) {
		select {
		case <-p.killed:
			return false
		case <-graceOver:
			return false
		case <-time.After(pause):
		}
		members = look()
		if len(members) == 0 {
			return true
		}
		if !slices.ContainsFunc(members, func(m *process) bool { return m.pid == l.pid }) {
			for _, d := range ignoring {
				if slices.ContainsFunc(members, func(m *process) bool { return m.pid == d.pid && m.start == d.start }) {
					_ = syscall.Kill(d.pid, syscall.SIGTERM)
				}
			}
			ignoring = nil
		}
	}
}

// send signals each member once. It signals whole process groups, which also reaches a child that is
// being forked, except in our own session, where a group may hold unrelated processes.
func (l *launch) send(signal syscall.Signal, members []*process, sparedGroup int) {
	ownSession, _ := unix.Getsid(0)
	targets := map[int]bool{}
	if !l.Terminal {
		targets[-l.pid] = true // it may hold a process that the snapshot missed
	}
	for _, m := range members {
		switch {
		case sparedGroup != 0 && m.group == sparedGroup:
		case m.session == ownSession || m.group <= 1:
			targets[m.pid] = true
		default:
			targets[-m.group] = true
		}
	}
	for target := range targets {
		_ = syscall.Kill(target, signal) // it may have ended
	}
}

func signalFor(cause error) syscall.Signal {
	if interrupted, ok := errors.AsType[Interrupted](cause); ok {
		if signal, ok := interrupted.Signal.(syscall.Signal); ok {
			return signal
		}
	}
	return syscall.SIGTERM
}

// foregroundGroup returns this process's group if that is the one its terminal signals, or else 0.
func foregroundGroup() int {
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(tty)
	if group, err := unix.IoctlGetInt(tty, unix.TIOCGPGRP); err == nil && group == unix.Getpgrp() {
		return group
	}
	return 0
}
