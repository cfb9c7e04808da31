//go:build unix

package cli

import (
	"os"
	"syscall"
)

// isOwn reports whether a folder belongs to the user, or to whoever owns the current one.
// One such as /tmp, where anyone can leave a plan, does not.
func isOwn(folder string) bool {
	var here, there syscall.Stat_t
	if syscall.Stat(".", &here) != nil || syscall.Stat(folder, &there) != nil {
		return false
	}
	const shared = syscall.S_ISVTX | syscall.S_IWOTH
	return (there.Uid == here.Uid || int(there.Uid) == os.Geteuid()) && there.Mode&shared != shared
}
