package decompose

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"example.com/dagrun/internal/private"
)

const (
	maxListed      = 150
	maxListedBelow = 20 // in each folder but the first
	maxListedDepth = 3
)

// Describe returns the platform and the names in a folder, nearest first. It holds no
// contents, sizes or times, so it stays the same until a file is added or removed.
func Describe(dir string) string {
	var names []string
	for queue := []string{"."}; len(queue) > 0 && len(names) < maxListed; queue = queue[1:] {
		folder := queue[0]
		// A folder that cannot be read is listed as empty.
		entries, _ := os.ReadDir(filepath.Join(dir, folder))
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return private.IsName(e.Name()) })
		room := maxListed - len(names)
		if folder != "." {
			room = min(room, maxListedBelow)
		}
		for _, entry := range entries[:min(len(entries), room)] {
			name := filepath.ToSlash(filepath.Join(folder, entry.Name()))
			if entry.IsDir() {
				if strings.Count(name, "/") < maxListedDepth-1 && !isVendored(entry.Name()) {
					queue = append(queue, name)
				}
				name += "/"
			}
			names = append(names, name)
		}
		if len(entries) > room {
			names = append(names, fmt.Sprintf("%s/... (%d more)", folder, len(entries)-room))
		}
	}
	slices.Sort(names)
	for i, name := range names {
		if strings.ContainsFunc(name, unicode.IsControl) {
			names[i] = strconv.Quote(name)
		}
	}
	platform := fmt.Sprintf("Platform: %s/%s\n", runtime.GOOS, runtime.GOARCH)
	if len(names) == 0 {
		return platform + "The folder is empty."
	}
	return platform + "Files in the folder:\n" + strings.Join(names, "\n")
}

// isVendored matches dependency and cache folders, whose contents say nothing about a project.
func isVendored(name string) bool {
	return slices.Contains([]string{"node_modules", "vendor", "venv", ".venv", "__pycache__", ".cache"}, name)
}
