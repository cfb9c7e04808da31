//go:build linux || darwin

package tool

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	readBytes = 256 << 10
	// A pipe that is found full, at usualPipeBytes, is grown to largePipeBytes.
	usualPipeBytes = 64 << 10
	largePipeBytes = 1 << 20
	// linger is how long a pipe may stay open after its command has ended, for the likes of `> >(tee log)`.
	linger = 100 * time.Millisecond
)

var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

// output carries what a command prints to its writers.
type output struct {
	streams []*stream
	copying sync.WaitGroup
	fail    func(error)

	mu  sync.Mutex // held while a writer is called
	err error
}

type stream struct {
	to       io.Writer
	pipe     *os.File
	fd       int
	writeEnd int
	grown    bool
	ended    bool
}

// open makes a pipe for each writer, and puts its write end in files.
func (o *output) open(files []uintptr, writers ...io.Writer) error {
	o.streams = nil
	for i, to := range writers {
		if to == nil {
			continue
		}
		ends, err := newPipe()
		if err != nil {
			return err
		}
		_, err = unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK)
		o.streams = append(o.streams, &stream{to: to, pipe: os.NewFile(uintptr(ends[0]), ""), fd: ends[0], writeEnd: ends[1]})
		if err != nil {
			return err
		}
		files[i] = uintptr(ends[1])
	}
	return nil
}

func (o *output) closeWriteEnds() {
	for _, s := range o.streams {
		syscall.Close(s.writeEnd)
	}
}

func (o *output) close() {
	for _, s := range o.streams {
		s.pipe.Close()
	}
	o.streams = nil
}

// copy starts reading. A writer's first error goes to fail, and later output is dropped.
func (o *output) copy(fail func(error)) {
	o.fail = fail
	for _, s := range o.streams {
		o.copying.Go(func() {
			conn, err := s.pipe.SyscallConn()
			for err == nil && !s.ended {
				err = conn.Read(func(uintptr) bool { return o.read(s) > 0 || s.ended })
			}
		})
	}
}

// read passes on what is in the pipe now. It holds no buffer while a command is quiet.
func (o *output) read(s *stream) int {
	buffer := readBuffers.Get().(*[readBytes]byte)
	defer readBuffers.Put(buffer)
	n, err := syscall.Read(s.fd, buffer[:])
	if n <= 0 {
		s.ended = !errors.Is(err, syscall.EAGAIN)
		return 0
	}
	if n >= usualPipeBytes && !s.grown {
		s.grown = true
		growPipe(s.fd, largePipeBytes)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		if _, o.err = s.to.Write(buffer[:n]); o.err != nil {
			o.fail(o.err)
		}
	}
	return n
}

// finish delivers the rest of what an ended command printed, and returns a writer's error.
func (o *output) finish() error {
	deadline := time.Now().Add(linger)
	for _, s := range o.streams {
		_ = s.pipe.SetReadDeadline(deadline)
	}
	o.copying.Wait()
	for _, s := range o.streams {
		// A slow writer may have left a pipeful. Anything past that comes from the background.
		for left := largePipeBytes; left > 0 && !s.ended; {
			n := o.read(s)
			if n == 0 {
				break
			}
			left -= n
		}
		if !s.ended {
			discardForever(s.fd)
		}
	}
	o.close()
	return o.err
}

// discardForever hands a pipe to a detached cat, so that a process in the background
// does not die of SIGPIPE when it next prints, even after this one has exited.
func discardForever(fd int) {
	_ = syscall.SetNonblock(fd, false)
	pipe := uintptr(fd)
	for range 20 {
		pid, err := startShell("cat <&3 >/dev/null 2>&1 &", pipe, pipe, pipe, pipe)
		if err == nil && reap(pid, -1) == nil {
			return
		}
		time.Sleep(linger / 2) // descriptors or processes are short
	}
}
