package sandbox

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

func checkSocket(c *call) error {
	hasNetwork := c.job.Network || c.job.Loopback
	family, kind, protocol := c.int(0), c.int(1)&^(unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK), c.int(2)
	switch {
	// A datagram socket could send to any name without connecting.
	case family == unix.AF_UNIX && (kind == unix.SOCK_STREAM || kind == unix.SOCK_SEQPACKET),
		hasNetwork && (family == unix.AF_INET || family == unix.AF_INET6),
		hasNetwork && family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE:
		return errContinue
	}
	return unix.EPERM
}

// connect connects the caller's socket for it, unless the address is a Unix socket outside the sandbox.
func connect(c *call) error {
	const familyBytes = 2
	if c.int(2) < familyBytes || c.int(2) > unix.SizeofSockaddrAny+16 {
		return unix.EINVAL
	}
	address := make([]byte, c.int(2))
	if err := c.read(c.args[1], address); err != nil {
		return err
	}
	path, _, _ := bytes.Cut(address[familyBytes:], []byte{0})
	isUnix := binary.NativeEndian.Uint16(address) == unix.AF_UNIX
	if isUnix && len(path) == 0 && !c.job.privateNetwork() {
		return unix.EPERM // abstract names belong to the network namespace
	}
	socket, err := c.borrow(c.int(0))
	if err != nil {
		return err
	}
	named := -1
	if isUnix && len(path) > 0 {
		if named, err = c.openOwn(unix.AT_FDCWD, string(path), 0); err != nil {
			unix.Close(socket)
			return err
		}
		address = append(address[:familyBytes], ownLink(named)...)
	}
	// It may wait for a server that needs the supervisor too.
	go func() {
		err := connectTo(socket, address)
		unix.Close(socket)
		unix.Close(named)
		c.answer(err)
	}()
	return errAnswered
}

func connectTo(socket int, address []byte) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

// borrow duplicates one of the caller's descriptors.
func (c *call) borrow(fd int) (int, error) {
	process, err := unix.PidfdOpen(statusField(int(c.thread), "Tgid"), 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}
