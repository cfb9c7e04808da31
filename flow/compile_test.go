package flow_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func goCommand(t *testing.T, args ...string) (string, error) {
	if testing.Short() {
		t.Skip("it runs the Go compiler")
	}
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	return string(out), err
}

// Each line of the file that ends in "// wrong" must be refused, and no other.
func TestAWrongEdgeDoesNotCompile(t *testing.T) {
	const file = "testdata/miswired/miswired.go"
	out, err := goCommand(t, "build", "-gcflags=-e", "./"+filepath.Dir(file))
	must.Fail(t, err, "exit status 1")
	for i, line := range strings.Split(string(must.Get(os.ReadFile(file))), "\n") {
		if refused := strings.Contains(out, fmt.Sprintf("miswired.go:%d:", i+1)); refused != strings.HasSuffix(line, "// wrong") {
			t.Errorf("line %d: refused = %v: %s\n%s", i+1, refused, line, out)
		}
	}
}

func TestAProgramIsSmallAndLinksNoClient(t *testing.T) {
	imports, err := goCommand(t, "list", "-deps", "./testdata/small")
	must.Pass(t, err)
	must.Contain(t, imports, "dagrun/internal/engine\n")
	for _, heavy := range []string{"openai", "dagrun/llm", "modelcontextprotocol", "temporal", "cobra", "net/http", "modernc.org", "expr-lang"} {
		if strings.Contains(imports, heavy) {
			t.Errorf("package flow imports %s; \"go list -deps\" shows through what", heavy)
		}
	}

	dir := t.TempDir()
	program := filepath.Join(dir, "small")
	if out, err := goCommand(t, "build", "-race=false", "-o", program, "./testdata/small"); err != nil {
		t.Fatal(err, out)
	}
	if size := must.Get(os.Stat(program)).Size(); size > 15<<20 && runtime.GOOS == "linux" {
		t.Errorf("it takes %d bytes; \"go build -ldflags=-dumpdep\" shows what reaches each function", size)
	}

	// It works without the parts that it lacks, also beside a history that another program keeps.
	p := must.Get(plan.Parse([]byte(`tasks: [{id: a, run: "true", sources: [small]}]`), "plan.yaml"))
	p.Dir = dir
	must.Get(dagrun.Exec(t.Context(), p, dagrun.Options{}))
	refused := exec.CommandContext(t.Context(), program, "sources")
	refused.Dir = dir
	said, _ := refused.CombinedOutput()
	must.Contain(t, string(said), "flow/uptodate")
	for _, step := range []struct {
		verb    string
		folders int
	}{{"run", 1}, {"undo", 0}} {
		command := exec.CommandContext(t.Context(), program, step.verb)
		command.Dir = dir
		if out, err := command.CombinedOutput(); err != nil || strings.Contains(string(out), "history") {
			t.Fatalf("%s: %v\n%s", step.verb, err, out)
		}
		must.Equal(t, len(must.Get(filepath.Glob(dir+"/scratch*"))), step.folders)
	}
}
