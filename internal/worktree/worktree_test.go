package worktree

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"example.com/dagrun/internal/must"
)

func newRepository(t *testing.T) (top string) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	top = Resolve(t.TempDir())
	must.Get(Git(top, "init", "-q"))
	must.Pass(t, os.Mkdir(filepath.Join(top, "sub"), 0o700))
	for _, name := range []string{"kept", "gone", "sub/é \"x\""} {
		must.Pass(t, os.WriteFile(filepath.Join(top, name), []byte(name), 0o600))
	}
	must.Get(Git(top, "add", "."))
	return top
}

func commit(top string) {
	must.Get(Git(top, "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "start"))
}

func TestFindFromASubfolderALinkAndALinkedWorkTree(t *testing.T) {
	top, outside := newRepository(t), Resolve(t.TempDir())
	commit(top)
	link, linked := filepath.Join(outside, "link"), filepath.Join(outside, "linked")
	must.Pass(t, os.Symlink(filepath.Join(top, "sub"), link))
	must.Get(Git(top, "worktree", "add", "-q", linked))
	for dir, want := range map[string]string{top: top, filepath.Join(top, "sub"): top, link: top, filepath.Join(linked, "sub"): linked} {
		if got, gitDir := Find(dir); got != want || gitDir != filepath.Join(top, ".git") {
			t.Errorf("Find(%s) = %s, %s", dir, got, gitDir)
		}
	}
}

func TestDifferingBeforeAndAfterTheFirstCommit(t *testing.T) {
	top := newRepository(t)
	if got := must.Get(Differing(top, must.Get(Head(top)))); len(got) != 3 {
		t.Errorf("before: %q", got)
	}
	commit(top)
	must.Pass(t, os.Rename(filepath.Join(top, "gone"), filepath.Join(top, "untracked")))
	must.Pass(t, os.WriteFile(filepath.Join(top, "sub/é \"x\""), nil, 0o600))
	if got := must.Get(Differing(top, must.Get(Head(top)))); !slices.Equal(got, []string{"gone", "sub/é \"x\""}) {
		t.Errorf("after: %q", got)
	}
}
