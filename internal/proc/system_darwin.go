package proc

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func newPipe() (ends [2]int, err error) {
	// The lock keeps another command from inheriting the pipe before it is marked.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err = syscall.Pipe(ends[:]); err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	return ends, err
}

// macOS sizes pipes by itself, and has no pidfd.
func growPipe(int, int) {}
func openPidfd(int) int { return -1 }

func listProcesses() []*process {
	const stopped, zombie = 4, 5 // SSTOP and SZOMB
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	var processes []*process
	for i := range infos {
		info := &infos[i]
		pid := int(info.Proc.P_pid)
		session, err := unix.Getsid(pid)
		if err != nil || pid == 0 || info.Proc.P_stat == zombie {
			continue
		}
		processes = append(processes, &process{
			pid: pid, parent: int(info.Eproc.Ppid), group: int(info.Eproc.Pgid), session: session,
			start:            info.Proc.P_starttime.Nano(),
			stopped:          info.Proc.P_stat == stopped,
			ignoresInterrupt: info.Proc.P_sigignore&(1<<(unix.SIGINT-1)) != 0,
		})
	}
	return processes
}

// environOf returns the arguments too, which come first.
func environOf(pid int) string {
	text, _ := unix.SysctlRaw("kern.procargs2", pid)
	return string(text)
}

func (p *process) startTime() time.Time { return time.Unix(0, p.start) }
