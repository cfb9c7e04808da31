package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// repository is the git work tree that a project is in.
type repository struct {
	exists bool
	top    string // the project itself if there is none
	prefix string // the project's path below top: empty, or ending in a slash
	env    []string
}

func findRepository(ctx context.Context, project string, env []string) repository {
	// A hook's GIT_DIR or GIT_INDEX_FILE would turn what is meant for the copy on the real repository.
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_CONFIG")
	})
	none := repository{top: project, env: append(env, "GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0")}
	repo := none
	for !exists(repo.top, ".git", "HEAD") && !isFile(filepath.Join(repo.top, ".git")) {
		parent := filepath.Dir(repo.top)
		if parent == repo.top {
			return none
		}
		repo.top, repo.prefix = parent, filepath.Base(repo.top)+"/"+repo.prefix
	}
	repo.exists = true
	if repo.prefix == "" {
		return repo
	}
	_, err := repo.git(ctx, repo.top, "", "check-ignore", "-q", "./"+strings.TrimSuffix(repo.prefix, "/"))
	if err == nil {
		return none // no part of that repository, as under a home folder that is kept in git
	}
	return repo
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (r repository) git(ctx context.Context, dir, input string, args ...string) (string, error) {
	noHooks := []string{"-c", "core.fsmonitor=false", "-c", "core.hooksPath=" + os.DevNull}
	cmd := exec.CommandContext(ctx, "git", append(noHooks, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = dir, r.env, strings.NewReader(input)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(string(exit.Stderr)))
	} else if errors.Is(err, exec.ErrNotFound) {
		err = errors.New("git is not on PATH, and only it knows which files are ignored; install it")
	}
	return string(out), err
}

func records(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// addIgnored adds what git ignores in dir, whose path in the project is name.
func (r repository) addIgnored(ctx context.Context, ignored map[string]bool, dir, name string) error {
	out, err := r.git(ctx, dir, "", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	all := records(out)
	for i, record := range all {
		// git also lists a folder that merely holds nothing but ignored files, and then those files.
		if !strings.HasSuffix(record, "/") || i+1 == len(all) || !strings.HasPrefix(all[i+1], record) {
			ignored[path.Join(name, record)] = true
		}
	}
	return err
}
