package proc

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func newPipe() (ends [2]int, err error) {
	err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
	return ends, err
}

// growPipe may be refused, which only costs speed.
func growPipe(fd, size int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, size) }

// openPidfd returns -1 on kernels before 5.10, and when descriptors are short.
func openPidfd(pid int) int {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return -1
	}
	return fd
}

// listProcesses returns nil, not a partial list, when descriptors run out.
func listProcesses() []*process {
	entries, _ := os.ReadDir("/proc")
	var processes []*process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			stat, err := procFile(pid, "stat")
			if isShortage(err) {
				return nil
			}
			if p := parseProcess(pid, stat); p != nil {
				processes = append(processes, p)
			}
		}
	}
	return processes
}

func parseProcess(pid int, stat string) *process {
	// Fields as proc_pid_stat(5) numbers them. The name before them may hold any character.
	const state, parent, group, session, threads, start, ignored = 3, 4, 5, 6, 20, 22, 33
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= ignored-state {
		return nil
	}
	number := func(field int) int64 {
		n, _ := strconv.ParseInt(fields[field-state], 10, 64)
		return n
	}
	if ended := fields[0] == "Z" || fields[0] == "X"; ended && number(threads) <= 1 || number(session) == 0 && number(parent) == 2 {
		return nil // a zombie, or a thread of the kernel
	}
	return &process{
		pid: pid, parent: int(number(parent)), group: int(number(group)), session: int(number(session)),
		start:            number(start),
		stopped:          fields[0] == "T",
		ignoresInterrupt: number(ignored)&(1<<(unix.SIGINT-1)) != 0,
	}
}

// environOf returns "" for a process that has ended or is another user's.
func environOf(pid int) string {
	text, _ := procFile(pid, "environ")
	return text
}

func procFile(pid int, name string) (string, error) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return string(text), err
}

func (p *process) startTime() time.Time {
	const tick = 10 * time.Millisecond
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)
	return time.Now().Add(time.Duration(p.start)*tick - time.Duration(uptime.Nano()))
}
