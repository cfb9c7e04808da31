// Package worktree asks git about the work tree that a project is in.
package worktree

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Find returns the top of the work tree that holds dir, and the git folder that its linked work trees share.
// Both are free of symbolic links, as git sees them, and empty outside one. It does not start git, since every run asks.
func Find(dir string) (top, gitDir string) {
	for top = Resolve(dir); ; top = filepath.Dir(top) {
		gitDir = filepath.Join(top, ".git")
		if info, err := os.Stat(gitDir); err == nil && info.IsDir() {
			return top, gitDir
		} else if err == nil {
			gitDir = follow(top, gitDir, "gitdir: ")
			return top, cmp.Or(follow(gitDir, filepath.Join(gitDir, "commondir"), ""), gitDir)
		}
		if top == filepath.Dir(top) {
			return "", ""
		}
	}
}

// Resolve returns a path with its symbolic links followed, or as it is if it leads nowhere.
func Resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// follow returns the path that a file holds after prefix, or "".
func follow(base, file, prefix string) string {
	text, _ := os.ReadFile(file)
	path, ok := strings.CutPrefix(strings.TrimSpace(string(text)), prefix)
	switch {
	case !ok || path == "":
		return ""
	case filepath.IsAbs(path):
		return path
	}
	return filepath.Join(base, path)
}

// Git runs git in dir, and returns what it prints. It takes no lock that it can do without.
func Git(dir string, args ...string) (string, error) {
	command := exec.Command("git", append([]string{"--no-optional-locks"}, args...)...)
	command.Dir = dir
	out, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("git %s: %s", args[0], bytes.TrimSpace(exit.Stderr))
	}
	return string(out), err
}

// Paths runs a git command that prints paths, each ended by a NUL.
func Paths(dir string, args ...string) ([]string, error) {
	out, err := Git(dir, args...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// Head returns the commit that is checked out, or the empty tree before the first.
func Head(top string) (string, error) {
	out, err := Git(top, "rev-parse", "--verify", "--quiet", "HEAD")
	if err != nil {
		out, err = Git(top, "hash-object", "-t", "tree", "--stdin")
	}
	return strings.TrimSpace(out), err
}

// Differing returns the tracked files that differ from a revision, by their paths from top.
func Differing(top, revision string) ([]string, error) {
	return Paths(top, "diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", "--end-of-options", revision, "--")
}

// Ignored returns those of the paths, from dir, that git ignores. A tracked file never is, nor is one of which git cannot tell.
func Ignored(dir string, paths []string) map[string]bool {
	command := exec.Command("git", "-C", dir, "check-ignore", "-z", "--stdin")
	command.Stdin = strings.NewReader(strings.Join(paths, "\x00"))
	printed, _ := command.Output() // it exits 1 if there is none
	ignored := map[string]bool{}
	for path := range strings.FieldsFuncSeq(string(printed), func(r rune) bool { return r == 0 }) {
		ignored[path] = true
	}
	return ignored
}

// Tracks reports whether git tracks a file, given by its path from dir.
func Tracks(dir, path string) bool {
	listed, _ := Git(dir, "--literal-pathspecs", "ls-files", "--", path)
	return listed != ""
}
