package toolbox

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"unicode/utf8"
)

type readArgs struct {
	Path string `json:"path" jsonschema:"Relative path of the file."`
}

type writeArgs struct {
	Path    string `json:"path" jsonschema:"Relative path of the file."`
	Content string `json:"content" jsonschema:"The whole new content."`
}

func (f folder) read(ctx context.Context, args readArgs) (string, error) {
	p, err := f.open(ctx, args.Path)
	if err != nil {
		return "", err
	}
	defer p.root.Close()
	file, err := openRegular(p.root, p.path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", args.Path, withoutPath(err))
	}
	defer file.Close()
	content, err := readContent(file, args.Path)
	if err != nil {
		return "", err
	}
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		return "", fmt.Errorf("%s is not UTF-8 text; use a command for it", args.Path)
	}
	return string(content), nil
}

var errNotRegular = errors.New("it is a folder or a special file; name an ordinary file")

func openRegular(root *os.Root, path string) (*os.File, error) {
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a named pipe would wait
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errNotRegular
	}
	return file, nil
}

func (f folder) write(ctx context.Context, args writeArgs) (string, error) {
	p, err := f.open(ctx, args.Path)
	if err != nil {
		return "", err
	}
	defer p.root.Close()
	old, err := p.root.Stat(p.path)
	isOld := func(path string) bool { info, _ := os.Stat(path); return os.SameFile(old, info) }
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = p.replace(args.Content, nil)
	case err != nil:
	case !old.Mode().IsRegular():
		err = errNotRegular
	case old.Mode().Perm()&0o111 != 0 || slices.ContainsFunc(f.code, isOld):
		err = errors.New("it is a plan, a program or a tool's script, which a tool may not change")
	case old.Mode().Perm()&0o222 == 0:
		err = errors.New("it is read-only")
	default:
		err = p.replace(args.Content, old)
	}
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", args.Path, withoutPath(err))
	}
	return fmt.Sprintf("wrote %d bytes to %s", len(args.Content), args.Path), nil
}

// replace leaves either the old file or the whole new one, with the old one's permissions.
func (p *place) replace(content string, old fs.FileInfo) error {
	if err := p.root.MkdirAll(filepath.Dir(p.path), 0o777); err != nil {
		return err
	}
	temporary := filepath.Join(filepath.Dir(p.path), ".dagrun-"+rand.Text())
	file, err := p.root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if old != nil {
		err = file.Chmod(old.Mode().Perm())
	}
	if err == nil {
		_, err = file.WriteString(content)
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = p.root.Rename(temporary, p.path)
	}
	if err != nil {
		_ = p.root.Remove(temporary)
	}
	return err
}
