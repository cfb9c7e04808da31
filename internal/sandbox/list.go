package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/dustin/go-humanize"

	"example.com/dagrun/internal/private"
)

// item is a file, link or folder to copy.
type item struct {
	path       string // with slashes, relative to the project
	info       fs.FileInfo
	dependency bool
}

// lister chooses what to copy. It reads no file, so that a project that is too large is refused quickly.
type lister struct {
	*Copy
	repo    repository
	ignored map[string]bool
	items   []item
	bytes   int64
}

// folder is a place in the walk, with what it inherits.
type folder struct {
	path                           string
	ignored, generated, dependency bool
}

func (c *Copy) list(ctx context.Context, repo repository) ([]item, error) {
	l := &lister{Copy: c, repo: repo, ignored: map[string]bool{}}
	if repo.exists {
		if err := repo.addIgnored(ctx, l.ignored, c.options.Project, "."); err != nil {
			return nil, err
		}
	}
	err := l.walk(ctx, folder{path: "."})
	if info, _ := os.Lstat(l.source(".git")); err == nil && info != nil && info.IsDir() {
		err = l.walk(ctx, folder{path: ".git/hooks"})
	}
	return l.items, err
}

func (c *Copy) source(name string) string { return filepath.Join(c.options.Project, name) }

func (l *lister) walk(ctx context.Context, in folder) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	entries, err := os.ReadDir(l.source(in.path))
	if unavailable(err) && in.path != "." {
		return nil
	} else if err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	l.usesNpm = l.usesNpm || has("package.json")
	if has("pyvenv.cfg") {
		l.venvHomes = append(l.venvHomes, venvHome(l.source(in.path)))
	}
	if in.path != "." && !in.ignored && !in.dependency && has(".git") {
		// A submodule has rules of its own. One that is not checked out has none.
		_ = l.repo.addIgnored(ctx, l.ignored, l.source(in.path), in.path)
	}
	for _, entry := range entries {
		if err := l.visit(ctx, in, entry); err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) visit(ctx context.Context, in folder, entry fs.DirEntry) error {
	name := path.Join(in.path, entry.Name())
	source := l.source(name)
	if source == l.scratch.dir || slices.Contains(l.options.Omit, source) || entry.Name() == ".git" {
		return nil
	}
	here := folder{path: name, ignored: in.ignored || l.ignored[name]}
	here.dependency = in.dependency || entry.Type() != 0 && isDependencyFolder(source)
	here.generated = in.generated || (here.ignored || entry.IsDir()) && l.generated(name)
	if here.ignored && !here.dependency && !here.generated && (!entry.IsDir() || !l.mayHoldGenerated(name)) {
		return nil
	}
	if private.IsName(entry.Name()) {
		l.Withheld = append(l.Withheld, name)
		return nil
	}
	info, err := entry.Info()
	if unavailable(err) || err == nil && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return nil // gone, or a socket, a pipe or a device
	} else if err != nil {
		return err
	}
	l.items = append(l.items, item{name, info, here.dependency})
	if info.Mode().IsRegular() {
		l.bytes += info.Size()
	}
	if l.bytes > l.options.MaxBytes || len(l.items) > maxFiles {
		return fmt.Errorf("it is %w: the limit is %s or %s files, reached at %s; have git ignore what builds do not need",
			ErrTooLarge, humanize.IBytes(uint64(l.options.MaxBytes)), humanize.Comma(maxFiles), name)
	}
	if entry.IsDir() {
		return l.walk(ctx, here)
	}
	return nil
}

// unavailable errors are about a file that another task has just removed, or that the user's own commands could not read.
func unavailable(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

func (l *lister) generated(name string) bool {
	return slices.ContainsFunc(l.options.Generates, func(glob string) bool {
		return doublestar.MatchUnvalidated(path.Clean(glob), name)
	})
}

func (l *lister) mayHoldGenerated(dir string) bool {
	return slices.ContainsFunc(l.options.Generates, func(glob string) bool {
		fixed, pattern := doublestar.SplitPattern(path.Clean(glob))
		below := fixed == "." || strings.HasPrefix(dir, fixed+"/")
		return strings.HasPrefix(fixed+"/", dir+"/") || below && (strings.Contains(pattern, "/") || strings.Contains(pattern, "**"))
	})
}

func isDependencyFolder(dir string) bool {
	switch filepath.Base(dir) {
	case "node_modules", "bower_components", ".yarn", "vendor", ".venv", "venv", "__pypackages__", "deps", "Pods":
		return true
	}
	return exists(dir, "pyvenv.cfg")
}
