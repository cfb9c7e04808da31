package fresh

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/maputil"
)

// unpacking turns what stands in a territory into a stored result.
type unpacking struct {
	*territory
	result *cache.Result
	found  survey
	// wanted holds the files and folders of the result, by full path. strays are the files that must go.
	wanted map[string]*cache.File
	strays []string
	// known are the task's last outputs here. outputs are the files of the result that are in place, and right their full paths.
	known, outputs []file
	right          map[string]bool
	// real holds the folders that are known to be there. modified is the time that written files get.
	real     map[string]bool
	modified time.Time
}

// prepare finds what a restore must change, or why it would not give what running the task would. It changes nothing.
func (t *territory) prepare(result *cache.Result, known []file) (_ *unpacking, err error) {
	u := &unpacking{territory: t, result: result, known: known, right: map[string]bool{}}
	u.wanted = make(map[string]*cache.File, len(result.Files))
	if err := u.checkNames(); err != nil {
		return nil, err
	}
	if u.found, err = t.survey(); err != nil {
		return nil, err
	}
	for i, f := range result.Found {
		full := path.Join(t.tree.dir, f.Name)
		u.compare(full, &f)
		if !u.right[full] {
			return nil, fmt.Errorf("the stored result was made beside %s, which differs here", f.Name)
		}
		u.wanted[full] = &result.Found[i]
	}
	var lost []string
	for full, s := range u.found {
		switch want := u.wanted[full]; {
		case s.folder || u.right[full]:
		case want == nil || want.Mode.IsDir():
			u.strays, lost = append(u.strays, full), append(lost, full)
		case !u.compare(full, want):
			lost = append(lost, full)
		}
	}
	if sources := maputil.SortedKeys(t.sourcesAmong(lost)); len(sources) > 0 {
		return nil, fmt.Errorf("that would remove or replace %s, which may be a source file", t.tree.name(sources[0]))
	}
	return u, nil
}

// checkNames makes sure that a result stays inside the territory, whoever stored it.
func (u *unpacking) checkNames() error {
	for i, f := range u.result.Files {
		full := path.Join(u.tree.dir, f.Name)
		inside := f.Mode.IsDir() && u.holds(full) && !u.isForbidden(full) || !f.Mode.IsDir() && selects(u.globs.generates, full)
		if !inside || u.wanted[full] != nil {
			return fmt.Errorf("the stored result has %q, which is not among its generates", f.Name)
		}
		if !f.Mode.IsDir() {
			if err := u.admit(full, true); err != nil {
				return err
			}
		}
		u.wanted[full] = &u.result.Files[i]
	}
	for full, f := range u.wanted {
		for folder := path.Dir(full); folder != u.tree.dir && folder != path.Dir(folder); folder = path.Dir(folder) {
			if above := u.wanted[folder]; above != nil && !above.Mode.IsDir() {
				return fmt.Errorf("the stored result has %q below a file or a link", f.Name)
			}
		}
	}
	return nil
}

// compare notes a file or a link as right if it is there as it should be.
// It reports whether its content is the task's own: this result's, or the last one's.
func (u *unpacking) compare(full string, want *cache.File) (generated bool) {
	s, there := u.found[full]
	if !there {
		return false
	}
	name := u.tree.name(full)
	last, _ := findFile(u.known, name)
	now, err := u.tree.look(candidate{name: name, status: &s}, last)
	if err != nil || now.name == "" {
		return false
	}
	if now.hash == hashOf(want) && s.mode == want.Mode {
		u.right[full], u.outputs = true, append(u.outputs, now)
	}
	return now.hash == hashOf(want) || now.hash == last.hash
}

// unpack puts the result in place. content is that of its regular files.
func (u *unpacking) unpack(content io.Reader) error {
	isWanted := func(folder string) bool { return u.wanted[folder] != nil && u.wanted[folder].Mode.IsDir() }
	if err := u.clear(u.found, u.strays, isWanted); err != nil {
		return err
	}
	u.real = map[string]bool{}
	reader := bufio.NewReaderSize(content, int(min(u.result.Size, 256<<10)))
	for i := range u.result.Files {
		f := &u.result.Files[i]
		if err := u.place(path.Join(u.tree.dir, f.Name), f, reader); err != nil {
			return err
		}
	}
	// A folder gets its mode last, since that may forbid writing in it.
	for _, f := range slices.Backward(u.result.Files) {
		if full := path.Join(u.tree.dir, f.Name); f.Mode.IsDir() && u.found[full].mode != f.Mode {
			if err := os.Chmod(full, f.Mode); err != nil {
				return err
			}
		}
	}
	u.outputs = sortFiles(u.outputs)
	return nil
}

