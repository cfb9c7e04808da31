package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// supervise runs a job in a confined child, answers for its system calls, and kills all that it leaves behind.
// An error means that the command was not started.
func supervise(jobFile string) (status int, err error) {
	file, err := os.Open(jobFile)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	j, err := readJob(file)
	if err != nil {
		return 0, err
	}
	// Orphans become this process's children, so no process of the command ever stops being its descendant.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("cannot adopt orphans: %w", err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)

	child, socket, err := startConfined(j, file)
	if err != nil {
		return 0, err
	}
	defer killDescendants()
	if err := awaitConfinement(j, socket); err != nil {
		return 0, err
	}
	ended := make(chan int, 1)
	go func() { ended <- reapUntil(child) }()
	select {
	case status = <-ended:
		return status, nil
	case got := <-stop:
		return 128 + int(got.(syscall.Signal)), nil
	}
}

func startConfined(j *job, jobFile *os.File) (pid, socket int, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(ends[1])
	attr := &syscall.SysProcAttr{Setsid: true} // so that no process group holds both it and a stranger
	if j.privateNetwork() {
		attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNET
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	pid, err = syscall.ForkExec(self, []string{self, helperFlag, confineRole}, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{jobFile.Fd(), 1, 2, uintptr(ends[1])}, Sys: attr,
	})
	if err != nil {
		return 0, 0, fmt.Errorf("cannot start a confined process: %w", err)
	}
	return pid, ends[0], nil
}

// awaitConfinement reads the child's messages until it starts the job, which closes the socket.
func awaitConfinement(j *job, socket int) error {
	text, rights := make([]byte, 4096), make([]byte, unix.CmsgSpace(4))
	for confined := false; ; confined = true {
		n, rightsBytes, _, _, err := unix.Recvmsg(socket, text, rights, unix.MSG_CMSG_CLOEXEC)
		switch {
		case err != nil || n == 0 && confined:
			return err
		case n == 0:
			return errors.New("the confined process ended as it started")
		case rightsBytes == 0:
			return errors.New(string(text[:n]))
		}
		messages, err := unix.ParseSocketControlMessage(rights[:rightsBytes])
		if err != nil {
			return err
		}
		fds, err := unix.ParseUnixRights(&messages[0])
		if err != nil {
			return err
		}
		go answerCalls(j, fds[0])
	}
}

func reapUntil(child int) (status int) {
	for {
		var ending unix.WaitStatus
		pid, err := unix.Wait4(-1, &ending, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return helperFailed
		case pid == child && ending.Signaled():
			return 128 + int(ending.Signal())
		case pid == child:
			return ending.ExitStatus()
		}
	}
}

// killDescendants returns when this process has no child left, and so no descendant.
func killDescendants() {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		if pid != 0 {
			continue
		}
		for _, pid := range descendants() {
			// The group takes in a child that is being forked just now.
			if group, err := unix.Getpgid(pid); err == nil && group != unix.Getpgrp() {
				_ = unix.Kill(-group, unix.SIGKILL)
			}
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

func descendants() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && isDescendant(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// isDescendant takes a process or a thread.
func isDescendant(pid int) bool {
	for pid > 1 {
		if pid = statusField(pid, "PPid"); pid == os.Getpid() {
			return true
		}
	}
	return false
}

// statusField returns 0 for a process that has gone. The kernel escapes line breaks in the name that comes first.
func statusField(pid int, name string) int {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := bytes.Cut(status, []byte("\n"+name+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	number, _ := strconv.Atoi(string(value))
	return number
}
