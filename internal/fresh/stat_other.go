//go:build !unix

package fresh

import "os"

// stat gives no stamp, because there is no time of change to build one on. Every file is read.
func stat(full string) (status, error) {
	info, err := os.Stat(full)
	if err != nil {
		return status{}, err
	}
	return status{folder: info.IsDir(), regular: info.Mode().IsRegular()}, nil
}
