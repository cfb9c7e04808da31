//go:build unix

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/cache/cachetest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/scheduler"
)

// checkout is a project that has a cache. Its file src holds "one" at first.
type checkout struct {
	*project
	cacheDir string
	options  dagrun.Options
}

func newCheckout(t *testing.T, planFile string) *checkout {
	t.Parallel()
	c := &checkout{project: newProject(t, "cache: true\n"+planFile), cacheDir: t.TempDir()}
	c.write("src", "one")
	return c
}

// clone returns another checkout of the plan and src, with the same cache.
func (c *checkout) clone() *checkout {
	other := &checkout{newProject(c.t, c.read("plan.yaml")), c.cacheDir, c.options}
	other.write("src", c.read("src"))
	return other
}

func (c *checkout) settings() dagrun.Options {
	opts := c.options
	opts.ShortOutputs = true
	opts.Environ = slices.Concat([]string{cache.DirVariable + "=" + c.cacheDir, cache.URLVariable + "=", cache.SizeVariable + "="}, opts.Environ)
	return opts
}

// builds runs the plan, in which just these tasks must start.
func (c *checkout) builds(started ...string) *checkout {
	c.t.Helper()
	c.succeeds(c.exec(c.settings()))
	c.wantStarted(started...)
	return c
}

func (c *checkout) with(source string) *checkout {
	c.write("src", source)
	return c
}

func (c *checkout) shell(script string) *checkout {
	c.t.Helper()
	command := exec.Command("bash", "-ec", "git() { command git -c user.name=t -c user.email=t@example.com -c maintenance.auto=false \"$@\"; }\n"+script)
	command.Dir = c.dir
	if out, err := command.CombinedOutput(); err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return c
}

// told is all that the last run said of why tasks ran, and its notices.
func (c *checkout) told() (text string) {
	for _, e := range c.events {
		if e.Type == scheduler.Notice || e.Type == scheduler.TaskStarted {
			text += e.Reason + e.Text + "\n"
		}
	}
	return text
}

// listing describes all that is in a folder.
func (c *checkout) listing(folder string) (text string) {
	must.Pass(c.t, filepath.WalkDir(c.path(folder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if entry.Type().IsRegular() {
			content = string(must.Get(os.ReadFile(path)))
		}
		text += fmt.Sprintf("%s %v %q\n", strings.TrimPrefix(path, c.dir), must.Get(entry.Info()).Mode(), content)
		return nil
	}))
	return text
}

func storedIn(dir string) (all []byte) {
	for _, path := range slices.Concat(must.Get(filepath.Glob(dir+"/*/*.result")), must.Get(filepath.Glob(dir+"/*/*.content"))) {
		if text := must.Get(os.ReadFile(path)); !bytes.Contains(text, []byte(`"rejected":true`)) { // that is a list of names, and no result
			all = append(all, text...)
		}
	}
	return all
}

const copyPlan = "tasks:\n- {id: build, sources: [src], generates: [dist], run: 'mkdir -p dist; cp src dist/$(cat src)'}\n"

func TestARestoreIsExact(t *testing.T) {
	c := newCheckout(t, `tasks:
- id: build
  sources: [src]
  generates: [dist]
  run: |
    v=$(cat src); mkdir -p dist/empty-$v dist/deep/er dist/sealed
    cp src dist/deep/er/$v; cp src dist/tool; chmod 775 dist/tool; touch dist/none "dist/-a b"; chmod 400 dist/none; chmod 700 dist/deep
    ln -s deep/er/$v dist/link; ln -s ../nowhere dist/broken
    if [ $v = one ]; then mkdir dist/x; cp src dist/x/y; cp src dist/z; else cp src dist/x; ln -s deep dist/z; fi
    cp src dist/sealed/file; chmod 500 dist/sealed`)
	unsealed := func(c *checkout) *checkout {
		t.Cleanup(func() { c.shell("chmod -R u+w dist") })
		return c
	}
	one := unsealed(c).builds("build").listing("dist")
	two := c.with("two").builds("build").listing("dist")
	if strings.Contains(two, "one\n") || strings.Contains(two, "-one") || strings.Contains(two, "/one") {
		t.Errorf("the second build has kept something of the first:\n%s", two)
	}
	must.Equal(t, c.with("one").builds().listing("dist"), one)
	must.Equal(t, c.result.Task("build").Restored, scheduler.LocalCache)
	must.Equal(t, c.with("two").builds().listing("dist"), two)
	must.Equal(t, unsealed(c.clone()).builds().listing("dist"), two)
	must.Equal(t, c.builds().result.Task("build").Restored, "")

	right := must.Get(os.Stat(c.path("dist/deep/er/two")))
	c.shell("echo junk >dist/stray; mkdir dist/hollow; chmod 600 dist/tool; rm dist/link")
	must.Equal(t, c.builds().listing("dist"), two)
	if now := must.Get(os.Stat(c.path("dist/deep/er/two"))); !os.SameFile(now, right) || !now.ModTime().Equal(right.ModTime()) {
		t.Error("a file that was right has been written again")
	}
}

