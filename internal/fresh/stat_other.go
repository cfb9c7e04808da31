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

type folder string

func openFolder(full string) (folder, error) { return folder(full), nil }

func (f folder) stat(name string, keepsLink bool) (status, error) {
	return stat(string(f)+"/"+name, keepsLink)
}

func (folder) close() {}
