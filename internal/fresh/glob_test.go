//go:build unix

package fresh

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/dagrun/internal/must"
)

func (p *project) glob(dir string, texts ...string) (names []string) {
	t := newTree(p.dir, p.path("state"))
	for _, f := range must.Get(t.files(must.Get(t.parse(dir, texts)), nil)) {
		names = append(names, f.name)
	}
	return names
}

func TestGlobs(t *testing.T) {
	p := newProject(t, "a.go", ".env", "src/b.go", "src/b_test.go", "src/deep/c.go", "src/deep/d.txt", "src2/e.go",
		"web/[id]/[x].tsx", "web/mods/m.js", ".git/HEAD", "src/.git/x.go", "state/s.go", "../outside/o.h", "../outside/in/i.c")
	check(os.MkdirAll(p.path("links"), 0o755))
	for name, target := range map[string]string{"file.h": "../a.go", "broken.h": "nowhere", "self.h": "self.h", "loop": ".", "out": "../../outside/in"} {
		check(os.Symlink(target, p.path("links/"+name)))
	}
	check(syscall.Mkfifo(p.path("src/pipe.go"), 0o600))
	outside := p.path("../outside/o.h")
	for _, c := range []struct{ dir, globs, want string }{
		{"", "**/*.go", "a.go src/b.go src/b_test.go src/deep/c.go src2/e.go"},
		{"", "*", ".env a.go"},
		{"", "./src/*", "src/b.go src/b_test.go"},
		{"", "src/deep a.go a.go missing a.go/x a.go/*", "a.go src/deep/c.go src/deep/d.txt"},
		{"", "*/deep", "src/deep/c.go src/deep/d.txt"},
		{"", "src/*/", "src/deep/c.go src/deep/d.txt"},
		{"", "{src/deep/*.{txt,md},src2}", "src/deep/d.txt src2/e.go"},
		{"", "**/*.go !src", "a.go src2/e.go"},
		{"", "src !**/*_test.go !**/deep", "src/b.go"},
		{"", "!**/*_test.go src/*.go", "src/b.go"},
		{"", "src !src/deep src/deep/c.go", "src/b.go src/b_test.go src/deep/c.go"},
		{"", "web/[id]/*.tsx", "web/[id]/[x].tsx"},
		{"", "web/[id]/[x].tsx [ab].go", "a.go web/[id]/[x].tsx"},
		{"", `web/\[id\]/\[x\].tsx`, "web/[id]/[x].tsx"},
		{"", "**/HEAD **/s.go", ""},
		{"", ".git/* state/*.go **/.git/*.go", ".git/HEAD src/.git/x.go state/s.go"},
		{"", "links", "links/file.h links/out/i.c"},
		{"src/deep", "*.go ../../a.go", "a.go src/deep/c.go"},
		{p.path("src2"), ".", "src2/e.go"},
		{"", "../outside/*.h", outside},
		{"", outside, outside},
		{"links/out", "../*.h", must.Get(filepath.EvalSymlinks(outside))},
	} {
		if got := strings.Join(p.glob(c.dir, strings.Fields(c.globs)...), " "); got != c.want {
			t.Errorf("in %q, %s gives %q, want %q", c.dir, c.globs, got, c.want)
		}
	}
}

func TestBadGlobsAreRefused(t *testing.T) {
	for _, text := range []string{"", "!", "a[", "{a", "*/../../a", strings.Repeat("{a,b}", 60)} {
		if _, err := newTree("/", "/state").parse("", []string{text}); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestWalkAgreesWithMatchingEveryFile(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(last []string, folders ...string) (path string) {
		for range random.IntN(4) {
			path += folders[random.IntN(len(folders))] + "/"
		}
		return path + last[random.IntN(len(last))]
	}
	p := newProject(t)
	for range 80 {
		p.write(pick([]string{"x.c", "y.c", "x.h"}, "a", "b", "ab"), "")
	}
	for range 300 {
		ends, folders := []string{"*", "**", "*.c", "x.?", "y.c"}, []string{"a", "b", "*", "**", "a*", "{a,b/a}", "?"}
		take, leave := pick(ends, folders...), pick(ends, folders...)
		var want []string
		check(fs.WalkDir(os.DirFS(p.dir), ".", func(name string, d fs.DirEntry, err error) error {
			// A last "**" is spelt out, because the library also lets it match the file before it.
			match := func(glob string) bool {
				if strings.HasSuffix(glob, "**") {
					glob += "/*"
				}
				return must.Get(doublestar.Match(glob, name))
			}
			if !d.IsDir() && match(take) && !match(leave) {
				want = append(want, name)
			}
			return err
		}))
		slices.Sort(want)
		if got := p.glob("", take, "!"+leave); !slices.Equal(got, want) {
			t.Fatalf("%s less %s gives %v, want %v", take, leave, got, want)
		}
	}
}
