package sandbox

import (
	"maps"
	"math"
	"slices"
	"unsafe"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

var (
	// missingCalls reach other processes, or go round the other rules. They fail as on a kernel that lacks them.
	// Those that need a capability are not listed, since a command has none.
	missingCalls = []string{
		"io_uring_setup", "io_uring_enter", "io_uring_register", "bpf", "perf_event_open", "userfaultfd", "syslog", "fanotify_init",
		"ptrace", "process_vm_readv", "process_vm_writev", "process_madvise", "process_mrelease", "kcmp", "pidfd_getfd",
		"pidfd_send_signal", "migrate_pages", "move_pages", "ioprio_set", "add_key", "request_key", "keyctl",
		"shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv", "msgctl", "semget", "semop", "semtimedop", "semctl",
		"mq_open", "mq_unlink", "unshare", "setns", "chroot", "pivot_root", "mount", "umount2", "mount_setattr", "move_mount",
		"open_tree", "open_tree_attr", "fsopen", "fspick", "open_by_handle_at", "file_setattr",
	}
	// attributeCalls fail as on a file system with no extended attributes, which cp and tar expect.
	attributeCalls = []string{
		"setxattr", "lsetxattr", "fsetxattr", "setxattrat", "removexattr", "lremovexattr", "fremovexattr", "removexattrat",
	}
)

func failWith(errno unix.Errno) seccomp.Action { return seccomp.ActionErrno | seccomp.Action(errno) }

// restrictCalls filters this thread's system calls, and returns the descriptor on which the supervisor is asked about some.
func restrictCalls(j *job) (listener int, err error) {
	if err := seccomp.LoadFilter(seccomp.Filter{Policy: fcntlPolicy()}); err != nil {
		return 0, err
	}
	policy, err := callPolicy(j)
	if err != nil {
		return 0, err
	}
	program, err := policy.Assemble()
	if err != nil {
		return 0, err
	}
	// The default is for calls newer than the library, and for 32-bit ones. Only ENOSYS makes libc try an older call.
	program[len(program)-1] = bpf.RetConstant{Val: uint32(failWith(unix.ENOSYS))}
	raw, err := bpf.Assemble(program)
	if err != nil {
		return 0, err
	}
	// The library's own loader drops the listener.
	filter := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

func callPolicy(j *job) (*seccomp.Policy, error) {
	machine, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	rest := maps.Clone(machine.SyscallNames)
	policy := &seccomp.Policy{DefaultAction: seccomp.ActionErrno}
	add := func(action seccomp.Action, names []string) {
		group := seccomp.SyscallGroup{Action: action}
		for _, name := range names {
			if _, onThisMachine := rest[name]; onThisMachine {
				group.Names = append(group.Names, name)
				delete(rest, name)
			}
		}
		policy.Syscalls = append(policy.Syscalls, group)
	}
	add(seccomp.ActionUserNotify, slices.Sorted(maps.Keys(handlers(j))))
	add(failWith(unix.ENOSYS), missingCalls)
	add(failWith(unix.ENOTSUP), attributeCalls)
	const withinOneJump = 200
	for names := range slices.Chunk(slices.Sorted(maps.Keys(rest)), withinOneJump) {
		add(seccomp.ActionAllow, names)
	}
	return policy, nil
}

// fcntlPolicy refuses to have SIGIO sent to a chosen process, and leases, which hold up other processes' opens.
// It is a filter by itself because the library, once it has tested an argument, no longer has the call's number at hand.
func fcntlPolicy() seccomp.Policy {
	command := func(operation seccomp.Operation, value uint64) seccomp.NameWithConditions {
		is := seccomp.Condition{Argument: 1, Operation: operation, Value: value}
		return seccomp.NameWithConditions{Name: "fcntl", Conditions: []seccomp.Condition{is}}
	}
	return seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: []seccomp.SyscallGroup{{
		Action: seccomp.ActionErrno,
		NamesWithCondtions: []seccomp.NameWithConditions{
			command(seccomp.Equal, unix.F_SETOWN), command(seccomp.Equal, unix.F_SETOWN_EX), command(seccomp.Equal, unix.F_SETLEASE),
			command(seccomp.GreaterThan, math.MaxUint32), // the kernel ignores the upper half
		},
	}}}
}
