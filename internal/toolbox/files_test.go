//go:build linux || darwin

package toolbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc/proctest"
	"example.com/dagrun/plan"
)

// project makes a plan's folder, reached through a link, with a file outside it.
func project(t *testing.T, files map[string]string) (*Box, string) {
	outer := t.TempDir()
	proctest.WriteFiles(t, outer, map[string]string{"outside": "hidden", "project": "-> real", "real/plan.yaml": "tasks: []"})
	dir := filepath.Join(outer, "project")
	proctest.WriteFiles(t, dir, files)
	p := &plan.Plan{Builtins: []string{"read_file", "write_file", "edit_file", "list_files", "search"}, File: filepath.Join(dir, "plan.yaml")}
	return openBox(t, Config{Plan: p, Dir: dir, StateDir: filepath.Join(dir, "var/state")}), dir
}

func TestFileToolsAreConfined(t *testing.T) {
	t.Parallel()
	box, dir := project(t, map[string]string{
		".env": "-> settings", "settings": "hidden", "a/.env.local": "hidden", "prod.env": "hidden", "a/.git/config": "hidden",
		"a/.dagrun/x": "hidden", "var/state/journal": "hidden", "a/open.txt": "hidden in plain sight",
		"to-env": "-> a/.env.local", "to-git": "-> a/.git", "to-state": "-> var/state", "up": "-> ..", "to-open": "-> a/open.txt",
		"dangling": "-> .git/new",
	})
	for want, paths := range map[string][]string{
		"is private": {
			".env", "settings", "a/.env.local", "a/.ENV", "prod.env", "a/.git/config", "a/../.GIT/new", ".g\u200cit/config", ".git./config",
			"a/.dagrun/x", "var/state/journal", "VAR/State/new", "to-env", "to-git/config", "to-git/hooks/new", "to-state/journal",
		},
		"outside the plan's folder": {"../outside", "up/outside", "up/new", filepath.Join(dir, "../outside")},
		"leads nowhere":             {"dangling"},
	} {
		for _, path := range paths {
			wantFailure(t, box, "read_file", plan.Args{"path": path}, want)
			wantFailure(t, box, "write_file", plan.Args{"path": path, "content": "x"}, want)
			wantFailure(t, box, "read_file", plan.Args{"path": path, "start_line": 1}, want)
			wantFailure(t, box, "edit_file", plan.Args{"path": path, "old_text": "hidden", "new_text": "x"}, want)
			wantFailure(t, box, "list_files", plan.Args{"path": path}, want)
			wantFailure(t, box, "search", plan.Args{"path": path, "pattern": "."}, want)
		}
	}
	wantResult(t, box, "list_files", nil, "a/open.txt\nplan.yaml\nto-open")
	wantResult(t, box, "search", plan.Args{"pattern": "hidden"}, "a/open.txt:1:hidden in plain sight\nto-open:1:hidden in plain sight")
	wantResult(t, box, "read_file", plan.Args{"path": filepath.Join(dir, "to-open")}, "hidden in plain sight")
}

