package sandbox

import (
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
)

// baseline is how a copy began. It keeps the contents too, because the real project may change meanwhile.
type baseline struct {
	contents *os.File // of all files, end to end
	size     atomic.Int64
	sealed   int64 // the file system's clock when the copy was complete

	mu    sync.Mutex
	files map[string]original
}

type original struct {
	mode                  fs.FileMode
	offset, size, changed int64
	target                string // of a link
}

func newBaseline(path string) (*baseline, error) {
	contents, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &baseline{contents: contents, files: map[string]original{}}, nil
}

func (b *baseline) reserve(size int64) (offset int64) { return b.size.Add(size) - size }

func (b *baseline) record(name, path string, offset int64, target string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.files[name] = original{modeOf(info), offset, info.Size(), changeTime(info), target}
	return nil
}

// add records a file that was made in the copy.
func (b *baseline) add(name, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	offset := b.reserve(int64(len(data)))
	if _, err := b.contents.WriteAt(data, offset); err != nil {
		return err
	}
	return b.record(name, path, offset, "")
}

func (b *baseline) seal() error {
	if err := b.contents.Chmod(0o600); err != nil {
		return err
	}
	info, err := b.contents.Stat()
	if err == nil {
		b.sealed = changeTime(info)
	}
	return err
}

// untouched trusts the change time, which no program can set, unless the clock had not ticked since.
func (b *baseline) untouched(was original, info fs.FileInfo) bool {
	return was.changed < b.sealed && was.changed == changeTime(info) && was.size == info.Size() && was.mode == modeOf(info)
}

func (b *baseline) read(was original) (*File, error) {
	if was.mode&fs.ModeSymlink != 0 {
		return &File{Mode: was.mode, Data: []byte(was.target)}, nil
	}
	data := make([]byte, was.size)
	_, err := b.contents.ReadAt(data, was.offset)
	return &File{Mode: was.mode, Data: data}, err
}

func modeOf(info fs.FileInfo) fs.FileMode {
	if info.Mode()&fs.ModeSymlink != 0 {
		return fs.ModeSymlink
	}
	return info.Mode().Perm()
}