func (u *unpacking) place(full string, f *cache.File, content *bufio.Reader) error {
	if f.Mode.IsDir() {
		return u.makeFolder(full)
	}
	if u.right[full] {
		_, err := content.Discard(int(f.Size))
		return err
	}
	if err := u.makeFolder(path.Dir(full)); err != nil {
		return err
	}
	// What is there is removed, and not written over: it may be a link to another file, or a program that is running.
	if _, there := u.found[full]; there {
		if err := os.Remove(full); err != nil {
			return err
		}
	}
	made := file{name: u.tree.name(full), hash: hashOf(f)}
	var err error
	if f.Mode&fs.ModeSymlink != 0 {
		err = os.Symlink(f.Link, full)
	} else if err = createFile(full, f, content); err == nil {
		made.stamp, err = u.seal(full, f.Mode)
	}
	if made.stamp != 0 {
		u.tree.hashed.Store(made.name, made)
	}
	u.outputs = append(u.outputs, made)
	return err
}

func hashOf(f *cache.File) xxh3.Uint128 {
	return xxh3.Uint128{Hi: binary.BigEndian.Uint64(f.Hash[:8]), Lo: binary.BigEndian.Uint64(f.Hash[8:])}
}

// makeFolder makes sure of a folder. The way to where a glob starts may go through links, but no way below that does.
func (u *unpacking) makeFolder(full string) error {
	if u.real[full] || u.found[full].folder {
		return nil
	}
	belowStart := slices.ContainsFunc(u.globs.generates, func(g glob) bool {
		return !g.excludes && g.any(pattern.encloses, full)
	})
	var err error
	if !belowStart || u.isNamed(full) {
		err = os.MkdirAll(full, 0o777)
	} else if err = u.makeFolder(path.Dir(full)); err == nil {
		if err = os.Mkdir(full, 0o777); errors.Is(err, fs.ErrExist) {
			if s, _ := stat(full, true); s.folder {
				err = nil
			}
		}
	}
	u.real[full] = err == nil
	return err
}

func createFile(full string, f *cache.File, content *bufio.Reader) error {
	if f.Mode&0o111 != 0 {
		// A process that is forked while a program is open for writing makes that program "busy".
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	// os.OpenFile would spend several more system calls on each file, to offer it to the poller.
	fd, err := syscall.Open(full, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_CLOEXEC, uint32(f.Mode.Perm()))
	if err != nil {
		return &fs.PathError{Op: "create", Path: full, Err: err}
	}
	out := os.NewFile(uintptr(fd), full)
	for left := f.Size; left > 0 && err == nil; {
		var data []byte
		if data, err = content.Peek(int(min(left, int64(content.Size())))); err == nil {
			_, err = out.Write(data)
			_, _ = content.Discard(len(data))
			left -= int64(len(data))
		}
	}
	return errors.Join(err, out.Close())
}

// seal gives a new file its mode, and returns a stamp that can be trusted at once. It dates the file just before the first
// that was written, so that an edit changes the stamp even within the same tick of the file system's clock.
func (u *unpacking) seal(full string, mode fs.FileMode) (stamp, error) {
	if u.modified.IsZero() {
		info, err := os.Lstat(full)
		if err != nil {
			return 0, err
		}
		u.modified = info.ModTime().Add(-time.Nanosecond)
	}
	if err := os.Chtimes(full, time.Time{}, u.modified); err != nil {
		return 0, err
	}
	s, err := stat(full, true)
	if err == nil && s.mode != mode {
		if err = os.Chmod(full, mode); err == nil {
			s, err = stat(full, true)
		}
	}
	if err != nil || s.modified.After(u.modified) {
		return 0, err
	}
	return s.stamp, nil
}