func TestEditingARestoredFileChangesNothingElse(t *testing.T) {
	c := newCheckout(t, copyPlan).builds("build")
	other := c.clone().builds()
	other.write("dist/one", "ONE") // at once, and of the same size
	other.shell("ln dist/one kept")
	c.clone().builds().wantFile("dist/one", "one")
	other.builds().wantFile("dist/one", "one")
	other.wantFile("kept", "ONE")
}

func TestARestoreBringsTheOutputAndTheLogAndRunsTheCheck(t *testing.T) {
	c := newCheckout(t, `tasks:
- {id: build, sources: [src], generates: [out], run: 'cp src out; echo warning >&2; printf "v\377"', check: 'echo checked; test ! -e refuse || rm refuse out-of-date'}
- {id: use, env: {V: "${{ tasks.build.output }}"}, run: printf %s "$V" >used}`).builds("build", "use")
	other := c.clone().builds("use")
	other.wantFile("used", "v\377")
	var shown []string
	for _, e := range other.events {
		if e.Type == scheduler.TaskOutput {
			shown = append(shown, e.Stream+" "+e.Text)
		}
	}
	slices.Sort(shown)
	must.Equal(t, fmt.Sprintf("%q", shown), `["stderr warning\n" "stdout checked\n" "stdout v\xff"]`)

	third := c.clone().shell("touch refuse").builds("build", "use")
	must.Contain(t, third.told(), "it was restored, but its check failed")
}

func TestAResultWhoseOutputWasNotKeptIsNoUseToAReader(t *testing.T) {
	c := newCheckout(t, "tasks:\n- {id: list, sources: [src], stateless: true, run: seq 9999}\n").builds("list")
	c.write("plan.yaml", c.read("plan.yaml")+`- {id: use, env: {V: "${{ tasks.list.output }}"}, run: tail -1 <<<"$V" >last}`)
	c.clone().builds("list", "use")
	c.clone().builds("use").wantFile("last", "9999\n")
}

func TestWhatEachDependencyAddsToAKey(t *testing.T) {
	c := newCheckout(t, `tasks:
- {id: install, sources: [lock], run: "true"}
- {id: version, run: cat version}
- {id: fetch, generates: [fetched], run: cp remote fetched}
- {id: phony, run: "true"}
- {id: cut, cutoff: true, cache: false, sources: [notes], run: head -c1 notes}
- {id: lib, dependencies: [install], sources: [src], generates: [lib], run: cp src lib}
- {id: on-lib, dependencies: [lib], sources: [src], stateless: true, run: "true"}
- {id: on-version, env: {V: "${{ tasks.version.output }}"}, sources: [src], stateless: true, run: "true"}
- {id: on-fetch, dependencies: [fetch], sources: [src], stateless: true, run: "true"}
- {id: on-phony, dependencies: [phony], sources: [src], stateless: true, run: "true"}
- {id: after-phony, after: [phony], sources: [src], stateless: true, run: "true"}
- {id: on-cut, dependencies: [cut], sources: [src], stateless: true, run: "true"}`)
	inClone := func(change string, more ...string) *checkout {
		t.Helper()
		started := slices.Concat(more, []string{"cut", "fetch", "install", "on-phony", "phony", "version"})
		return c.clone().shell("echo 1 | tee lock version remote notes; " + change).builds(slices.Sorted(slices.Values(started))...)
	}
	inClone("", "lib", "on-lib", "on-version", "on-fetch", "after-phony", "on-cut")
	must.Contain(t, inClone("echo more >>notes").told(), "not cached, since what phony leaves behind is not known")
	inClone("echo 2 >lock", "lib", "on-lib")
	inClone("echo 2 | tee version remote notes", "on-version", "on-fetch", "on-cut")
}

