//go:build unix

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
)

const (
	token  = "t0ken-of-the-user"
	commit = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm first\n"
)

// shell runs a script unconfined.
func shell(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "TOKEN="+token)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func project(t testing.TB, script string) string {
	t.Helper()
	dir := resolved(t.TempDir())
	shell(t, dir, script)
	return dir
}

func copyOf(t testing.TB, options Options) *Copy {
	t.Helper()
	options.HoldsSecret = func(text string) bool { return strings.Contains(text, token) }
	c, err := New(t.Context(), options)
	must.Pass(t, err)
	t.Cleanup(func() { must.Pass(t, c.Close()) })
	return c
}

func filesOf(t *testing.T, c *Copy) string {
	var names []string
	must.Pass(t, c.eachFile(t.Context(), ".", func(name string, _ fs.FileInfo) error {
		if !strings.HasPrefix(name, ".git/") {
			names = append(names, name)
		}
		return nil
	}))
	return strings.Join(names, " ")
}

func changesOf(t *testing.T, c *Copy) string {
	show := func(f *File) string {
		if f == nil {
			return "none"
		}
		return fmt.Sprintf("%v %q", f.Mode, f.Data)
	}
	var text strings.Builder
	for _, change := range must.Get(c.Changes(t.Context())) {
		fmt.Fprintf(&text, "%s: %s > %s", change.Path, show(change.Old), show(change.New))
		if change.Shadows {
			text.WriteString(" shadows")
		}
		text.WriteString("\n")
	}
	return text.String()
}

func TestWhatIsCopied(t *testing.T) {
	dir := project(t, `git init -q; mkdir -p web/node_modules/m out/keep out/junk state .dagrun testdata logs py/bin sub
		printf '%s\n' node_modules/ out/ '*.log' py/ > .gitignore
		touch tracked gone web/node_modules/m/i.js out/keep/a out/keep/b.tmp out/junk/c
		touch state/s .dagrun/j logs/a.log logs/b.log py/pyvenv.cfg
		echo A=b > .env; echo $TOKEN > notes; echo fund=false > .npmrc; echo //r/:_authToken=abcdefghij > web/.npmrc
		echo '-----BEGIN PRIVATE KEY-----' | tee server.pem > testdata/key.pem
		(head -c $((1048576+16384-5)) /dev/zero; echo $TOKEN) > large
		`+commit+`rm gone; touch untracked; mkfifo pipe; cd sub; git init -q; echo junk > .gitignore; touch junk code`)
	c := copyOf(t, Options{Project: dir, Generates: []string{"out/keep/a", "**/b.log"}, Omit: []string{"state"}})
	must.Equal(t, filesOf(t, c), ".gitignore .npmrc logs/b.log out/keep/a py/pyvenv.cfg sub/.gitignore sub/code "+
		"testdata/key.pem tracked untracked web/node_modules/m/i.js")
	must.Equal(t, strings.Join(c.Withheld, " "), ".dagrun .env large notes server.pem web/.npmrc")
	must.Equal(t, changesOf(t, c), "")
	before, after := must.Get(os.Stat(filepath.Join(dir, "tracked"))), must.Get(c.Root.Stat("tracked"))
	must.Equal(t, after.ModTime(), before.ModTime())
}

func TestRepositoryHoldsNoCredential(t *testing.T) {
	dir := project(t, `git init -q -b trunk; git remote add origin https://u:$TOKEN@example.invalid; echo $TOKEN > removed; `+commit+`
		git -c user.name=t -c user.email=t@example.com tag -am v1 v1
		rm removed; echo $TOKEN | tee .env > notes; echo one | tee edited > staged; `+commit+`
		echo two | tee edited > staged; git add staged; touch new`)
	c := copyOf(t, Options{Project: dir})
	const look = "git status -sb; git diff HEAD; git log --oneline; git describe; git diff-index --name-only HEAD"
	must.Equal(t, shell(t, c.Dir, look), shell(t, dir, look))
	const leaks = "(git cat-file --batch-all-objects --batch; cat .git/config) | grep -ac $TOKEN || true"
	must.Equal(t, shell(t, dir, leaks), "2\n")
	must.Equal(t, shell(t, c.Dir, leaks), "0\n")
	must.Equal(t, changesOf(t, c), "")
}

