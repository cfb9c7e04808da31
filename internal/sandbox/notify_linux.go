package sandbox

import (
	"bytes"
	"errors"
	"runtime"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// The structures of seccomp_unotify(2).
type (
	notification struct {
		id        uint64
		thread, _ uint32
		number, _ uint32
		_         uint64
		args      [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
	addedFile struct {
		id                          uint64
		flags, source, _, fileFlags uint32
	}
)

// call is a system call that waits for the supervisor.
type call struct {
	notification
	job      *job
	listener int
}

// A handler returns nil if it has carried out the call, an errno to refuse it, or one of the two below.
//
// Another thread can change a call's memory after a handler has read it. So a handler lets the kernel go on only
// if the registers alone show that to be safe, or if Landlock checks the call too. Otherwise it acts on what it read.
type handler func(*call) error

var (
	errContinue = errors.New("the kernel may carry out the call")
	errAnswered = errors.New("the handler answers for itself")
)

func answerCalls(j *job, listener int) {
	// Once this is closed the calls fail, and do not wait for ever.
	defer unix.Close(listener)
	// What is done for a command is done with no more right than it has.
	runtime.LockOSThread()
	machine, err := arch.GetInfo("")
	if err != nil || dropCapabilities() != nil {
		return
	}
	// This only saves time, and needs Linux 6.6.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	byName := handlers(j)
	for {
		c := &call{job: j, listener: listener}
		switch err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)); {
		case err == nil:
			c.answer(byName[machine.SyscallNumbers[int(c.number)]](c))
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT):
			return
		}
	}
}

func (c *call) answer(result error) {
	reply := response{id: c.id}
	switch errno, isErrno := errors.AsType[unix.Errno](result); {
	case errors.Is(result, errAnswered):
		return
	case errors.Is(result, errContinue):
		reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case isErrno:
		reply.errno = -int32(errno)
	case result != nil:
		reply.errno = -int32(unix.EPERM)
	}
	c.send(reply)
}

func (c *call) send(reply response) {
	// Any other failure means that the caller has been killed.
	for errors.Is(c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)), unix.EINTR) {
		continue
	}
}

// answerWithFile makes a copy of fd the call's result.
func (c *call) answerWithFile(fd int, closeOnExec bool) error {
	added := addedFile{id: c.id, source: uint32(fd)}
	if closeOnExec {
		added.fileFlags = unix.O_CLOEXEC
	}
	for {
		const add = unix.SECCOMP_IOCTL_NOTIF_ADDFD
		theirs, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.listener), add, uintptr(unsafe.Pointer(&added)))
		switch errno {
		case 0:
			c.send(response{id: c.id, value: int64(theirs)})
			return errAnswered
		case unix.EINTR:
		default:
			return errno
		}
	}
}

func (c *call) ioctl(request uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.listener), request, uintptr(data)); errno != 0 {
		return errno
	}
	return nil
}

// int is an argument of C's type int, of which the kernel ignores the upper half.
func (c *call) int(arg int) int { return int(int32(c.args[arg])) }

// read fills data from the caller's memory.
func (c *call) read(address uint64, data []byte) error {
	local := []unix.Iovec{{Base: unsafe.SliceData(data)}}
	local[0].SetLen(len(data))
	n, err := unix.ProcessVMReadv(int(c.thread), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if err == nil && n < len(data) {
		return unix.EFAULT
	}
	return err
}

// text reads a path, in pieces that never run into the next page, which may not be mapped.
func (c *call) text(arg int) (string, error) {
	const piece = 256
	var text []byte
	for address := c.args[arg]; len(text) < unix.PathMax; {
		data := make([]byte, piece-address%piece)
		if err := c.read(address, data); err != nil {
			return "", err
		}
		before, _, ended := bytes.Cut(data, []byte{0})
		if text = append(text, before...); ended {
			return string(text), nil
		}
		address += uint64(len(data))
	}
	return "", unix.ENAMETOOLONG
}