func TestKeysDoNotDependOnWhereTheCheckoutIs(t *testing.T) {
	c := newCheckout(t, "")
	for i, checkout := range []*checkout{c, c.clone()} {
		checkout.shell("mkdir ci; mv src input")
		checkout.project = &project{t: t, dir: checkout.path("ci")}
		checkout.write("plan.yaml", `cache: true
tasks:
- {id: build, dir: .., sources: [input], generates: [bin], run: 'mkdir -p bin; echo "echo $(cat input)" >bin/tool; chmod +x bin/tool; bin/tool'}
- {id: test, dir: .., dependencies: [build], sources: [input], stateless: true, run: bin/tool}`)
		checkout.builds([]string{"build", "test"}[2*i:]...).wantFile("../bin/tool", "echo one\n")
	}
}

func TestAResultThatHoldsItsCheckoutsPathStaysThere(t *testing.T) {
	c := newCheckout(t, `tasks:
- {id: file, sources: [src], generates: [where], run: pwd >where}
- {id: link, sources: [src], generates: [link], run: ln -s "$PWD/src" link}
- {id: chatty, sources: [src], stateless: true, run: pwd}
- {id: read, sources: [src], stateless: true, run: pwd}
- {id: use, env: {DIR: "${{ tasks.read.output }}"}, run: touch "$DIR/used"}`).builds("chatty", "file", "link", "read", "use")
	other := c.clone().builds("file", "link", "read", "use")
	must.Contain(t, other.told(), "where holds the path of another checkout")
	for _, each := range []*checkout{c, other} {
		each.shell("rm -r .dagrun where link used").builds("use").wantFile("where", each.dir+"\n")
		each.wantFile("used", "")
	}
}

func TestASourceFileIsNeverDeleted(t *testing.T) {
	const beside = "tasks:\n- {id: build, sources: [src], generates: ['*.js'], run: cp src $(cat src).js}\n"
	for name, c := range map[string]struct{ plan, prepare, file string }{
		"beside the sources":        {beside, "", "mine.js"},
		"new, and not ignored":      {copyPlan, "git init -q", "dist/mine"},
		"tracked in an ignored one": {copyPlan, "git init -q; echo dist >.gitignore; git add -f dist/mine", "dist/mine"},
		"a script that it runs":     {strings.Replace(copyPlan, "mkdir -p dist", "mkdir -p dist; bash dist/mine || true", 1), "", "dist/mine"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newCheckout(t, c.plan)
			p.clone().builds("build")
			p.write(c.file, "true")
			p.shell(c.prepare).builds("build").wantFile(c.file, "true")
			must.Contain(t, p.told(), c.file+", which may be a source file")
			p.with("two").builds("build").with("one").builds().wantFile(c.file, "true")
			p.wantNoFile("dist/two")
			p.wantNoFile("two.js")
			// It is no part of the result, so it never turns up elsewhere.
			p.clone().builds("build").wantNoFile(c.file)
		})
	}
}

func TestGeneratedFilesThatAreCommittedAreRestored(t *testing.T) {
	c := newCheckout(t, "tasks: [{id: gen, sources: [src], generates: [gen], run: 'mkdir -p gen; cp src gen/code'}]")
	c.shell("git init -q").builds("gen").shell("git add -A").with("two").builds("gen").with("one").builds().wantFile("gen/code", "one")
}

