//go:build linux || darwin

package proc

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
	// blockingReadLimit is how long output is read on a blocked thread, before it moves to the network poller.
	blockingReadLimit = 20 * time.Millisecond
	// linger is how long a pipe may stay open after its command has ended, for the likes of `> >(tee log)`.
	linger = 100 * time.Millisecond
)

var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

// output carries what a command prints to its writers.
type output struct {
	streams []*stream
	copying sync.WaitGroup
	fail    func(error) // gets a writer's first error, after which output is dropped

	mu  sync.Mutex // held while a writer is called
	err error
}

type stream struct {
	to       io.Writer
	pipe     *os.File // fd, once it is read in the background
	fd       int
	writeEnd int
	grown    bool
	ended    bool
}

// open makes a pipe for each writer, and puts its write end in files.
func (o *output) open(files []uintptr, writers ...io.Writer) error {
	for i, to := range writers {
		if to == nil {
			continue
		}
		ends, err := newPipe()
		if err != nil {
			return err
		}
		o.streams = append(o.streams, &stream{to: to, fd: ends[0], writeEnd: ends[1]})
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
		if s.pipe != nil {
			s.pipe.Close()
		} else {
			syscall.Close(s.fd)
		}
	}
	o.streams = nil
}

// copyBriefly reads on this thread, which is cheapest for a short command. It reports whether all pipes reached EOF.
func (o *output) copyBriefly() bool {
	polled := make([]unix.PollFd, len(o.streams))
	for i, s := range o.streams {
		polled[i] = unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN}
	}
	open := len(polled)
	for begun := time.Now(); open > 0 && time.Since(begun) < blockingReadLimit; {
		if ready, _ := unix.Poll(polled, int(blockingReadLimit.Milliseconds())); ready <= 0 {
			continue
		}
		for i, s := range o.streams {
			if s.ended || polled[i].Revents == 0 {
				continue
			}
			if s.ended = polled[i].Revents == unix.POLLHUP; !s.ended {
				o.read(s)
			}
			if s.ended {
				polled[i].Fd = -1
				open--
			}
		}
	}
	return len(polled) > 0 && open == 0
}

// copyInBackground reads through the runtime's poller, so that thousands of commands need no thread each.
func (o *output) copyInBackground() {
	for _, s := range o.streams {
		_ = syscall.SetNonblock(s.fd, true) // fails only for a bad descriptor
		s.pipe = os.NewFile(uintptr(s.fd), "")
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
		s.ended = !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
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
		if s.pipe != nil {
			_ = s.pipe.SetReadDeadline(deadline)
		}
	}
	o.copying.Wait()
	for _, s := range o.streams {
		// A slow writer may have left a full pipe. Anything beyond that comes from background processes.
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
