package filediff

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/dagrun/internal/must"
)

func randomFile(r *rand.Rand) *File {
	if r.IntN(5) == 0 {
		return nil
	}
	f := &File{Mode: []fs.FileMode{0o644, 0o755}[r.IntN(2)]}
	for range r.IntN(12) {
		f.Data = append(f.Data, []string{"a\n", "b\n", "c\r\n", "\n", "d", "é"}[r.IntN(6)]...)
	}
	return f
}

func rootOf(t *testing.T) (string, *os.Root) {
	dir := t.TempDir()
	root := must.Get(os.OpenRoot(dir))
	t.Cleanup(func() { root.Close() })
	return dir, root
}

func TestAChangeAppliesAsGitWouldAndIsTakenBack(t *testing.T) {
	_, noGit := exec.LookPath("git")
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		before, after := randomFile(r), randomFile(r)
		if before.State() == after.State() {
			continue
		}
		dir, root := rootOf(t)
		if before != nil {
			must.Equal(t, write(root, "d/f.txt", before), nil)
		}
		changes := []Change{New("d/f.txt", before, after)}
		apply := exec.CommandContext(t.Context(), "git", "apply", "--whitespace=nowarn")
		apply.Dir, apply.Stdin = dir, strings.NewReader(must.Get(ForGit(dir, "", changes)))
		if seed%2 == 0 || noGit != nil {
			must.Equal(t, Apply(dir, changes), nil)
		} else if out, err := apply.CombinedOutput(); err != nil {
			t.Fatalf("seed %d: %s\n%s", seed, out, changes[0].Diff)
		}
		must.Equal(t, must.Get(Read(root, "d/f.txt")).State(), after.State())
		must.Equal(t, len(must.Get(Revert(dir, changes))), 0)
		must.Equal(t, must.Get(Read(root, "d/f.txt")).State(), before.State())
	}
}

func TestNothingIsAppliedIfOneFileHasMovedOn(t *testing.T) {
	dir, root := rootOf(t)
	old, mended := &File{0o600, []byte("old\n")}, &File{0o600, []byte("new\n")}
	must.Equal(t, errors.Join(write(root, "a", old), write(root, "b", &File{0o644, []byte("mine\n")})), nil)
	must.Contain(t, Apply(dir, []Change{New("a", old, mended), New("b", old, mended)}), "proposed: b")
	must.Equal(t, string(must.Get(root.ReadFile("a"))), "old\n")

	must.Equal(t, Apply(dir, []Change{New("a", old, mended)}), nil)
	must.Equal(t, must.Get(root.Stat("a")).Mode(), 0o600)
	must.Equal(t, strings.Join(must.Get(Revert(dir, []Change{New("a", old, mended), New("b", old, mended)})), ","), "b")
	must.Equal(t, string(must.Get(root.ReadFile("a")))+string(must.Get(root.ReadFile("b"))), "old\nmine\n")
}

func TestAPathCannotLeaveTheFolderOrGoThroughALink(t *testing.T) {
	dir, root := rootOf(t)
	must.Equal(t, errors.Join(root.Mkdir("tests", 0o777), root.Symlink("tests", "alias")), nil)
	for _, path := range []string{"alias/new", "../outside"} {
		must.Contain(t, Apply(dir, []Change{New(path, nil, &File{0o644, []byte("x")})}), path)
		_, err := os.Stat(filepath.Join(dir, path))
		must.Equal(t, errors.Is(err, fs.ErrNotExist), true)
	}
}

func TestBytesThatAreNotTextSurvive(t *testing.T) {
	dir, root := rootOf(t)
	before, after := &File{0o644, []byte("\x00\xff\nsame\n\xc3")}, &File{0o644, []byte("\x00\xfe\nsame\n\xc3\x28")}
	must.Equal(t, errors.Join(write(root, "f", before), Apply(dir, []Change{New("f", before, after)})), nil)
	must.Equal(t, string(must.Get(root.ReadFile("f"))), string(after.Data))
}
