//go:build unix

package e2e

import (
	"testing"

	"example.com/dagrun/internal/must"
)

// newIncremental has a compiler that, like tsc, writes only what its note does not list, and writes even when it fails.
func newIncremental(t *testing.T) *checkout {
	c := newCheckout(t, "tasks: [{id: build, sources: [src], generates: [lib, '*.note'], run: bash compile}]")
	c.write("compile", `mkdir -p lib; [ -e build.note ] || echo fixed >lib/fixed
cp src lib/main; cp src build.note; ! grep -q bad src`)
	c.write(".gitignore", "lib\n*.note\n")
	return c.shell("git init -q")
}

func TestABuildByHandIsNotHalfDeleted(t *testing.T) {
	c := newIncremental(t).shell("bash compile")
	c.with("two").builds("build").shell("test -e lib/fixed")
	must.Contain(t, c.told(), "build.note may be one of them")
	c.with("three").builds("build").with("one").builds("build").with("three").builds().shell("test -e lib/fixed")
}

func TestAFailedBuildIsNotHalfDeleted(t *testing.T) {
	c := newIncremental(t).builds("build").with("bad")
	c.fails(c.exec(c.settings()), "exit status 1")
	c.with("two").builds("build").shell("test -e lib/fixed")
	c.with("one").builds().with("two").builds().shell("test -e lib/fixed")
}

func TestWhatWasBuiltOnAnUnknownNoteIsNotStored(t *testing.T) {
	c := newIncremental(t).shell("bash compile; rm -r lib")
	c.with("two").builds("build").wantNoFile("lib/fixed")
	c.shell("rm -r lib build.note").builds("build").shell("test -e lib/fixed")
}

func TestALinkToWhereTheFilesGoIsKept(t *testing.T) {
	c := newCheckout(t, copyPlan).shell("mkdir elsewhere; ln -s elsewhere dist")
	c.builds("build").wantFile("elsewhere/one", "one")
	must.Contain(t, c.told(), `it did not make the link dist; if its files go there, end that glob of "generates" with "/"`)
	c.clone().with("two").builds("build")
	c.with("two").builds("build").wantFile("elsewhere/two", "two")
}
