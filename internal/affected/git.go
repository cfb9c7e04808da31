package affected

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/worktree"
)

// changes are the differences between a commit and the work tree.
type changes struct {
	top, commit string
	list        []change
	// known holds the files that git would report a change to. Like the paths of list, they are absolute.
	known map[string]bool
}

type change struct {
	path string
	kind changeKind
	// whole says that it may stand for all that lies below it: it is, or was, a link, a submodule or a nested repository.
	whole bool
}

type changeKind string

const (
	modified  changeKind = "changed"
	added     changeKind = "is new"
	removed   changeKind = "was removed"
	untracked changeKind = "is new, and untracked"
)

func changesSince(dir, revision string) (*changes, error) {
	top, _ := worktree.Find(dir)
	if top == "" {
		return nil, fmt.Errorf("%s is not in a git work tree, so there is nothing to compare it with", dir)
	}
	commit, err := commitOf(top, revision)
	if err != nil {
		return nil, err
	}
	c := &changes{top: top, commit: commit, known: map[string]bool{}}
	differing, diffErr := worktree.Paths(top, "diff", "--raw", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", commit, "--")
	others, othersErr := worktree.Paths(top, "ls-files", "-z", "--others", "--exclude-standard")
	tracked, trackedErr := worktree.Paths(top, "ls-files", "-z", "--recurse-submodules")
	if err := errors.Join(diffErr, othersErr, trackedErr); err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(differing, 2) { // ":OLD-MODE NEW-MODE OLD-HASH NEW-HASH STATUS", and the path
		about := strings.Fields(pair[0])
		kind := map[string]changeKind{"A": added, "D": removed}[about[4]]
		if kind == "" {
			kind = modified
		}
		isFile := func(mode string) bool { return strings.HasPrefix(mode, "100") || mode == "000000" }
		c.list = append(c.list, change{filepath.Join(top, pair[1]), kind, !isFile(about[0][1:]) || !isFile(about[1])})
	}
	for _, name := range others {
		info, err := os.Lstat(filepath.Join(top, name))
		c.list = append(c.list, change{filepath.Join(top, name), untracked, err != nil || !info.Mode().IsRegular()})
	}
	for _, name := range slices.Concat(tracked, others) {
		c.known[filepath.Join(top, name)] = true
	}
	return c, nil
}

// commitOf resolves a revision. "REF..." is where HEAD left REF, as in git diff.
func commitOf(top, revision string) (string, error) {
	if _, err := worktree.Git(top, "rev-parse", "--git-dir"); err != nil { // no git, or a repository that it refuses
		return "", err
	}
	advice := "check its spelling, or fetch it"
	if shallow, _ := worktree.Git(top, "rev-parse", "--is-shallow-repository"); strings.TrimSpace(shallow) == "true" {
		advice = `this clone is shallow, so fetch more of it: "git fetch --unshallow", or "fetch-depth: 0" for actions/checkout`
	}
	name, fromBase := strings.CutSuffix(strings.Replace(revision, "...HEAD", "...", 1), "...")
	commit, err := worktree.Git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	if err != nil || strings.Count(commit, "\n") != 1 || strings.HasPrefix(commit, "^") {
		return "", fmt.Errorf("git has no commit %q; %s", name, advice)
	}
	if fromBase {
		if commit, err = worktree.Git(top, "merge-base", strings.TrimSpace(commit), "HEAD"); err != nil {
			return "", fmt.Errorf("git knows no commit that %q and HEAD share; %s", name, advice)
		}
	}
	return strings.TrimSpace(commit), nil
}

// to returns the change to a file, or to what holds it.
func (c *changes) to(path string) (change, bool) {
	at := slices.IndexFunc(c.list, func(ch change) bool { return ch.path == path || ch.whole && strings.HasPrefix(path, ch.path+"/") })
	if at < 0 {
		return change{}, false
	}
	return c.list[at], true
}

// Open makes changes the file system of the commit, for plan.LoadFS. It takes the paths that the operating system does.
func (c *changes) Open(name string) (fs.File, error) {
	full, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	physical := fresh.Physical(full)
	_, linkChanged := c.to(filepath.Join(fresh.Physical(filepath.Dir(full)), filepath.Base(full)))
	_, changed := c.to(physical)
	switch {
	case linkChanged && !changed:
		return nil, errors.New("it is a link that has changed")
	case !changed && c.known[physical]:
		return os.Open(name)
	}
	rel, _ := filepath.Rel(c.top, physical) // both are absolute
	text, err := worktree.Git(c.top, "cat-file", "--filters", c.commit+":"+filepath.ToSlash(rel))
	if err != nil {
		return nil, errors.New("git does not have it")
	}
	return blob{bytes.NewReader([]byte(text))}, nil
}

// blob is a file of a commit, and its own fs.FileInfo.
type blob struct{ *bytes.Reader }

func (b blob) Stat() (fs.FileInfo, error) { return b, nil }
func (blob) Close() error                 { return nil }
func (blob) Name() string                 { return "" }
func (blob) Mode() fs.FileMode            { return 0 }
func (blob) ModTime() time.Time           { return time.Time{} }
func (blob) IsDir() bool                  { return false }
func (blob) Sys() any                     { return nil }
