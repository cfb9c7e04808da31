package sandbox

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
)

// Hidden returns a test of what a model that reads a project in place must not see, beside the files that are private by name:
// what a copy would leave out, and the dependency folders that git ignores. It takes paths from the project, with slashes.
func Hidden(ctx context.Context, options Options) (func(name string, info fs.FileInfo) bool, error) {
	c := &Copy{options: options}
	if err := c.resolveOptions(); err != nil {
		return nil, err
	}
	f := &filter{lister: lister{Copy: c, repo: findRepository(ctx, c.options.Project, c.options.Environ), ignored: map[string]bool{}}}
	f.entered = map[string]bool{}
	if f.repo.exists {
		if err := f.repo.addIgnored(ctx, f.ignored, c.options.Project, "."); err != nil {
			return nil, err
		}
	}
	return func(name string, info fs.FileInfo) bool {
		return name != "." && info != nil && (f.leavesOut(ctx, name, info.IsDir()) || info.Mode().IsRegular() && f.withholds(name, info))
	}, nil
}

type filter struct {
	lister
	mu sync.Mutex
	// entered holds the folders that have been looked at for a repository of their own.
	entered map[string]bool
}

func (f *filter) leavesOut(ctx context.Context, name string, isDir bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	at, ignored := ".", false
	for part := range strings.SplitSeq(name, "/") {
		if at != "." && !ignored && !f.entered[at] && exists(f.source(at), ".git") {
			_ = f.repo.addIgnored(ctx, f.ignored, f.source(at), at) // a submodule that is not checked out has no rules
		}
		f.entered[at] = true
		at = path.Join(at, part)
		if f.generated(at) {
			return false
		}
		ignored = ignored || f.ignored[at]
	}
	return ignored && (!isDir || !f.mayHoldGenerated(name))
}

func (f *filter) withholds(name string, info fs.FileInfo) bool {
	file, err := os.Open(f.source(name))
	if err != nil {
		return false // whoever reads it reports that
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, chunkBytes))
	return isCredentialFile(item{path: name, info: info}, string(start)) || f.options.HoldsSecret(string(start))
}
