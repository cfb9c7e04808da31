//go:build unix

package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

// scanIn scans a script in a small project, and returns the project's files that it runs.
func scanIn(t *testing.T, script string) (files string, uses Uses) {
	dir := t.TempDir()
	for _, name := range []string{"s.sh", "bin/tool", "pkg/mod.py", "data"} {
		must.Pass(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must.Pass(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"), 0o700))
	}
	uses = Scan(&Command{Run: plan.Command{Script: script}, Dir: dir, Env: []string{"PATH=/usr/bin:/bin", `SELF=eval "$SELF"; sh -c "$SELF"`}}, dir)
	var names []string
	for _, program := range uses.Programs {
		if name, inProject := strings.CutPrefix(program.Path, dir+"/"); inProject {
			names = append(names, name)
		}
	}
	return strings.Join(slices.Compact(names), " "), uses
}

func TestScanFindsWhatAScriptRuns(t *testing.T) {
	for want, scripts := range map[string][]string{
		"s.sh": {
			"./s.sh", "./s.sh>out", "2>/dev/null ./s.sh", ". ./s.sh", "x=$(./s.sh)", "$PWD/s.sh", "cd bin && ../s.sh", "s=./s.sh; $s",
			"bash -euo pipefail s.sh", "sh s.sh <data", "bash <s.sh", "cat s.sh | sh", `sh -c "./s.sh"`, "bash <<'X'\n./s.sh\nX", "sh <<<./s.sh",
			"timeout -s KILL 5 ./s.sh", "env -u FOO A=1 ./s.sh", "xargs -I {} ./s.sh {}", "flock -n ./data ./s.sh", `find . -exec ./s.sh {} \;`,
			`eval "./s.sh"`, "trap ./s.sh EXIT", `for s in *.sh; do sh "$s"; done`, "for s in a s; do ./$s.sh; done",
		},
		"bin/tool":   {"PATH=$PWD/bin:$PATH tool", "export PATH=bin:$PATH; tool", `for d in bin pkg; do (cd $d; ./tool); done`},
		"pkg/mod.py": {"python3 pkg/mod.py data", "python3 -m pkg.mod data"},
		"":           {"cat s.sh >data", "cp ./s.sh bin", "cc -o ./data x.c", "for s in *.sh; do wc $s; done", "cat <<X\n./s.sh\nX", `eval "$SELF"`},
	} {
		for _, script := range scripts {
			if got, _ := scanIn(t, script); got != want {
				t.Errorf("%q runs %q, want %q", script, got, want)
			}
		}
	}
}

func TestScanFindsTheVariablesThatAScriptReads(t *testing.T) {
	for _, script := range []string{
		"echo $V", `echo "${V:-x}"`, "echo $((V + 1))", "[[ -v V ]]", "printenv V", "cat <<X\n$V\nX", `sh -c 'echo $V'`, `trap 'echo $V' EXIT`,
		"bash <<'X'\necho $V\nX", `awk 'BEGIN{print ENVIRON["V"]}'`, "jq -n env.V", `python3 -c 'os.getenv("V")'`,
		"python3 - <<'X'\nos.environ['V']\nX", "node -e 'process.env.V'",
	} {
		if _, uses := scanIn(t, script); !slices.Equal(uses.Variables, []string{"V"}) {
			t.Errorf("%q reads %q", script, uses.Variables)
		}
	}
	if _, uses := scanIn(t, `echo '$V' V; cat <<'X'`+"\n$V\nX"); uses.Variables != nil {
		t.Errorf("quoted text reads %q", uses.Variables)
	}
}