func TestKindsOfRepository(t *testing.T) {
	const first = "git init -q; mkdir app; echo a > app/a; echo b > b; " + commit
	for name, c := range map[string]struct{ script, folder, status string }{
		"no commit": {"git init -q; touch a b; git add a", ".", "A  a\n?? b\n"},
		"detached":  {first + "git checkout -q --detach; echo c > b", ".", " M b\n"},
		"subfolder": {first + "echo c | tee b > app/a", "app", " M a\n"},
		"work tree": {first + "git worktree add -q other; rm other/b", "other", " D b\n"},
		"shallow":   {first + "touch c; " + commit + "git clone -q --depth 1 file://$PWD clone; rm clone/c", "clone", " D c\n"},
		"sparse": {first + "git config uploadpack.allowFilter true; " +
			"git clone -q --sparse --filter=blob:none file://$PWD c", "c", ""},
		"in conflict": {first + "git checkout -qb x; echo x > b; " + commit + "git checkout -q -; echo y > b; " + commit +
			"git -c user.name=t -c user.email=t@example.com merge x || true", ".", "UU b\n"},
	} {
		t.Run(name, func(t *testing.T) {
			copied := copyOf(t, Options{Project: filepath.Join(project(t, c.script), c.folder)})
			must.Equal(t, shell(t, copied.Dir, "git status -s"), c.status)
			must.Equal(t, changesOf(t, copied), "")
		})
	}
	t.Run("ignored by the one above", func(t *testing.T) {
		dir := project(t, "git init -q; echo '*' > .gitignore; mkdir app; touch app/a")
		must.Equal(t, filesOf(t, copyOf(t, Options{Project: filepath.Join(dir, "app")})), "a")
	})
}

func TestLongHistoryIsCut(t *testing.T) {
	dir := project(t, `git init -q -b trunk
		for i in {1..5100}; do printf 'commit refs/heads/trunk\ncommitter t <t@example.com> %d +0000\ndata 0\n' $i; done |
			git fast-import --quiet
		git tag old HEAD~5050; git tag recent HEAD~50`)
	must.Equal(t, shell(t, copyOf(t, Options{Project: dir}).Dir, "git rev-list --count --all; git tag"), "5001\nrecent\n")
}

func TestChanges(t *testing.T) {
	dir := project(t, `umask 022; git init -q; mkdir folder; echo ignored > .gitignore
		for f in edited deleted mode touched linked folder/a ignored .git/hooks/pre-push; do echo old > $f; done; ln -s edited link`)
	c := copyOf(t, Options{Project: dir})
	shell(t, dir, "echo moved on > edited")
	shell(t, c.Dir, `umask 022; touch -r edited ../time; echo new > edited; touch -r ../time edited
		rm -r deleted folder; chmod +x mode; touch touched; ln -sf mode linked; ln -sf /nowhere link; ln -s .. folder
		echo new | tee added ignored > .git/hooks/pre-push; mkfifo pipe; git add added`)
	must.Equal(t, changesOf(t, c), `.git/hooks/pre-push: -rw-r--r-- "old\n" > -rw-r--r-- "new\n"
added: none > -rw-r--r-- "new\n"
deleted: -rw-r--r-- "old\n" > none
edited: -rw-r--r-- "old\n" > -rw-r--r-- "new\n"
folder: none > L--------- ".."
folder/a: -rw-r--r-- "old\n" > none
ignored: none > -rw-r--r-- "new\n" shadows
link: L--------- "edited" > L--------- "/nowhere"
linked: -rw-r--r-- "old\n" > L--------- "mode"
mode: -rw-r--r-- "old\n" > -rwxr-xr-x "old\n"
`)
}

