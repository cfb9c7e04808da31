package toolbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

type writeArgs struct {
	Path    string `json:"path" jsonschema:"Relative path of the file."`
	Content string `json:"content" jsonschema:"The whole new content."`
}

func (f folder) write(ctx context.Context, args writeArgs) (string, error) {
	p, err := f.open(ctx, args.Path)
	if err != nil {
		return "", err
	}
	defer p.root.Close()
	changing.Lock()
	defer changing.Unlock()
	old, err := f.writable(p)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = p.replace(args.Content, old)
	}
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", args.Path, withoutPath(err))
	}
	return fmt.Sprintf("wrote %d bytes to %s", len(args.Content), args.Path), nil
}

// writable describes the file at p, if it exists and a tool may change it.
func (f folder) writable(p *place) (fs.FileInfo, error) {
	old, err := p.root.Stat(p.path)
	isOld := func(path string) bool { info, _ := os.Stat(path); return os.SameFile(old, info) }
	switch {
	case err != nil:
		return nil, err
	case !old.Mode().IsRegular():
		return nil, errNotRegular
	case !f.disposable && (old.Mode().Perm()&0o111 != 0 || slices.ContainsFunc(f.code, isOld)):
		return nil, errors.New("it is a plan, a program or a tool's script, which a tool may not change")
	case old.Mode().Perm()&0o222 == 0:
		return nil, errors.New("it is read-only")
	}
	return old, nil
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
