// Package paths compares and joins paths as text. It looks at no file.
package paths

import (
	"os"
	"path/filepath"
	"strings"
)

// Below returns the part of a clean path that is under folder, which is "" for folder itself.
func Below(folder, path string) (rel string, ok bool) {
	rel, ok = strings.CutPrefix(path, folder)
	if !ok || rel == "" || folder != "" && os.IsPathSeparator(folder[len(folder)-1]) {
		return rel, ok
	}
	return rel[1:], os.IsPathSeparator(rel[0])
}

// Within reports whether a clean path is folder, or lies below it.
func Within(folder, path string) bool {
	_, ok := Below(folder, path)
	return ok
}

// From returns where a path leads from folder, as a clean path.
func From(folder, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}
