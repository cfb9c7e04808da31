package fresh

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// maxLinkedFolders ends a walk through symlinks that lead to one another, whose paths can be countless.
const maxLinkedFolders = 100_000

// files returns what a list of globs selects, sorted. known may spare reading them.
func (t *tree) files(list []glob, known []file) ([]file, error) {
	found, err := t.expandAll(list)
	if err != nil {
		return nil, err
	}
	return t.examine(found, known)
}

func (t *tree) expandAll(list []glob) (found []candidate, err error) {
	for i := 0; i < len(list) && err == nil; i++ {
		if !list[i].excludes {
			found, err = t.expand(found, list, i)
		}
	}
	return found, err
}

// expand appends the paths that list[i] matches, less those of the exclusions after it.
func (t *tree) expand(found []candidate, list []glob, i int) ([]candidate, error) {
	for _, p := range list[i].patterns {
		f := filter{pattern: p, later: list[i+1:], keepsLinks: list[i].keepsLinks}
		// A glob that spells a way through a link, as "dist/" and "dist/*" do, takes that way.
		spellsLink := p.rest == "" && !strings.HasSuffix(list[i].text, "/")
		root, err := stat(p.root, spellsLink)
		if root.link && !f.keepsLinks {
			if root, err = stat(p.root, false); f.wants(p.root) {
				found = append(found, candidate{name: t.name(p.root), isLink: true})
			}
		}
		switch {
		case absent(err):
		case err != nil:
			return nil, t.readError(p.root, err)
		case root.folder:
			w := &walk{tree: t, filter: f, found: found}
			if err := w.run(); err != nil {
				return nil, err
			}
			found = w.found
		case f.wants(p.root):
			found = append(found, candidate{name: t.name(p.root), status: &root})
		}
	}
	return found, nil
}

// filter is a pattern, less the exclusions among later.
type filter struct {
	pattern    pattern
	later      []glob
	keepsLinks bool
}

func (f *filter) excluded(test func(pattern, string) bool, full string) bool {
	return slices.ContainsFunc(f.later, func(g glob) bool { return g.excludes && g.any(test, full) })
}

func (f *filter) wants(full string) bool {
	return f.pattern.matches(full) && !f.excluded(pattern.matches, full)
}

// walk finds the files that a filter wants, below its root.
type walk struct {
	tree *tree
	filter

	state   fs.FileInfo
	workers errgroup.Group
	linked  atomic.Int64
	mu      sync.Mutex
	found   []candidate
}

// ancestry is a folder and those that the walk came through, by which it knows a loop of symlinks.
type ancestry struct {
	info   fs.FileInfo
	parent *ancestry
}

func (w *walk) run() error {
	if !w.pattern.spells(path.Base(w.tree.stateDir)) {
		w.state, _ = os.Stat(w.tree.stateDir) // if it is missing there is nothing to keep out of
	}
	w.workers.SetLimit(runtime.GOMAXPROCS(0))
	return errors.Join(w.visit(w.pattern.root, nil), w.workers.Wait())
}

func (w *walk) visit(dir string, parent *ancestry) error {
	entries, here, err := w.read(dir, parent)
	if err != nil && !absent(err) {
		return w.tree.readError(dir, err)
	}
	found := make([]candidate, 0, len(entries))
	prefix := strings.TrimSuffix(dir, "/") + "/"
	for _, entry := range entries {
		if entry.Name() == ".git" && !w.pattern.spells(".git") {
			continue
		}
		full, folder := prefix+entry.Name(), entry.IsDir()
		isLink := entry.Type() == fs.ModeSymlink && !w.keepsLinks
		if isLink {
			target, _ := stat(full, false) // a broken link that is wanted is examined like any file
			if folder = target.folder; folder && w.linked.Add(1) > maxLinkedFolders {
				return fmt.Errorf("%s holds more than %d links to folders", w.tree.name(w.pattern.root), maxLinkedFolders)
			}
		}
		if (!folder || isLink) && w.wants(full) {
			found = append(found, candidate{name: w.tree.name(full), keepsLink: w.keepsLinks, isLink: isLink})
		}
		if folder && w.pattern.reaches(full) && !w.excluded(pattern.covers, full) {
			if visit := func() error { return w.visit(full, here) }; !w.workers.TryGo(visit) {
				if err := visit(); err != nil {
					return err
				}
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.found = append(w.found, found...)
	return nil
}

// read lists a folder, unless it is the state folder or one that the walk is already in.
func (w *walk) read(dir string, parent *ancestry) ([]fs.DirEntry, *ancestry, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, nil, err
	}
	defer folder.Close()
	info, err := folder.Stat()
	if err != nil || parent != nil && os.SameFile(info, w.state) {
		return nil, nil, err
	}
	for a := parent; a != nil; a = a.parent {
		if os.SameFile(info, a.info) {
			return nil, nil, nil
		}
	}
	entries, err := folder.ReadDir(-1)
	return entries, &ancestry{info, parent}, err
}

// exists reports whether there is anything at a path. The files that are known to be there spare a look.
func (t *tree) exists(full string, known []file) bool {
	if _, found := findFile(known, t.name(full)); found {
		return true
	}
	_, err := stat(full, true)
	return !absent(err)
}

// absent reports whether err says that a path leads to nothing.
func absent(err error) bool {
	return err != nil && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP))
}

func sameFile(a, b string) bool {
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return os.SameFile(infoA, infoB)
}