func TestARestoreDoesNotFollowALinkOutOfItsGenerates(t *testing.T) {
	for _, glob := range []string{"dist", "'dist/**/*.js'"} {
		t.Run(glob, func(t *testing.T) {
			c := newCheckout(t, "tasks: [{id: build, sources: [src], generates: ["+glob+"], run: 'rm -rf dist; mkdir -p dist/sub; cp src dist/sub/a.js'}]")
			other := c.builds("build").clone().shell("mkdir dist mine; echo mine >mine/b.js; ln -s ../mine dist/sub")
			other.succeeds(other.exec(other.settings()))
			other.wantFile("dist/sub/a.js", "one")
			other.wantFile("mine/b.js", "mine\n")
			other.wantNoFile("mine/a.js")
		})
	}
}

func TestAStoredResultWithNamesOutsideItsGeneratesIsRefused(t *testing.T) {
	c := newCheckout(t, copyPlan).builds("build")
	store := cache.Open(must.Get(cache.Configure(c.settings().Environ, false)))
	var key cache.Key
	must.Pass(t, key.UnmarshalText([]byte(strings.TrimSuffix(filepath.Base(must.Get(filepath.Glob(c.cacheDir + "/*/*.result"))[0]), ".result"))))
	link := cache.File{Name: "dist/up", Mode: fs.ModeSymlink, Link: ".."}
	for _, files := range [][]cache.File{
		{{Name: "outside"}}, {{Name: "dist/../outside"}}, {{Name: "outside", Mode: fs.ModeDir}},
		{link, {Name: "dist/up/outside"}}, {{Name: "dist/.git/config"}},
	} {
		store.Put(&cache.Result{Key: key, Files: files}, nil)
		other := c.clone().builds("build")
		must.Contain(t, other.told(), "not restored, since")
		other.wantNoFile("outside")
	}
}

func TestTasksThatShareFilesAreNotCached(t *testing.T) {
	c := newCheckout(t, `tasks:
- {id: format, sources: [src], generates: [src], run: touch src}
- {id: a, sources: [src], generates: [both], run: 'mkdir -p both; cp src both/a'}
- {id: b, sources: [src], generates: [both], run: 'mkdir -p both; cp src both/b'}
- {id: kind, matrix: {K: [js, css]}, sources: [src], generates: ["web/*.${{ matrix.K }}"], run: 'mkdir -p web; cp src web/x.$K'}
- {id: pack, sources: [src], generates: [dist], run: 'mkdir -p dist; cp src dist/app'}
- {id: sum, dependencies: [pack], sources: [dist/app], generates: [dist/sum], run: cp dist/app dist/sum}`)
	all := []string{"a", "b", "format", "kind[css]", "kind[js]", "pack", "sum"}
	c.builds(all...).with("two").builds(all...).with("one")
	for _, each := range []*checkout{c, c.clone()} {
		each.builds("a", "b", "format", "sum")
		for _, file := range []string{"both/a", "both/b", "web/x.js", "web/x.css", "dist/app", "dist/sum"} {
			each.wantFile(file, "one")
		}
		must.Contain(t, each.told(), "not cached, since its sources and its generates both match src")
		must.Contain(t, each.told(), "not cached, since its generates and those of b both match both/")
	}
}

func TestWhichTasksTakeTheDefault(t *testing.T) {
	const test = "sources: [src], stateless: true, run: 'true'"
	c := newCheckout(t, strings.ReplaceAll(`tasks:
- {id: plain, TEST}
- {id: opts-out, cache: false, TEST}
- {id: effect, sources: [src], run: "true"}
- {id: prints, cache: true, sources: [src], run: "true"}
- {id: undone, undo: "true", TEST}
- {id: once, once: true, sources: [src], generates: [x], run: touch x}
- {id: family, cache: false, subtasks: [{id: a, TEST}, {id: b, cache: true, TEST}]}
- {id: deploy, undo: "true", subtasks: [{id: a, TEST}]}
- {id: in, plan: in.yaml}
- {id: out, plan: out.yaml}`, "TEST", test))
	include := fmt.Sprintf(`echo "tasks: [{id: a, %s}]" >in.yaml; echo "cache: false" | cat - in.yaml >out.yaml`, test)
	c.shell(include).succeeds(c.exec(c.settings()))
	c.clone().shell(include).builds("deploy/a", "effect", "family/a", "once", "opts-out", "out/a", "undone")

	c.edit("cache: true\n", "")
	other := c.clone().shell(include + `; echo "cache: true" | cat - in.yaml >out.yaml; echo two >src`)
	other.succeeds(other.exec(other.settings()))
	other.shell("rm -r .dagrun").builds("deploy/a", "effect", "family/a", "in/a", "once", "opts-out", "plain", "undone")
}

