//go:build linux || darwin

package runner

import (
	"os"

	"golang.org/x/sys/unix"
)

// isFull reports whether the file system that holds a folder has no room left for this user.
func isFull(folder string) bool {
	const readOnly, least = 1, 64 << 10
	var fs unix.Statfs_t
	if unix.Statfs(folder, &fs) != nil || fs.Blocks == 0 || fs.Flags&readOnly != 0 {
		return false
	}
	free := fs.Bavail
	if os.Geteuid() == 0 {
		free = fs.Bfree
	}
	return free*uint64(fs.Bsize) < least || fs.Files > 0 && fs.Ffree == 0
}
