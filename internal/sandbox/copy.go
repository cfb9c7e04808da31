// Package sandbox makes a disposable copy of a project, runs commands that are confined to it, and lists what they changed.
//
// A confined command is started through this same executable, which the package's init function takes over.
// docs/sandbox.md says what is enforced.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.com/dagrun/internal/environ"
)

const (
	// DefaultMaxBytes is the size of the largest project that is copied.
	DefaultMaxBytes = 1 << 30
	maxFiles        = 250_000
)

// ErrTooLarge is wrapped by the error for a project, or a set of changes, that is over the limit.
var ErrTooLarge = errors.New("too large")

// Options says what to copy.
type Options struct {
	// Project is the folder to copy.
	Project string
	// Generates are globs, relative to Project, of files that are copied even if git ignores them.
	Generates []string
	// Omit are files and folders that are neither copied nor readable, such as the state folder. Relative ones are under Project.
	Omit []string
	// HoldsSecret, if set, picks the files and variables to leave out, by their text.
	// It is called concurrently, and must not keep the text.
	HoldsSecret func(text string) bool
	// Environ is the user's own environment, which says where the home folder and the toolchains are. Nil means this process's.
	// What it names becomes readable, so no part of it may come from a model.
	Environ []string
	// MaxBytes replaces DefaultMaxBytes.
	MaxBytes int64
}

// Copy is a disposable copy of a project.
// After a command has run there, only Root and Run are safe ways into it: links may lead anywhere, and git would run its hooks.
type Copy struct {
	// Dir stands for the project's folder.
	Dir string
	// Root opens files in Dir, and follows no link out of it.
	Root *os.Root
	// Withheld lists the files and folders that were left out because they may hold credentials.
	Withheld []string

	options  Options
	given    string // the project's path before its links were resolved
	tree     string // Dir, or the folder above it that stands for the top of the git work tree
	scratch  *scratch
	baseline *baseline
	// toolchains are looked for before any command runs, and only if one does.
	toolchains func() (*toolchains, error)
	venvHomes  []string
	usesNpm    bool
}

// New copies a project, with its uncommitted work. The copy is removed by Close, or when this process ends.
func New(ctx context.Context, options Options) (_ *Copy, err error) {
	c := &Copy{options: options}
	if err := c.resolveOptions(); err != nil {
		return nil, err
	}
	if c.scratch, err = newScratch(); err != nil {
		return nil, fmt.Errorf("cannot make a folder for the copy: %w; set TMPDIR to a folder with room", err)
	}
	if err := c.fill(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot copy %s: %w", c.given, err), c.Close())
	}
	c.toolchains = sync.OnceValues(c.findToolchains)
	return c, nil
}

func (c *Copy) resolveOptions() (err error) {
	o := &c.options
	o.Environ, o.MaxBytes = environ.OrInherited(o.Environ), cmp.Or(o.MaxBytes, DefaultMaxBytes)
	if o.HoldsSecret == nil {
		o.HoldsSecret = func(string) bool { return false }
	}
	if c.given, err = filepath.Abs(o.Project); err != nil {
		return err
	}
	if o.Project, err = filepath.EvalSymlinks(c.given); err != nil {
		return fmt.Errorf("cannot copy the project: %w", err)
	}
	o.Omit = slices.Clone(o.Omit)
	for i, path := range o.Omit {
		if !filepath.IsAbs(path) {
			path = filepath.Join(o.Project, path)
		}
		o.Omit[i] = resolved(path)
	}
	return nil
}

func (c *Copy) fill(ctx context.Context) error {
	repo := findRepository(ctx, c.options.Project, c.options.Environ)
	files, err := c.list(ctx, repo)
	if err != nil {
		return err
	}
	c.tree = c.scratch.path("work", cmp.Or(filepath.Base(repo.top), "project"))
	c.Dir = filepath.Join(c.tree, repo.prefix)
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	if c.Root, err = os.OpenRoot(c.Dir); err != nil {
		return err
	}
	if c.baseline, err = newBaseline(c.scratch.path("baseline")); err != nil {
		return err
	}
	if err := c.copyAll(ctx, files); err != nil {
		return err
	}
	slices.Sort(c.Withheld)
	if repo.exists {
		if err := c.rebuildRepository(ctx, repo); err != nil {
			return err
		}
	}
	return c.baseline.seal()
}

// Close removes the copy. No command may be running in it.
func (c *Copy) Close() error {
	if c.Root != nil {
		c.Root.Close()
	}
	if c.baseline != nil {
		c.baseline.contents.Close()
	}
	return c.scratch.remove()
}