func TestNothingThatHoldsASecretIsStored(t *testing.T) {
	const secret = "Zq7-not-for-the-cache"
	c := newCheckout(t, `tasks:
- {id: declared, secrets: [PHRASE], sources: [src], generates: [a], run: echo "$PHRASE" | gzip >a}
- {id: named, sources: [src], generates: [b], run: echo "$API_TOKEN" | gzip >b}
- {id: in-file, sources: [src], generates: [c], run: '{ head -c 1114100 /dev/zero; env; } >c'}
- {id: in-output, sources: [src], stateless: true, run: env}
- {id: in-name, sources: [src], generates: [d], run: 'mkdir -p d; touch "d/$(env | grep ^API_TO)"'}
- {id: login, secret: true, stateless: true, run: echo another-long-secret}
- {id: reads, env: {K: "${{ tasks.login.output }}"}, sources: [src], generates: [e], run: echo "$K" | gzip >e}
- {id: in-log, sources: [src], stateless: true, run: env | grep ^API_TO >&2}`)
	c.options.Environ = []string{"PHRASE=" + secret, "API_TOKEN=" + secret}
	uncached := []string{"declared", "in-file", "in-name", "in-output", "login", "named", "reads"}
	c.builds(slices.Sorted(slices.Values(append(uncached, "in-log")))...)
	must.Contain(t, c.told(), "not cached, since c holds a secret")
	other := c.clone().builds(uncached...)
	if stored := storedIn(c.cacheDir); bytes.Contains(stored, []byte(secret)) || bytes.Count(stored, []byte(`"key"`)) != 1 {
		t.Errorf("the cache holds %q", stored)
	}
	must.Contain(t, other.events, "API_TOKEN=***")
}

func TestOnlyASureSuccessIsStored(t *testing.T) {
	c := newCheckout(t, `tasks:
- {id: fails, optional: true, sources: [src], generates: [a], run: 'touch a; false'}
- {id: fails-check, optional: true, sources: [src], generates: [b], run: touch b, check: "false"}
- {id: makes-nothing, sources: [src], generates: [c], run: "true"}
- {id: edited, sources: [changing], generates: [d], run: 'cp changing d; echo more >>changing'}
- {id: repository, sources: [src], generates: [e], run: git init -q e}
- {id: pipe, sources: [src], generates: [f], run: 'mkdir f; touch f/x; mkfifo f/pipe'}`)
	c.shell("touch changing").succeeds(c.exec(c.settings()))
	must.Equal(t, string(storedIn(c.cacheDir)), "")
}

func TestAResultThatIsFoundWantingIsNotRestoredAgain(t *testing.T) {
	const build = "{id: build, sources: [src], generates: [out], run: 'cp luck out; grep -qv awful out'}"
	t.Run("by force", func(t *testing.T) {
		c := newCheckout(t, "tasks: ["+build+"]").shell("echo good >luck").builds("build").shell("echo better >luck")
		c.options.Force = true
		c.builds("build")
		c.options.Force = false
		c.clone().builds().wantFile("out", "better\n")

		c.shell("echo awful >luck").options.Force = true
		c.fails(c.exec(c.settings()), "exit")
		c.options.Force = false
		c.fails(c.exec(c.settings()), "exit")
	})
	t.Run("by its parent", func(t *testing.T) {
		c := newCheckout(t, "tasks: [{id: all, check: grep -q good out, subtasks: ["+build+"]}]").shell("echo bad >luck")
		c.fails(c.exec(c.settings()), "check")
		c.shell("echo good >luck").builds("all", "all/build").clone().builds("all")
	})
	t.Run("by a person", func(t *testing.T) {
		c := newCheckout(t, "tasks: ["+build+", {id: ship, dependencies: [build], run: grep -q good out}]").shell("echo bad >luck")
		c.fails(c.exec(c.settings()), "ship")
		c.shell("echo good >luck").options.Rerun = []string{"build"}
		c.succeeds(c.resume(c.settings()))
		c.wantStarted("build", "ship")
	})
}

