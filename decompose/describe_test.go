package decompose

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestDescribe(t *testing.T) {
	files := fstest.MapFS{}
	for _, name := range []string{"go.mod", "zoo/main.go", ".git/HEAD", ".dagrun/runs", ".env", "zoo/.env.local", "prod.env", "node_modules/left-pad"} {
		files[name] = &fstest.MapFile{Data: []byte("content")}
	}
	for i := range 200 {
		files[fmt.Sprint("data/", i)] = &fstest.MapFile{}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	text := Describe(dir)
	wantParts(t, text, "Platform: ", "go.mod", "zoo/main.go", "node_modules/", "data/... (180 more)")
	wantNone(t, text, ".git", ".dagrun", ".env", "left-pad", "content", dir)
	if lines := strings.Count(text, "\n"); lines > maxListed || text != Describe(dir) {
		t.Errorf("%d lines, or not the same twice", lines)
	}
}
