//go:build !linux

package sandbox

import (
	"fmt"
	"io/fs"
	"runtime"
)

func available() (Support, error) {
	return Support{}, fmt.Errorf("%w on %s: it needs Linux", ErrUnavailable, runtime.GOOS)
}

// changeTime is unknown here, so every file is compared by content.
func changeTime(fs.FileInfo) int64 { return 0 }

func serveAsHelper() {}
