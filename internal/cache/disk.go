package cache

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// The folders of the local cache. An object is written as a draft and then renamed, so it is whole or absent.
const (
	objectsFolder = "objects"
	draftsFolder  = "drafts"
)

// abandonedAfter is the age at which a draft is taken for that of a process which was killed.
const abandonedAfter = 6 * time.Hour

var errTooLarge = errors.New("it is larger than the cache")

// disk is the local cache. An object's modification time is that of its last use.
type disk struct {
	dir   string
	limit int64
	swept sync.Once
	// counting spares the goroutines of one process the wait for the lock file.
	counting sync.Mutex
}

func (d *disk) path(name string) string { return filepath.Join(d.dir, objectsFolder, name) }

func (d *disk) has(name string) bool {
	_, err := os.Stat(d.path(name))
	return err == nil
}

func (d *disk) read(name string) []byte {
	if d.dir == "" {
		return nil
	}
	text, _ := os.ReadFile(d.path(name)) // what cannot be read is a miss
	return text
}

func (d *disk) touch(name string) {
	now := time.Now()
	_ = os.Chtimes(d.path(name), now, now) // at worst it is evicted early
}

// openVerified returns the content that has this digest, or nil.
func (d *disk) openVerified(digest Key) *os.File {
	file, err := os.Open(d.path(digest.contentName()))
	if err != nil {
		return nil
	}
	sum := sha256.New()
	if _, err = io.Copy(sum, file); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil || Key(sum.Sum(nil)) != digest {
		_ = file.Close()
		return nil
	}
	d.touch(digest.contentName())
	return file
}

// Draft is an object that is being written.
type Draft struct {
	file *os.File
	out  *bufio.Writer
	sum  hash.Hash
	size int64
	// gone says that it has been discarded, or has become an object.
	gone bool
}

func (d *disk) draft() (*Draft, error) {
	if d.dir == "" {
		return nil, errors.New("this user has no cache folder")
	}
	drafts := filepath.Join(d.dir, draftsFolder)
	d.swept.Do(func() { removeDrafts(drafts, abandonedAfter) })
	file, err := os.CreateTemp(drafts, "*"+draftSuffix)
	if err != nil {
		if err := d.prepare(); err != nil {
			return nil, err
		}
		file, err = os.CreateTemp(drafts, "*"+draftSuffix)
	}
	if err != nil {
		return nil, err
	}
	return &Draft{file: file, out: bufio.NewWriterSize(file, 32<<10), sum: sha256.New()}, nil
}

const draftSuffix = ".draft"

// prepare makes the folders. Git ignores what is in them, since CI often keeps a cache inside the checkout.
func (d *disk) prepare() error {
	for _, name := range []string{objectsFolder, draftsFolder} {
		folder := filepath.Join(d.dir, name)
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, ".gitignore"), []byte("*\n"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (w *Draft) Write(data []byte) (int, error) {
	w.sum.Write(data)
	w.size += int64(len(data))
	return w.out.Write(data)
}

func (w *Draft) digest() Key { return Key(w.sum.Sum(nil)) }

// reopen returns what has been written, which stays readable whatever becomes of the draft.
func (w *Draft) reopen() (*os.File, error) {
	if err := w.out.Flush(); err != nil {
		return nil, err
	}
	return os.Open(w.file.Name())
}

// Discard removes a draft, unless it has been put.
func (w *Draft) Discard() {
	if !w.gone {
		w.gone = true
		_ = w.file.Close()
		_ = os.Remove(w.file.Name()) // if it stays, a later run sweeps it up
	}
}

// adopt makes a draft the object of that name, and evicts others to make room.
func (d *disk) adopt(w *Draft, name string) error {
	if footprint(w.size) > d.limit {
		return errTooLarge
	}
	if err := errors.Join(w.out.Flush(), w.file.Close()); err != nil {
		return err
	}
	return d.makeRoom(footprint(w.size), func() error {
		err := os.Rename(w.file.Name(), d.path(name))
		w.gone = err == nil
		d.touch(name) // the kernel's own clock is too coarse to order objects by
		return err
	})
}

func (d *disk) write(name string, text []byte) error {
	draft, err := d.draft()
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(text); err != nil {
		return err
	}
	return d.adopt(draft, name)
}
