package sandbox

import (
	"os/exec"
	"testing"

	"example.com/dagrun/internal/must"
)

func TestBuilds(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	// Each project is wrong until "wrong" is replaced in the copy, so a build that reads the real one fails.
	for tool, c := range map[string]struct{ setup, build, want string }{
		"go": {
			setup: `printf 'module m\ngo 1.24\n' > go.mod
				echo 'package main; import "fmt"; func main() { fmt.Println("wrong") }' > code.go; go build -o /dev/null`,
			build: "go build -v -o m 2>&1; go build -v -o m2 2>&1; ./m2",
			want:  "m\nright\n", // neither the standard library nor, the second time, the project is compiled
		},
		"python3": {
			setup: `python3 -m venv --without-pip .venv; mkdir src; echo 'print("wrong")' > src/code_.py
				echo $PWD/src > $(echo .venv/lib/*/site-packages)/editable.pth
				printf '#!%s\nimport code_\n' $PWD/.venv/bin/python > .venv/bin/tool; chmod +x .venv/bin/tool`,
			build: ". .venv/bin/activate; tool",
			want:  "right\n",
		},
		"npm": {
			setup: `echo '{"scripts": {"test": "node code.js"}}' > package.json
				echo 'process.memoryUsage(); require("child_process").execSync("echo wrong", {stdio: "inherit"})' > code.js`,
			build: "npm test --silent",
			want:  "right\n",
		},
		"make": {
			setup: `printf 'all: a b\na b:\n\t@echo wrong > $@\n' > code.mk`,
			build: "make -j2 -f code.mk; cat a; git status -s",
			want:  "right\n M code.mk\n?? a\n?? b\n",
		},
	} {
		t.Run(tool, func(t *testing.T) {
			if _, err := exec.LookPath(tool); err != nil {
				t.Skip(err)
			}
			t.Setenv("GOFLAGS", "")
			dir := project(t, "git init -q; echo .venv > .gitignore\n"+c.setup+"\n"+commit)
			onEachKernel(t, func(t *testing.T, _ Support) {
				copied := copyOf(t, Options{Project: dir})
				must.Equal(t, pass(t, copied, "sed -i s/wrong/right/ $(git ls-files '*code*'); "+c.build), c.want)
			})
		})
	}
}
