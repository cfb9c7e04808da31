package fresh

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/record"
)

// file is the content of a file at one time. Its name is relative to the plan's folder if it is in it.
type file struct {
	name  string
	hash  xxh3.Uint128
	stamp stamp
}

// stamp is a hash of a file's size, times, inode and mode. While it stays the same, so does the content.
// It is zero if that cannot be promised.
type stamp uint64

// status is what the file system says of a path.
type status struct {
	folder, regular, link, executable bool
	stamp                             stamp
	// changed is the time of the last change of any kind, which a program cannot set.
	changed time.Time
	// modified, mode and size are as in fs.FileInfo, but a link has no permissions.
	modified time.Time
	mode     fs.FileMode
	size     int64
}

// settled reports whether any edit from now on must change the stamp. One within the same tick
// of the file system's clock might not, and that clock may count in steps of up to two seconds.
func (s status) settled(now time.Time) bool {
	tick := 50 * time.Millisecond
	if s.changed.Nanosecond() == 0 {
		tick += 2 * time.Second
	}
	return now.Sub(s.changed) > tick
}

// tree reads the files of one plan.
type tree struct {
	dir, stateDir string
	now           func() time.Time
	// hashed holds the files that this run has read, by name, so that tasks share the work.
	hashed sync.Map
}

func newTree(dir, stateDir string) *tree { return &tree{dir: dir, stateDir: stateDir, now: time.Now} }

func (t *tree) name(full string) string {
	if rel, ok := paths.Below(t.dir, full); ok && rel != "" {
		return rel
	}
	return full
}

func (t *tree) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return t.dir + "/" + name
}

func (t *tree) readError(full string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w", t.name(full), err)
}

// candidate is a name that may be a file, and its status if that has just been asked for.
type candidate struct {
	name   string
	status *status
	// keepsLink is as in glob.
	keepsLink bool
	// isLink says that it is a link which is followed.
	isLink bool
}

// examine returns, sorted and once each, the candidates that are regular files. known is sorted.
func (t *tree) examine(found []candidate, known []file) ([]file, error) {
	slices.SortFunc(found, func(a, b candidate) int { return strings.Compare(a.name, b.name) })
	found = slices.CompactFunc(found, func(a, b candidate) bool { return a.name == b.name })
	files := make([]file, len(found))
	err := inBatches(len(found), func(from, to int) error { return t.examineBatch(found[from:to], known, files[from:to]) })
	return slices.DeleteFunc(files, func(f file) bool { return f.name == "" }), err
}

// examineBatch puts each of some sorted candidates in files, and leaves a gap for one that is no file.
func (t *tree) examineBatch(found []candidate, known, files []file) (err error) {
	statusOf := t.statusOf
	// The names between two that start alike do so too.
	if dir, _ := path.Split(found[0].name); len(found) > 2 && strings.HasPrefix(found[len(found)-1].name, dir) && dir != "" {
		switch shared, err := openFolder(t.path(dir)); {
		case absent(err):
			return nil
		case err == nil:
			defer shared.close()
			statusOf = func(c candidate) (status, error) { return shared.stat(c.name[len(dir):], c.keepsLink) }
		}
	}
	at, _ := slices.BinarySearchFunc(known, file{name: found[0].name}, byName)
	for i, c := range found {
		for at < len(known) && known[at].name < c.name {
			at++
		}
		var last file
		if at < len(known) && known[at].name == c.name {
			last = known[at]
		}
		var s status
		if s, err = statusOf(c); err == nil {
			files[i], err = t.read(c.name, s, last)
		}
		if err != nil && !absent(err) {
			return t.readError(c.name, err)
		}
	}
	return nil
}

// inBatches shares the numbers below n among the cores.
func inBatches(n int, do func(from, to int) error) error {
	const batch = 64
	if n == 0 {
		return nil
	} else if n <= batch {
		return do(0, n)
	}
	var workers errgroup.Group
	count := min(runtime.GOMAXPROCS(0), (n+batch-1)/batch)
	share := func(worker int) (err error) {
		for from := worker * batch; from < n && err == nil; from += count * batch {
			err = do(from, min(from+batch, n))
		}
		return err
	}
	for worker := 1; worker < count; worker++ {
		workers.Go(func() error { return share(worker) })
	}
	return cmp.Or(share(0), workers.Wait())
}

