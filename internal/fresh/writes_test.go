package fresh

import (
	"testing"

	"example.com/dagrun/plan"
)

func TestWhichTasksMayHaveRewrittenASource(t *testing.T) {
	p := newProject(t)
	p.write("stamp.py", `open("src/version.txt", "w")`)
	for script, want := range map[string]bool{
		"echo 2 >src/version.txt": true, "sed -i s/1/2/ src/*.txt": true, `f=src/version.txt; date >"$f"`: true, "python3 stamp.py": true,
		"npm version patch": true, "gofmt -w .": true, "./bump-all.sh": true, "eslint --fix": true,
		"go test ./...": false, "grep -q 1 src/version.txt && sleep 9": false, "cc --version": false, "echo $VERSION >other.txt": false,
	} {
		p.with(true, func(c *Checker) {
			if got := mayWrite(c.writtenWords(&plan.Task{Run: plan.Command{Script: script}}), p.path("src/version.txt")); got != want {
				t.Errorf("%q: %v", script, got)
			}
		})
	}
}
