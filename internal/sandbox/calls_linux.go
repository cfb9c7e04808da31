package sandbox

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// handlers are the system calls that the supervisor is asked about, because Landlock does not cover them.
func handlers(j *job) map[string]handler {
	all := map[string]handler{
		"open":   func(c *call) error { return c.openInProc(0, 1) },
		"openat": func(c *call) error { return c.openInProc(1, 2) },
		"ioctl":  checkIoctl,
		"socket": checkSocket, "socketpair": checkSocket,
		"setpriority": func(c *call) error {
			if c.int(0) != unix.PRIO_PROCESS {
				return unix.EPERM
			}
			return checkProcess(c.int(1))
		},
	}
	maps.Copy(all, metadataHandlers())
	aimed := []string{"prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr"}
	if j.Landlock < scopeABI {
		aimed = append(aimed, "kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
	}
	for _, name := range aimed {
		all[name] = func(c *call) error { return checkProcess(c.int(0)) }
	}
	if j.Landlock < unixSocketABI {
		all["connect"] = connect
	}
	return all
}

// checkProcess allows a call that is aimed at the command's own processes. As for kill, a negative target is a group.
func checkProcess(target int) error {
	inGroup := func(pid int) bool {
		group, err := unix.Getpgid(pid)
		return err == nil && group == -target
	}
	switch {
	case target == 0, target > 0 && isDescendant(target), target < -1 && slices.ContainsFunc(descendants(), inGroup):
		return errContinue
	case unix.Kill(target, 0) == unix.ESRCH:
		return unix.ESRCH
	}
	return unix.EPERM
}

// checkIoctl allows the requests for terminals, sockets and cloning.
// Others, such as chattr's, change a file that is open only for reading.
func checkIoctl(c *call) error {
	const terminal, socket, setOwner = 0x54, 0x89, 0x8901
	switch request := uint32(c.args[1]); {
	case request == unix.TIOCSTI, request == unix.TIOCLINUX, request == unix.SIOCSPGRP, request == setOwner:
		return unix.EPERM
	case request>>8&0xff == terminal, request>>8 == socket, request == unix.FICLONE, request == unix.FICLONERANGE:
		return errContinue
	}
	return unix.ENOTTY
}

// openInProc opens a file in /proc for a command if it is about one of the command's own processes. Landlock denies them all,
// since it cannot tell those from the others, whose arguments may hold secrets.
func (c *call) openInProc(pathArg, flagsArg int) error {
	flags := c.int(flagsArg)
	if flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC|unix.O_DIRECTORY|unix.O_PATH) != 0 {
		return errContinue
	}
	path, _ := c.text(pathArg)
	if path == "/proc/mounts" || path == "/etc/mtab" {
		path = "/proc/self/mounts"
	}
	rest, inProc := strings.CutPrefix(path, "/proc/")
	if !inProc {
		return errContinue
	}
	owner, name, _ := strings.Cut(rest, "/")
	pid, _ := strconv.Atoi(owner)
	switch owner {
	case "self":
		pid = statusField(int(c.thread), "Tgid")
	case "thread-self":
		pid = int(c.thread)
	}
	// Once open, the folder stands for this process even if its number is used again.
	dir, err := unix.Open("/proc/"+strconv.Itoa(pid), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return errContinue
	}
	defer unix.Close(dir)
	if !isDescendant(pid) {
		return errContinue
	}
	const resolve = unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: resolve})
	if err != nil {
		return errContinue // a link, such as fd/3, which Landlock judges by where it leads
	}
	defer unix.Close(fd)
	return c.answerWithFile(fd, flags&unix.O_CLOEXEC != 0)
}
