package toolbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/private"
)

// folder is where the file tools work.
type folder struct {
	dir, stateDir string
	// code lists the plan files and tool scripts. Writing one would run code without approval.
	code []string
	// These are as in Config.
	private    func() []string
	hide       func(string, fs.FileInfo) bool
	disposable bool
}

// place is a path that has been found to lie in the folder, and in no private part of it.
type place struct {
	root     *os.Root
	path     string // below root, with no symbolic links
	stateDir string // likewise, if it lies there
	private  []fs.FileInfo
	named    []string // private files, which may not exist yet, as path has them
	hide     func(string, fs.FileInfo) bool
}

// open resolves and checks a tool's path argument. The caller closes the root.
func (f folder) open(ctx context.Context, given string) (*place, error) {
	dir, _ := ctx.Value(taskDir{}).(string)
	named := resolve(dir, given)
	top, err := filepath.EvalSymlinks(f.dir)
	if err != nil {
		return nil, err
	}
	p := &place{hide: f.hide}
	if p.path, err = realPathBelow(top, named); err != nil {
		return nil, fmt.Errorf("%s: %w", given, withoutPath(err))
	}
	// These are also compared by inode, so that a hard link or another spelling cannot reach them.
	privatePaths := []string{filepath.Join(top, ".env"), filepath.Join(top, ".git")}
	if stateDir, err := filepath.Abs(f.stateDir); f.stateDir != "" && err == nil {
		p.stateDir, _ = realPathBelow(top, stateDir)
		privatePaths = append(privatePaths, stateDir)
	}
	if f.private != nil {
		for _, path := range f.private() {
			below, _ := realPathBelow(top, path) // one outside is out of reach anyway
			p.named, privatePaths = append(p.named, below), append(privatePaths, path)
		}
	}
	for _, path := range privatePaths {
		if info, err := os.Stat(path); err == nil {
			p.private = append(p.private, info)
		}
	}

	asNamed, _ := filepath.Rel(f.dir, named)
	hidden := filepath.IsLocal(asNamed) && slices.ContainsFunc(strings.Split(asNamed, string(filepath.Separator)), private.IsName)
	for path := p.path; !hidden; path = filepath.Dir(path) {
		info, _ := os.Lstat(filepath.Join(top, path))
		hidden = p.hides(path, info)
		if path == "." {
			break
		}
	}
	if hidden && f.hide != nil {
		return nil, fmt.Errorf("%s is private: these tools keep out of credentials, dagrun's state, .git and what git ignores", given)
	} else if hidden {
		return nil, fmt.Errorf("%s is private: the file tools keep out of .git, .env and other credential files, and dagrun's state", given)
	}
	p.root, err = os.OpenRoot(top)
	return p, err
}

// hides looks at the last element of path only. Its info is nil if it does not exist.
func (p *place) hides(path string, info fs.FileInfo) bool {
	return private.IsName(filepath.Base(path)) || strings.EqualFold(path, p.stateDir) ||
		slices.ContainsFunc(p.named, func(named string) bool { return strings.EqualFold(path, named) }) ||
		info != nil && slices.ContainsFunc(p.private, func(other fs.FileInfo) bool { return os.SameFile(other, info) }) ||
		p.hide != nil && p.hide(filepath.ToSlash(path), info)
}

// realPathBelow follows the links in as much of path as exists, and returns the result relative to top.
func realPathBelow(top, path string) (string, error) {
	missing := ""
	existing, err := filepath.EvalSymlinks(path)
	for errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		if _, err := os.Lstat(path); err == nil {
			return "", errors.New("it is behind a symbolic link that leads nowhere")
		}
		path, missing = filepath.Dir(path), filepath.Join(filepath.Base(path), missing)
		existing, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", err
	}
	below, err := filepath.Rel(top, filepath.Join(existing, missing))
	if err != nil || !filepath.IsLocal(below) {
		return "", errors.New("it is outside the plan's folder, which the file tools cannot leave")
	}
	return below, nil
}

// withoutPath drops a system call's name and path from err, for a message that names the path as it was given.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
