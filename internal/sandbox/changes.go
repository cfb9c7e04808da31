package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"example.com/dagrun/internal/filediff"
)

// Change is a file or link that differs from when the copy was made.
type Change struct {
	// Path is relative to the project, with slashes. No folder in it is a link in the copy.
	Path string
	// Old is nil for a file that was added, and New for one that was deleted.
	Old, New *File
	// Shadows says that an added file has the path of one that is in the real project, but was not copied.
	Shadows bool
}

// File is the content of a Change.
type File = filediff.File

// Changes lists, by path, what has changed in the copy. No command may be running in it.
// Ignored files and .git count, except for git's index and objects, which even git status rewrites.
func (c *Copy) Changes(ctx context.Context) ([]Change, error) {
	var changes []Change
	seen := make(map[string]bool, len(c.baseline.files))
	room := c.options.MaxBytes
	err := c.eachFile(ctx, ".", func(name string, info fs.FileInfo) error {
		seen[name] = true
		was, existed := c.baseline.files[name]
		if existed && c.baseline.untouched(was, info) {
			return nil
		}
		if info.Size() > room+was.size || len(changes) >= maxFiles {
			return fmt.Errorf("they are %w: the limit is %s or %s files, reached at %s",
				ErrTooLarge, humanize.IBytes(uint64(c.options.MaxBytes)), humanize.Comma(maxFiles), name)
		}
		change, differs, err := c.compare(name, info)
		if differs {
			changes = append(changes, change)
			room -= info.Size()
		}
		return err
	})
	for name, was := range c.baseline.files {
		if err == nil && !seen[name] {
			change := Change{Path: name}
			change.Old, err = c.baseline.read(was)
			changes = append(changes, change)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list the changes in the copy: %w", err)
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes, nil
}

// eachFile visits the files and links below a folder of the copy.
func (c *Copy) eachFile(ctx context.Context, dir string, visit func(name string, info fs.FileInfo) error) error {
	return filepath.WalkDir(filepath.Join(c.Dir, dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == c.Dir {
			return err
		}
		name := filepath.ToSlash(path[len(c.Dir)+1:])
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case name == ".git/objects" && entry.IsDir():
			return fs.SkipDir
		case name == ".git/index" || entry.Type()&^fs.ModeSymlink != 0:
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(name, info)
	})
}

func (c *Copy) compare(name string, info fs.FileInfo) (change Change, differs bool, err error) {
	change = Change{Path: name}
	if change.New, err = c.read(name, info); err != nil {
		return change, false, err
	}
	was, existed := c.baseline.files[name]
	if !existed {
		actual, err := os.Lstat(c.source(name))
		change.Shadows = err == nil && !actual.IsDir()
		return change, true, nil
	}
	if change.Old, err = c.baseline.read(was); err != nil {
		return change, false, err
	}
	return change, change.Old.Mode != change.New.Mode || !bytes.Equal(change.Old.Data, change.New.Data), nil
}

func (c *Copy) read(name string, info fs.FileInfo) (*File, error) {
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := c.Root.Readlink(name)
		return &File{Mode: fs.ModeSymlink, Data: []byte(target)}, err
	}
	file, err := c.Root.OpenFile(name, openPlain, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return &File{Mode: modeOf(info), Data: data}, err
}
