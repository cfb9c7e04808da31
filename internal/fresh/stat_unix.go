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

func stat(full string, keepsLink bool) (status, error) {
	flags := 0
	if keepsLink {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	var st unix.Stat_t
	err := unix.Fstatat(unix.AT_FDCWD, full, &st, flags)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fstatat(unix.AT_FDCWD, full, &st, flags)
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
