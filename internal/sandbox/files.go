package sandbox

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sync/errgroup"
)

const (
	chunkBytes = 1 << 20
	// overlapBytes of one chunk are searched again with the next, for a secret that lies across both.
	overlapBytes = 16 << 10
	// batchItems neighbours go to one worker, because writers to one folder wait for each other.
	batchItems = 64
)

var errWithheld = errors.New("the file holds a credential")

func (c *Copy) copyAll(ctx context.Context, items []item) error {
	for _, it := range items {
		if it.info.IsDir() {
			if err := os.MkdirAll(filepath.Join(c.Dir, it.path), it.info.Mode().Perm()|0o700); err != nil {
				return err
			}
		} else if path.Dir(it.path) == ".git/hooks" {
			if err := os.MkdirAll(filepath.Join(c.Dir, ".git/hooks"), 0o755); err != nil {
				return err
			}
		}
	}
	var next atomic.Int64
	var withheld sync.Mutex
	workers, ctx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), 8) {
		workers.Go(func() error {
			buffer := make([]byte, overlapBytes+chunkBytes)
			for ctx.Err() == nil {
				from := int(next.Add(batchItems)) - batchItems
				if from >= len(items) {
					return nil
				}
				for _, it := range items[from:min(from+batchItems, len(items))] {
					err := c.copyItem(it, buffer)
					if errors.Is(err, errWithheld) {
						withheld.Lock()
						c.Withheld = append(c.Withheld, it.path)
						withheld.Unlock()
					} else if err != nil {
						return err
					}
				}
			}
			return context.Cause(ctx)
		})
	}
	return workers.Wait()
}

func (c *Copy) copyItem(it item, buffer []byte) error {
	switch it.info.Mode().Type() {
	case fs.ModeDir:
		return nil
	case fs.ModeSymlink:
		return c.copyLink(it)
	}
	source, err := os.OpenFile(c.source(it.path), openPlain, 0)
	if unavailable(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	// The size that was counted is the size that is copied, though a running task may be adding to the file.
	content, size := io.LimitReader(source, it.info.Size()), it.info.Size()
	if namesItsOwnPath(it) {
		data, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		text := string(data)
		if !strings.Contains(text, "\x00") {
			text = c.relocate(text)
		}
		content, size = strings.NewReader(text), int64(len(text))
	}
	return c.writeFile(it, content, size, buffer)
}

func (c *Copy) writeFile(it item, content io.Reader, size int64, buffer []byte) error {
	name := filepath.Join(c.Dir, it.path)
	target, err := os.OpenFile(name, openNew, 0o600)
	if err != nil {
		return err
	}
	offset := c.baseline.reserve(size)
	err = c.transfer(it, io.MultiWriter(target, io.NewOffsetWriter(c.baseline.contents, offset)), content, buffer)
	modified := it.info.ModTime() // make and its like need it
	err = errors.Join(err, target.Chmod(it.info.Mode().Perm()|0o400), target.Close(), os.Chtimes(name, modified, modified))
	if err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return c.baseline.record(it.path, name, offset, "")
}

func (c *Copy) transfer(it item, to io.Writer, from io.Reader, buffer []byte) error {
	for kept := 0; ; kept = copy(buffer, buffer[len(buffer)-overlapBytes:]) {
		n, err := io.ReadFull(from, buffer[kept:])
		ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !ended {
			return err
		}
		text := unsafe.String(unsafe.SliceData(buffer), kept+n) // spares a copy of every byte
		if kept == 0 && isCredentialFile(it, text) || c.options.HoldsSecret(text) {
			return errWithheld
		}
		if _, err := to.Write(buffer[kept : kept+n]); err != nil || ended {
			return err
		}
	}
}

// namesItsOwnPath picks the launchers and path files that package managers write, which would lead back to the real project.
func namesItsOwnPath(it item) bool {
	if !it.dependency || it.info.Size() > chunkBytes {
		return false
	}
	folder, name := path.Base(path.Dir(it.path)), path.Base(it.path)
	return folder == "bin" || folder == ".bin" || name == "pyvenv.cfg" || strings.HasPrefix(name, "__editable__") ||
		path.Ext(name) == ".pth" || path.Ext(name) == ".egg-link"
}

func (c *Copy) copyLink(it item) error {
	target, err := os.Readlink(c.source(it.path))
	if unavailable(err) {
		return nil
	} else if err != nil {
		return err
	}
	name := filepath.Join(c.Dir, it.path)
	if moved := c.relocate(target); filepath.IsAbs(target) && moved != target {
		// Root follows only relative links.
		if target, err = filepath.Rel(filepath.Dir(name), moved); err != nil {
			return err
		}
	}
	if err := os.Symlink(target, name); err != nil {
		return err
	}
	return c.baseline.record(it.path, name, 0, target)
}
