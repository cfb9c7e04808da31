//go:build !unix

package fresh

import "os"

// stat gives no stamp, because there is no time of change to build one on. Every file is read.
func stat(full string, keepsLink bool) (status, error) {
	ask := os.Stat
	if keepsLink {
		ask = os.Lstat
	}
	info, err := ask(full)
	if err != nil {
		return status{}, err
	}
	s := status{folder: info.IsDir(), regular: info.Mode().IsRegular(), link: info.Mode()&os.ModeSymlink != 0}
	s.modified, s.mode, s.size = info.ModTime(), info.Mode(), info.Size()
	return s, nil
}