func TestAResumeRestoresAndKeepsItsKeys(t *testing.T) {
	c := newCheckout(t, copyPlan+`- {id: gate, stateless: true, run: test ! -e closed}
- {id: pack, dependencies: [build, gate], sources: [dist], generates: [pack], run: cat dist/* >pack}`)
	c.options.OnFailure = scheduler.KeepGoing
	c.builds("build", "gate", "pack").with("two").builds("build", "gate", "pack")
	for _, source := range []string{"one", "two"} {
		other := c.clone().shell("touch closed")
		other.fails(other.exec(other.settings()), "gate")
		other.with(source).shell("rm closed").succeeds(other.resume(other.settings()))
		other.wantStarted("gate")
		other.wantFile("pack", source)
	}
}

func TestTheMonitorsVerdictDecidesWhatIsStored(t *testing.T) {
	const build = "id: build, sources: [src], generates: [out], run: cp src out"
	for _, task := range []string{"{" + build + ", expect: Good}", "{id: all, expect: Good, subtasks: [{" + build + "}]}"} {
		r, dir := newMonitorRig(t), t.TempDir()
		r.Environ = append(r.Environ, cache.DirVariable+"="+dir)
		r.write("src", "one")
		judge := func(met bool) {
			if strings.Contains(task, "subtasks") {
				r.says(verdictReply(true, 1))
			}
			r.says(verdictReply(met, 1))
		}
		judge(false)
		r.exec("cache: true\ntasks: [" + task + "]").fails("The version is new.")
		must.Equal(t, len(storedIn(dir))+len(must.Get(filepath.Glob(dir+"/*/*.draft"))), 0)
		judge(true)
		r.exec("cache: true\ntasks: [" + task + "]").succeeds()
		must.Contain(t, string(storedIn(dir)), `"name":"out"`)
	}
}

func TestASharedCacheServesAnotherMachine(t *testing.T) {
	server := cachetest.Nginx(t)
	c := newCheckout(t, copyPlan+"- {id: test, dependencies: [build], sources: [dist], stateless: true, run: cat dist/*}")
	c.options.Environ = []string{cache.URLVariable + "=" + server.URL, cache.TokenVariable + "=" + cachetest.Token}
	machine := func(write bool) *checkout {
		other := c.clone()
		other.cacheDir, other.options.CacheWrite = t.TempDir(), write
		return other
	}
	machine(false).builds("build", "test")
	must.Equal(t, len(server.Objects("")), 0)
	machine(true).builds("build", "test")

	reader := machine(false)
	reader.options.DryRun = true
	must.Contain(t, reader.builds().result.Forecast, "in the shared cache")
	must.Equal(t, len(must.Get(os.ReadDir(reader.cacheDir))), 0)
	reader.options.DryRun = false
	reader.builds().wantFile("dist/one", "one")
	must.Equal(t, reader.result.Task("test").Restored, scheduler.SharedCache)

	must.Pass(t, os.WriteFile(server.Objects(".content")[0], []byte("bad"), 0o600))
	machine(false).builds("build").wantFile("dist/one", "one")
}

func TestUploadsHoldUpNoDependent(t *testing.T) {
	c := newCheckout(t, copyPlan+"- {id: ship, dependencies: [build], run: 'true'}")
	shipped := make(chan struct{})
	uploads := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.NotFound(w, r)
			return
		}
		<-shipped
		uploads <- filepath.Ext(r.URL.Path)
	}))
	defer server.Close()
	c.options = dagrun.Options{CacheWrite: true, Environ: []string{cache.URLVariable + "=" + server.URL}, OnEvent: func(e scheduler.Event) {
		if e.Type == scheduler.TaskStarted && e.Task == "ship" {
			close(shipped)
		}
	}}
	c.builds("build", "ship")
	must.Equal(t, len(uploads), 2)
	must.Equal(t, <-uploads+<-uploads, ".content.result")
}