func (t *tree) statusOf(c candidate) (status, error) {
	if c.status != nil {
		return *c.status, nil
	}
	return stat(t.path(c.name), c.keepsLink)
}

// look returns a file as it is now. What is no regular file has no name.
func (t *tree) look(c candidate, last file) (file, error) {
	s, err := t.statusOf(c)
	if err != nil {
		return file{}, err
	}
	return t.read(c.name, s, last)
}

// read is look for a file whose status is known. It opens the file only if its stamp is new.
func (t *tree) read(name string, s status, last file) (_ file, err error) {
	if s.link {
		return t.link(name)
	}
	if !s.regular {
		return file{}, nil
	}
	if s.stamp != 0 && s.stamp == last.stamp {
		return last, nil
	}
	if seen, ok := t.hashed.Load(name); ok && seen.(file).stamp == s.stamp {
		return seen.(file), nil
	}
	f := file{name: name}
	if s.settled(t.now()) { // judged before the read, so that what is read is no older than the promise
		f.stamp = s.stamp
	}
	if f.hash, err = hashFile(t.path(name)); err != nil {
		return file{}, err
	}
	f.hash = withMode(f.hash, s)
	if f.stamp != 0 {
		t.hashed.Store(name, f)
	}
	return f, nil
}

// withMode makes the hash of a file's content cover its executable bit.
func withMode(hash xxh3.Uint128, s status) xxh3.Uint128 {
	if s.executable {
		hash.Lo = ^hash.Lo
	}
	return hash
}

type hasher struct {
	xxh3.Hasher
	buffer [64 << 10]byte
}

var hashers = sync.Pool{New: func() any { return new(hasher) }}

func hashFile(full string) (xxh3.Uint128, error) {
	f, err := os.Open(full)
	if err != nil {
		return xxh3.Uint128{}, err
	}
	defer f.Close()
	h := hashers.Get().(*hasher)
	defer hashers.Put(h)
	h.Reset()
	// The wrapper hides the file's WriteTo, which would bring a buffer of its own.
	_, err = io.CopyBuffer(h, struct{ io.Reader }{f}, h.buffer[:])
	return h.Sum128(), err
}

func byName(a, b file) int { return strings.Compare(a.name, b.name) }

func sortFiles(files []file) []file {
	slices.SortFunc(files, byName)
	return slices.CompactFunc(files, func(a, b file) bool { return a.name == b.name })
}

// asGenerated returns generated files as candidates, to be looked at again.
func asGenerated(files []file) []candidate {
	found := make([]candidate, len(files))
	for i, f := range files {
		found[i] = candidate{name: f.name, keepsLink: true}
	}
	return found
}

func findFile(files []file, name string) (file, bool) {
	if i, found := slices.BinarySearchFunc(files, file{name: name}, byName); found {
		return files[i], true
	}
	return file{}, false
}

// content is zero for no file.
func (f file) content() record.Hash { return record.Hash(f.hash.Lo) }

func (f file) identity() record.Hash {
	return record.Of(f.name).And(record.Hash(f.hash.Hi), f.content())
}

// change is a file as it was and as it is. Either has no name where there was or is none.
type change struct {
	name      string
	last, now file
}

// changes yields the differences between two sorted lists.
func changes(last, now []file) iter.Seq[change] {
	return func(yield func(change) bool) {
		for len(last)+len(now) > 0 {
			var c change
			if len(last) > 0 && (len(now) == 0 || last[0].name <= now[0].name) {
				c.name, c.last, last = last[0].name, last[0], last[1:]
			}
			if len(now) > 0 && (c.name == "" || c.name == now[0].name) {
				c.name, c.now, now = now[0].name, now[0], now[1:]
			}
			if (c.last.name != c.now.name || c.last.hash != c.now.hash) && !yield(c) {
				return
			}
		}
	}
}

func (c change) describe(gone string) string {
	switch {
	case c.now.name == "":
		return c.name + " " + gone
	case c.last.name == "":
		return c.name + " is new"
	}
	return c.name + " changed"
}

// lastChange returns when a path last changed. For one that is gone, it is when the nearest folder above it did.
func lastChange(full string, keepsLink bool) (time.Time, error) {
	status, err := stat(full, keepsLink)
	for absent(err) && full != path.Dir(full) {
		full = path.Dir(full)
		status, err = stat(full, false)
	}
	return status.changed, err
}
