package sandbox

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/dagrun/internal/paths"
)

// absent stands for an argument that a call does not have.
const absent = -1

// fileArgs are the positions of the arguments by which a call names its file.
type fileArgs struct {
	dir, path, flags int
	noFollow         bool
}

// metadataHandlers change modes, owners and times, which Landlock allows everywhere, only inside the sandbox.
func metadataHandlers() map[string]handler {
	byPath := fileArgs{dir: absent, path: 0, flags: absent}
	byLink := fileArgs{dir: absent, path: 0, flags: absent, noFollow: true}
	byDescriptor := fileArgs{dir: 0, path: absent, flags: absent}
	at := func(flags int) fileArgs { return fileArgs{dir: 0, path: 1, flags: flags} }
	return map[string]handler{
		"chmod": byPath.do(setMode(1)), "fchmod": byDescriptor.do(setMode(1)),
		"fchmodat": at(absent).do(setMode(2)), "fchmodat2": at(3).do(setMode(2)),

		"chown": byPath.do(keepOwner), "lchown": byLink.do(keepOwner),
		"fchown": byDescriptor.do(keepOwner), "fchownat": at(4).do(keepOwner),

		"utime": byPath.do(setTimes(1, 0)), "utimes": byPath.do(setTimes(1, 1000)),
		"futimesat": at(absent).do(setTimes(2, 1000)), "utimensat": at(3).do(setTimes(2, 1)),
	}
}

// do returns a handler that finds the file, and has change act on a path that can mean no other.
func (a fileArgs) do(change func(c *call, path string) error) handler {
	return func(c *call) (err error) {
		dir, path, flags := unix.AT_FDCWD, "", 0
		if a.dir != absent {
			dir = c.int(a.dir)
		}
		if a.flags != absent {
			flags = c.int(a.flags)
		}
		if a.path != absent && c.args[a.path] != 0 {
			if path, err = c.text(a.path); err != nil {
				return err
			}
			if path == "" && flags&unix.AT_EMPTY_PATH == 0 {
				return unix.ENOENT
			}
		}
		how := uint64(0)
		if a.noFollow || flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
			how = unix.O_NOFOLLOW
		}
		fd, err := c.openOwn(dir, path, how)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return change(c, ownLink(fd))
	}
}

func setMode(arg int) func(*call, string) error {
	return func(c *call, path string) error { return unix.Chmod(path, uint32(c.args[arg])&0o7777) }
}

// keepOwner reports success, which tar and cp insist on when they run as root. All files in the copy stay the user's.
func keepOwner(*call, string) error { return nil }

// setTimes reads two times, each in seconds and then, unless unit is 0, in so many nanoseconds.
func setTimes(arg int, unit int64) func(*call, string) error {
	return func(c *call, path string) error {
		if c.args[arg] == 0 {
			return unix.UtimesNanoAt(unix.AT_FDCWD, path, nil, 0)
		}
		const word = 8
		data := make([]byte, 4*word)
		if unit == 0 {
			data = data[:2*word]
		}
		if err := c.read(c.args[arg], data); err != nil {
			return err
		}
		times := make([]unix.Timespec, 2)
		for i := range times {
			time := data[i*len(data)/2:]
			assign(&times[i].Sec, int64(binary.NativeEndian.Uint64(time)))
			if unit != 0 {
				assign(&times[i].Nsec, unit*int64(binary.NativeEndian.Uint64(time[word:])))
			}
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, 0)
	}
}

// assign lets the package compile where the fields of a Timespec have 32 bits.
func assign[T int32 | int64](field *T, value int64) { *field = T(value) }

func ownLink(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// openOwn finds a file as the caller would, and refuses one outside the folders that it may write. An empty path means dir itself.
func (c *call) openOwn(dir int, path string, flags uint64) (int, error) {
	// libc names a descriptor in this way where a call cannot take one.
	if number, err := strconv.Atoi(strings.TrimPrefix(path, "/proc/self/fd/")); err == nil && path[0] == '/' {
		dir, path = number, ""
	}
	start := fmt.Sprintf("/proc/%d/fd/%d", c.thread, dir)
	if dir == unix.AT_FDCWD || strings.HasPrefix(path, "/") {
		start = fmt.Sprintf("/proc/%d/cwd", c.thread)
	}
	fd, err := unix.Open(start, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil && path != "" {
		defer unix.Close(fd)
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_NO_MAGICLINKS}
		fd, err = unix.Openat2(fd, path, &how)
	}
	if err != nil {
		return 0, err
	}
	// Landlock lets no file be moved or linked across the edge of these folders, so the answer stays true.
	actual, _ := os.Readlink(ownLink(fd))
	if !slices.ContainsFunc(c.job.Writable, func(folder string) bool { return paths.Within(folder, actual) }) {
		unix.Close(fd)
		return 0, unix.EPERM
	}
	return fd, nil
}