func TestReadAndWrite(t *testing.T) {
	t.Parallel()
	box, dir := project(t, map[string]string{
		"run.sh": "old", "to-run": "-> run.sh", "to-plan": "-> plan.yaml", "binary": "a\x00", "locked": "",
		"large": strings.Repeat("x", maxContentBytes+1),
	})
	must.Pass(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	must.Pass(t, os.Chmod(filepath.Join(dir, "locked"), 0o444))
	must.Pass(t, os.Chmod(filepath.Join(dir, "run.sh"), 0o640))
	must.Pass(t, os.Chmod(filepath.Join(dir, "plan.yaml"), 0o644))
	wantResult(t, box, "write_file", plan.Args{"path": "new/deep/é.txt", "content": "a\r\nb\n"}, "wrote 5 bytes to new/deep/é.txt")
	if got, err := result(t, box, Call{Name: "read_file", Dir: "new", Args: plan.Args{"path": "deep/é.txt"}}); got != "a\r\nb\n" {
		t.Errorf("from the task's folder: got %q, %v", got, err)
	}
	wantResult(t, box, "write_file", plan.Args{"path": "to-run", "content": "newer"}, "wrote 5 bytes to to-run")
	if info, err := os.Stat(filepath.Join(dir, "run.sh")); err != nil || info.Size() != 5 || info.Mode() != 0o640 {
		t.Errorf("the script is now %v, %v", info, err)
	}
	for path, want := range map[string]string{"plan.yaml": "it is a plan", "to-plan": "it is a plan", "new": "a folder", "locked": "read-only"} {
		wantFailure(t, box, "write_file", plan.Args{"path": path, "content": ""}, want)
		wantFailure(t, box, "edit_file", plan.Args{"path": path, "old_text": "tasks", "new_text": "x"}, want)
	}
	for path, want := range map[string]string{"large": "larger than 4.0 MiB", "binary": "not UTF-8", "pipe": "special file", "gone": "cannot read gone: no such file"} {
		wantFailure(t, box, "read_file", plan.Args{"path": path}, want)
	}
}

func TestListAndSearch(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	files := map[string]string{
		"docs/a.md": "one\r\nTwo\n", "docs/b/c.md": "two", "docs/d.txt": "two\x00", "many.txt": strings.Repeat("row\n", maxMatches+1),
		"wide": strings.Repeat("€", 1000) + "needle" + strings.Repeat("€", 1000), "endless": strings.Repeat("x", maxContentBytes+1),
	}
	for i := range maxListed + 1 {
		files[fmt.Sprint("crowd/", i)] = ""
	}
	box, _ := project(t, files)
	wantResult(t, box, "list_files", plan.Args{"path": "docs", "pattern": "*.md"}, "docs/a.md\ndocs/b/c.md")
	wantResult(t, box, "list_files", plan.Args{"pattern": "docs/*/*"}, "docs/b/c.md")
	wantResult(t, box, "search", plan.Args{"path": "docs", "pattern": "(?i)^two"}, "docs/a.md:2:Two\ndocs/b/c.md:1:two")
	wantFailure(t, box, "search", plan.Args{"pattern": "f("}, "not a regular expression")
	wantFailure(t, box, "list_files", plan.Args{"path": "gone"}, "cannot read gone")
	for want, call := range map[string]Call{
		"[cut after 2000 results":          {Name: "list_files"},
		"many.txt:200:row\n[cut after 200": {Name: "search", Args: plan.Args{"path": "many.txt", "pattern": "row"}},
		"€needle€":                         {Name: "search", Args: plan.Args{"path": "wide", "pattern": "needle"}},
		"[could not read all of endless":   {Name: "search", Args: plan.Args{"path": "endless", "pattern": "y"}},
	} {
		if got, err := result(t, box, call); err != nil || !strings.Contains(got, want) || call.Name == "search" && len(got) > 4000 {
			t.Errorf("got %d bytes, %v; want few, with %q", len(got), err, want)
		}
	}
}

func TestWriteLeavesWhatRunsAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	proctest.WriteFiles(t, dir, map[string]string{
		"plan.yaml":  `{builtins: [write_file, edit_file], tools: {t: {run: [python3, -u, t.py, data.txt]}, u: {run: bash u.sh, dir: sub}}, tasks: [{id: a, plan: other.yaml}]}`,
		"other.yaml": "tasks: [{id: b, run: x}]", "t.py": "", "sub/u.sh": "", "ops": "", "data.txt": "",
	})
	for name, mode := range map[string]os.FileMode{"ops": 0o755, "other.yaml": 0o644, "t.py": 0o644, "sub/u.sh": 0o644, "data.txt": 0o644} {
		must.Pass(t, os.Chmod(filepath.Join(dir, name), mode))
	}
	p, err := plan.Load(filepath.Join(dir, "plan.yaml"))
	must.Pass(t, err)
	p, _ = flatten.Plan(p)
	box := openBox(t, Config{Plan: p})
	for _, path := range []string{"other.yaml", "t.py", "sub/u.sh", "ops"} {
		wantFailure(t, box, "write_file", plan.Args{"path": path, "content": "x"}, "which a tool may not change")
		wantFailure(t, box, "edit_file", plan.Args{"path": path, "old_text": "b", "new_text": "x"}, "which a tool may not change")
	}
	wantResult(t, box, "write_file", plan.Args{"path": "data.txt", "content": "x"}, "wrote 1 bytes to data.txt")
}