func TestLinks(t *testing.T) {
	outside := project(t, "echo old > file")
	dir := project(t, `echo old > a; ln -s "$PWD/a" absolute; ln -s `+outside+` out`)
	c := copyOf(t, Options{Project: dir})
	must.Equal(t, filesOf(t, c), "a absolute out")
	must.Fail(t, c.Root.WriteFile("out/file", nil, 0o644), "escapes")
	must.Pass(t, c.Root.WriteFile("absolute", []byte("new\n"), 0o644))
	must.Equal(t, shell(t, dir, "cat a out/file "+c.Dir+"/a"), "old\nold\nnew\n")
}

func TestRelocate(t *testing.T) {
	c := &Copy{Dir: "/copy", given: "/link", options: Options{Project: "/app"}}
	must.Equal(t, c.relocate("#!/app/py -I/app/x a:/link '/app' file:///app/y"),
		"#!/copy/py -I/copy/x a:/copy '/copy' file:///copy/y")
	const others = "/application ./cmd/app bin/app ${OUT}/app $(pwd)/app http://host/app"
	must.Equal(t, c.relocate(others), others)
}

func TestRefusalsLeaveNothing(t *testing.T) {
	dir, temp := project(t, "head -c 2000 /dev/zero > large"), t.TempDir()
	t.Setenv("TMPDIR", temp)
	_, err := New(t.Context(), Options{Project: dir, MaxBytes: 1024})
	must.Fail(t, err, "1.0 KiB", "large")
	must.Equal(t, errors.Is(err, ErrTooLarge), true)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = New(cancelled, Options{Project: dir})
	must.Equal(t, errors.Is(err, context.Canceled), true)
	must.Equal(t, len(must.Get(os.ReadDir(temp))), 0)

	c := copyOf(t, Options{Project: dir, MaxBytes: 4096})
	shell(t, c.Dir, "head -c 5000 /dev/zero > larger")
	_, err = c.Changes(t.Context())
	must.Equal(t, errors.Is(err, ErrTooLarge), true)
}

func TestSweep(t *testing.T) {
	dir, temp := project(t, "touch a"), t.TempDir()
	t.Setenv("TMPDIR", temp)
	live := copyOf(t, Options{Project: dir})
	shell(t, temp, "mkdir -p dagrun-copy-old/sealed dagrun-copy-new other; touch dagrun-copy-old/sealed/a; chmod 0 dagrun-copy-old/sealed")
	for _, old := range []string{live.scratch.dir, filepath.Join(temp, "dagrun-copy-old"), filepath.Join(temp, "other")} {
		must.Pass(t, os.Chtimes(old, time.Time{}, time.Now().Add(-time.Hour)))
	}
	copyOf(t, Options{Project: dir})
	must.Equal(t, exists(temp, "dagrun-copy-old"), false)
	must.Equal(t, exists(live.Dir, "a") && exists(temp, "dagrun-copy-new") && exists(temp, "other"), true)
}

func BenchmarkTenThousandFiles(b *testing.B) {
	dir := b.TempDir()
	for i := range 10_000 {
		name := filepath.Join(dir, fmt.Sprint(i/50), fmt.Sprint(i))
		must.Pass(b, os.MkdirAll(filepath.Dir(name), 0o755))
		must.Pass(b, os.WriteFile(name, []byte(strings.Repeat(fmt.Sprintf("line %10d\n", i), 256)), 0o644))
	}
	copying := func(b *testing.B) {
		for b.Loop() {
			copyOf(b, Options{Project: dir})
		}
	}
	b.Run("copy", copying)
	shell(b, dir, "git init -q; git config gc.auto 0; "+commit+"git gc -q")
	b.Run("copy with git", copying)
	c := copyOf(b, Options{Project: dir})
	b.Run("changes", func(b *testing.B) {
		for b.Loop() {
			must.Get(c.Changes(b.Context()))
		}
	})
}
