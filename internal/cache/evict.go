package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// sizeFile holds at least the size of all objects, so that they are listed only when they may be too many. It is also the lock.
const sizeFile = "size"

// footprint is about the space that a file of this size takes on a disk.
func footprint(size int64) int64 {
	const block = 4 << 10
	return (size + block - 1) / block * block
}

// makeRoom counts size in, evicts what it must, and then calls add, all under the cache's lock.
// The count goes first, so that a kill leaves it too high, which the next eviction corrects.
func (d *disk) makeRoom(size int64, add func() error) error {
	d.counting.Lock()
	defer d.counting.Unlock()
	lock := flock.New(d.path(sizeFile))
	err := lock.Lock()
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(d.prepare(), lock.Lock())
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	counter, err := os.OpenFile(lock.Path(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer counter.Close()
	var text [20]byte
	_, _ = counter.ReadAt(text[:], 0)
	total, err := strconv.ParseInt(string(text[:]), 10, 64)
	if err != nil || total < 0 || total > d.limit-size {
		// A tenth more is freed than is needed, so that a full cache is not listed for every new object.
		total = d.evict(d.limit-size, d.limit-d.limit/10-size)
	}
	if _, err := counter.WriteAt(fmt.Appendf(nil, "%0*d", len(text), total+size), 0); err != nil {
		return err
	}
	return add()
}

// evict returns the size of the objects. If that is above most, it first removes the least recently used, down to target.
func (d *disk) evict(most, target int64) (total int64) {
	objects := d.objects()
	for _, object := range objects {
		total += footprint(object.Size())
	}
	if total <= most {
		return total
	}
	slices.SortFunc(objects, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, object := range objects {
		if total > target && os.Remove(d.path(object.Name())) == nil {
			total -= footprint(object.Size())
		}
	}
	return total
}

// objects lists the files that are the cache's own. The folder may have been a user's before.
func (d *disk) objects() []fs.FileInfo {
	return list(filepath.Join(d.dir, objectsFolder), func(name string) bool {
		suffix := filepath.Ext(name)
		return (suffix == resultSuffix || suffix == contentSuffix) && new(Key).UnmarshalText([]byte(strings.TrimSuffix(name, suffix))) == nil
	})
}

func list(folder string, wanted func(name string) bool) (files []fs.FileInfo) {
	entries, _ := os.ReadDir(folder) // a cache that has never been written has no folder
	for _, entry := range entries {
		if !wanted(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	return files
}

func removeDrafts(folder string, age time.Duration) {
	for _, draft := range list(folder, func(name string) bool { return strings.HasSuffix(name, draftSuffix) }) {
		if time.Since(draft.ModTime()) >= age {
			_ = os.Remove(filepath.Join(folder, draft.Name())) // another process may have been quicker
		}
	}
}

// Empty deletes all that the local cache in dir holds, and says how much that was. Runs that are using it only miss.
func Empty(dir string, dryRun bool) (results int, size int64, err error) {
	if dir == "" {
		return 0, 0, nil
	}
	d := &disk{dir: dir}
	for _, object := range d.objects() {
		if !dryRun {
			if err := os.Remove(d.path(object.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return results, size, fmt.Errorf("cannot empty the cache: %w", err)
			}
		}
		size += object.Size()
		if strings.HasSuffix(object.Name(), resultSuffix) {
			results++
		}
	}
	if !dryRun {
		removeDrafts(filepath.Join(dir, draftsFolder), 0)
	}
	return results, size, nil
}