func TestAServerThatIsDownCostsOneNotice(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	c := newCheckout(t, "tasks: [{id: t, matrix: {N: [1, 2, 3]}, sources: [src], stateless: true, run: 'true'}]")
	c.options = dagrun.Options{CacheWrite: true, Environ: []string{cache.URLVariable + "=" + server.URL}}
	must.Equal(t, strings.Count(c.builds("t[1]", "t[2]", "t[3]").told(), "shared cache"), 1)
}

func TestMonorepoSwitchesBranchesAndClonesWithNoRebuild(t *testing.T) {
	c := &checkout{project: copyOfExample(t, "monorepo"), cacheDir: t.TempDir()}
	all := []string{"api/build", "api/test", "bundle", "lib/build", "lib/test", "web/build", "web/test"}
	onMain := c.shell("git init -qb main; git add -A; git commit -qm start").builds(all...).listing("lib/dist")
	c.shell("git switch -qc zero; echo 'zero() { price 0; }' >lib/src/zero.sh; git add -A; git commit -qm zero").builds(all...)
	must.Equal(t, c.shell("git switch -q main").builds().listing("lib/dist"), onMain)

	clone := &checkout{project: &project{t: t, dir: t.TempDir()}, cacheDir: c.cacheDir}
	clone.shell(fmt.Sprintf("git clone -q %q .", c.dir)).builds()
	must.Equal(t, clone.listing("dist"), c.listing("dist"))
	must.Contain(t, clone.shell("git switch -q zero").builds().read("api/dist/api.sh"), "zero()")
}

func TestAnEditToACommittedFileIsNotRestoredOver(t *testing.T) {
	c := newCheckout(t, "tasks: [{id: note, sources: [src], generates: [NEWS], run: cat src >>NEWS}]")
	c.shell("git init -q; touch NEWS; git add -A").builds("note").shell("echo mine >NEWS").builds("note").wantFile("NEWS", "mine\none")
}

func TestWhatTwoRunsMadeTogetherIsNotStored(t *testing.T) {
	c := newCheckout(t, `params: {V: {default: first}}
tasks:
- id: build
  sources: [src]
  generates: [dist]
  run: |
    mkdir -p dist; touch dist/$V
    if [ $V = first ]; then echo held; until test -e released; do sleep 0.01; done; fi`)
	second := &checkout{project: &project{t: t, dir: c.dir}, cacheDir: c.cacheDir, options: dagrun.Options{Params: map[string]string{"V": "second"}}}
	var secondErr error
	c.options.OnEvent = func(e scheduler.Event) {
		if e.Type == scheduler.TaskOutput {
			secondErr = errors.Join(second.exec(second.settings()), os.WriteFile(c.path("released"), nil, 0o600))
		}
	}
	c.builds("build").succeeds(secondErr)
	c.wantFile("dist/first", "")
	must.Contain(t, c.told(), "another run is doing it")
	must.Equal(t, string(storedIn(c.cacheDir)), "")
}

func TestWhatARepairTriesInItsSandboxIsNotStored(t *testing.T) {
	const cached = `cache: true
tasks:
- {id: build, sources: [fee.txt], generates: [held], run: cp fee.txt held}
- {id: lint, dependencies: [build], sources: [held], stateless: true, run: '! grep unreachable held'}`
	r, dir := newFees(t, dropDeadLine).commit(cached), t.TempDir()
	r.Environ = append(r.Environ, cache.DirVariable+"="+dir)
	must.Equal(t, r.replan(cached).fails().Proposals[0].Verified, true)
	stored := string(storedIn(dir))
	must.Equal(t, strings.Count(stored, `"key"`), 1)
	must.Contain(t, stored, "rate 10\nunreachable\n")
}

func TestOutsideGitAFileThatWasThereBeforeIsKept(t *testing.T) {
	c := newCheckout(t, `tasks: [{id: build, cache: true, sources: [src], generates: [docs], run: cp src docs/made}]`)
	c.write("docs/by-hand", "mine")
	c.with("one").builds("build").with("two").builds("build").with("one").builds()
	if c.read("docs/by-hand") != "mine" || c.read("docs/made") != "one" {
		t.Error(c.listing("docs"))
	}
}
