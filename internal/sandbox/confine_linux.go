package sandbox

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"syscall"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// supervisorFD is a socket on which confine sends the seccomp listener, and then any error.
const supervisorFD = 3

// confine restricts this thread, and replaces the process with one that runs the job. It returns only if it fails.
func confine() error {
	runtime.LockOSThread()
	j, err := readJob(os.Stdin)
	if err != nil {
		return err
	}
	if j.privateNetwork() {
		if err := raiseLoopback(); err != nil {
			return fmt.Errorf("cannot set up a private loopback: %w", err)
		}
	}
	err = errors.Join(
		unix.CloseRange(supervisorFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC), // dagrun may have inherited open files
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),                        // the system stores a core dump elsewhere
		dropCapabilities())
	if err != nil {
		return fmt.Errorf("cannot give up privileges: %w", err)
	}
	if err := restrictFiles(j); err != nil {
		return fmt.Errorf("cannot apply the Landlock rules: %w", err)
	}
	listener, err := restrictCalls(j)
	if err != nil {
		return fmt.Errorf("cannot apply the seccomp filter: %w", err)
	}
	if err := unix.Sendmsg(supervisorFD, []byte{0}, unix.UnixRights(listener), nil, 0); err != nil {
		return fmt.Errorf("cannot reach the supervisor: %w", err)
	}
	return fmt.Errorf("cannot start dagrun again: %w", syscall.Exec(self, []string{self, helperFlag, runRole}, os.Environ()))
}

func (j *job) privateNetwork() bool { return j.Loopback && !j.Network }

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// dropCapabilities leaves this thread with none, even as root, and with no way to gain any from a program that it starts.
func dropCapabilities() error {
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

func restrictFiles(j *job) error {
	const (
		readFile  = ll.AccessFSReadFile | ll.AccessFSExecute
		writeFile = ll.AccessFSWriteFile | ll.AccessFSTruncate
		devices   = ll.AccessFSMakeChar | ll.AccessFSMakeBlock | ll.AccessFSIoctlDev
	)
	config := landlock.V3
	switch {
	case j.Landlock >= unixSocketABI:
		config = landlock.V9
	case j.Landlock >= scopeABI:
		config = landlock.V6
	case j.Landlock >= ioctlABI:
		config = landlock.V5
	}
	config.HandledAccessNet = 0 // its rules miss Multipath TCP, so the network is left to the namespace and the supervisor

	rules := []landlock.Rule{
		landlock.PathAccess(config.HandledAccessFS&^devices, j.Writable...),
		landlock.PathAccess(ll.AccessFSReadFile|writeFile, "/dev/null", "/dev/zero", "/dev/full").IgnoreIfMissing(),
		landlock.PathAccess(readFile, self),
		landlock.PathAccess(ll.AccessFSReadDir, "/etc", "/proc"),
	}
	for _, path := range j.Readable {
		info, err := os.Stat(path)
		switch {
		case err != nil: // removed since, or out of reach without capabilities
		case info.IsDir():
			rules = append(rules, landlock.PathAccess(readFile|ll.AccessFSReadDir, path))
		default:
			rules = append(rules, landlock.PathAccess(readFile, path))
		}
	}
	ruleset, flags, err := config.NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	return ll.LandlockRestrictSelf(ruleset, flags)
}
