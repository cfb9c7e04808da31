//go:build linux || darwin

package proc

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// watchdogVar is set for the watchdog alone.
const watchdogVar = "DAGRUN_WATCHDOG"

// PauseWithJob makes Ctrl-Z stop this process's commands too, until stop is called. They have sessions of their own,
// which the terminal does not reach. around must call pause, which returns once the job has been continued.
func PauseWithJob(around func(pause func())) (stop func()) {
	asked, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(asked, syscall.SIGTSTP)
	go func() {
		for {
			select {
			case <-done:
				return
			case <-asked:
				// In the group that leads its session, no shell is there to continue it. The kernel ignores Ctrl-Z then too.
				if session, _ := unix.Getsid(0); session != unix.Getpgrp() {
					around(pauseAll)
				}
			}
		}
	}()
	return func() { signal.Stop(asked); close(done) }
}

func pauseAll() {
	syscall.ForkLock.RLock() // no command starts meanwhile
	defer syscall.ForkLock.RUnlock()
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)

	stopped := stopCommands()
	if len(continued) == 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // Go cannot give SIGTSTP its default action back
	}
	<-continued
	for pid := range stopped {
		_ = syscall.Kill(pid, syscall.SIGCONT) // it may have been killed
	}
}

// stopCommands stops the tree of each command, and looks again until none has forked in between.
// It spares what is stopped already, and an interactive command, which gets Ctrl-Z itself and may have a terminal to restore.
func stopCommands() map[int]bool {
	stopped, group := map[int]bool{}, unix.Getpgrp()
	for before := -1; before != len(stopped); {
		before = len(stopped)
		all := takeSnapshot(os.Getpid())
		for _, child := range all.byParent[os.Getpid()] {
			if child.getenv(watchdogVar) != "" { // it must be awake if this process is killed while it is stopped
				continue
			}
			for _, m := range newTree(child.pid, child.getenv(markVar)).members(all) {
				if !m.stopped && !stopped[m.pid] && m.group != group {
					stopped[m.pid] = true
					_ = syscall.Kill(m.pid, syscall.SIGSTOP)
				}
			}
		}
	}
	return stopped
}
