//go:build !unix

package sandbox

import (
	"io/fs"
	"os"
)

// removeOnExit leaves the copy of a killed process to the next sweep.
func removeOnExit(string) (stop func(), err error) { return func() {}, nil }

// isMine relies on each user having a temporary folder of their own.
func isMine(fs.FileInfo) bool { return true }

const openPlain = os.O_RDONLY

const openNew = os.O_WRONLY | os.O_CREATE | os.O_EXCL
