//go:build unix

package fresh

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

func stat(full string, keepsLink bool) (status, error) { return statAt(unix.AT_FDCWD, full, keepsLink) }

// folder is an open folder. A file is found in it in half the time that its full path takes.
type folder int

func openFolder(full string) (folder, error) {
	fd, err := unix.Open(full, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return folder(fd), err
}

func (f folder) stat(name string, keepsLink bool) (status, error) {
	return statAt(int(f), name, keepsLink)
}

func (f folder) close() { _ = unix.Close(int(f)) }

func statAt(dir int, name string, keepsLink bool) (status, error) {
	flags := 0
	if keepsLink {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	var st unix.Stat_t
	err := unix.Fstatat(dir, name, &st, flags)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fstatat(dir, name, &st, flags)
	}
	if err != nil {
		return status{}, err
	}
	facts := make([]byte, 0, 48)
	for _, fact := range [...]int64{st.Size, st.Mtim.Nano(), st.Ctim.Nano(), int64(st.Ino), int64(st.Dev), int64(st.Mode)} {
		facts = binary.LittleEndian.AppendUint64(facts, uint64(fact))
	}
	return status{
		folder:     st.Mode&unix.S_IFMT == unix.S_IFDIR,
		regular:    st.Mode&unix.S_IFMT == unix.S_IFREG,
		link:       st.Mode&unix.S_IFMT == unix.S_IFLNK,
		executable: st.Mode&unix.S_IXUSR != 0,
		stamp:      stamp(xxh3.Hash(facts)),
		changed:    time.Unix(st.Ctim.Unix()),
		modified:   time.Unix(st.Mtim.Unix()),
		mode:       modeOf(&st),
		size:       st.Size,
	}, nil
}

func modeOf(st *unix.Stat_t) fs.FileMode {
	mode := fs.FileMode(st.Mode).Perm()
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		return fs.ModeSymlink
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	}
	for i, special := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if st.Mode&(unix.S_ISVTX<<i) != 0 {
			mode |= special
		}
	}
	return mode
}
