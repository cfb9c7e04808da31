package filediff

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// MovedOnError names files that are no longer as they were when the changes were made.
type MovedOnError struct{ Paths []string }

func (e *MovedOnError) Error() string {
	return "changed since the repair was proposed: " + strings.Join(e.Paths, ", ")
}

// step is a change that has been found to fit its file.
type step struct {
	Change
	from, to *File
}

// prepare works out each new file. It passes over a change that has been made already.
func prepare(root *os.Root, changes []Change) (steps []step, err error) {
	var moved []string
	for _, c := range changes {
		now, err := Read(root, c.Path)
		switch {
		case err == nil && now.State() == c.After:
		case err != nil || now.State() != c.Before || c.result(now).State() != c.After:
			moved = append(moved, c.Path)
		default:
			steps = append(steps, step{c, now, c.result(now)})
		}
	}
	if moved != nil {
		return steps, &MovedOnError{moved}
	}
	return steps, nil
}

func (c *Change) result(from *File) *File {
	if c.After == (State{}) {
		return nil
	}
	to, text, at := &File{Mode: c.After.Mode}, from.text(), 0
	if from != nil && c.Before.Mode == c.After.Mode {
		to.Mode = from.Mode
	}
	for _, edit := range c.Edits {
		if edit.At < at || edit.At+len(edit.Old) > len(text) {
			return nil
		}
		to.Data, at = append(append(to.Data, text[at:edit.At]...), edit.New...), edit.At+len(edit.Old)
	}
	to.Data = append(to.Data, text[at:]...)
	return to
}

// Check returns a *MovedOnError if Apply would refuse the changes.
func Check(dir string, changes []Change) error {
	_, err := ForGit(dir, "", changes)
	return err
}

// Apply makes all the changes below dir, or none.
func Apply(dir string, changes []Change) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	steps, err := prepare(root, changes)
	if err != nil {
		return err
	}
	for i, step := range steps {
		if err := write(root, step.Path, step.to); err != nil {
			for _, made := range slices.Backward(steps[:i]) {
				err = errors.Join(err, write(root, made.Path, made.from))
			}
			return fmt.Errorf("cannot change %s: %w", step.Path, err)
		}
	}
	return nil
}

// Revert takes back changes below dir. It leaves alone, and returns, the files that have been changed again since.
func Revert(dir string, changes []Change) (left []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var back []Change
	for _, c := range slices.Backward(changes) {
		back = append(back, c.reversed())
	}
	steps, err := prepare(root, back)
	if moved, ok := errors.AsType[*MovedOnError](err); ok {
		left, err = moved.Paths, nil
	}
	for _, step := range steps {
		err = errors.Join(err, write(root, step.Path, step.to))
		for folder := path.Dir(step.Path); step.NewFolder != "" && strings.HasPrefix(folder, step.NewFolder); folder = path.Dir(folder) {
			_ = root.Remove(folder) // it stays unless it is empty
		}
	}
	return left, err
}

// Read returns a file or a link, or nil if there is none. It refuses a path that goes through a link, which would name another file.
func Read(root *os.Root, name string) (*File, error) {
	for folder := path.Dir(name); folder != "." && folder != "/"; folder = path.Dir(folder) {
		if info, err := root.Lstat(folder); err == nil && !info.IsDir() {
			return nil, fmt.Errorf("%s is not a folder", folder)
		}
	}
	info, err := root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		return &File{fs.ModeSymlink, []byte(target)}, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not an ordinary file", name)
	}
	data, err := root.ReadFile(name)
	return &File{info.Mode().Perm(), data}, err
}

// write leaves the old file or the whole new one. It renames, so that no other name of the old file sees the change.
func write(root *os.Root, name string, f *File) error {
	if f == nil {
		return root.Remove(name)
	}
	err := root.MkdirAll(path.Dir(name), 0o777)
	if err != nil {
		return err
	}
	temporary := path.Join(path.Dir(name), ".dagrun-"+rand.Text())
	if f.Mode == fs.ModeSymlink {
		err = root.Symlink(string(f.Data), temporary)
	} else if err = root.WriteFile(temporary, f.Data, 0o600); err == nil {
		err = root.Chmod(temporary, f.Mode)
	}
	if err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary)
	}
	return err
}

// Transfer writes into another folder the files that the changes would make of those in dir.
func Transfer(dir string, to *os.Root, changes []Change) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	steps, err := prepare(root, changes)
	for _, step := range steps {
		if failure := write(to, step.Path, step.to); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
