//go:build unix

package fresh

import (
	"encoding/binary"
	"errors"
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
	}, nil
}
