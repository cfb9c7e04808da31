//go:build linux || darwin

package toolbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func TestEdit(t *testing.T) {
	t.Parallel()
	box, dir := project(t, nil)
	path := filepath.Join(dir, "f")
	for _, c := range []struct{ content, old, new, want, problem string }{
		{content: "a\nb\nc", old: "b\n", new: "", want: "a\nc"},
		{content: "a\r\nb\r\nc\r\n", old: "a\nb", new: "x\ny\nz", want: "x\r\ny\r\nz\r\nc\r\n"},
		{content: "a\r\nb", old: "b", new: "b\nc", want: "a\r\nb\r\nc"},
		{content: "a\r\nb\r\n", old: "\nb\n", new: "\nc\n", want: "a\r\nc\r\n"},
		{content: "a\r\nb\nc\r\n", old: "b", new: "b\nB", want: "a\r\nb\nB\nc\r\n"},
		{content: "a\r\nb\r\n", old: "a\r\n", new: "a\n", want: "a\nb\r\n"},
		{content: "x\ny\nx\n", old: "x", new: "z", problem: "more than once, at lines 1, 3;"},
		{content: "aaa", old: "aa", new: "b", problem: "more than once"},
		{content: strings.Repeat("x\n", 50), old: "x", new: "z", problem: "9, 10, and more"},
		{content: "f() {\n\treturn 1\n}\n", old: "f() {\n    return 1", new: "z", problem: "nearest text is:\n1\tf() {\n2\t\treturn 1"},
		{content: "a\nb\n", old: "1\ta\n2\tb", new: "z", problem: "leave out the line numbers"},
		{content: "a\n", old: "q", new: "z", problem: "read the file again"},
		{content: "a\n", old: "", new: "z", problem: "old_text is empty"},
		{content: "a\n", old: "a", new: "a", problem: "are the same"},
		{content: "a\x00", old: "a", new: "b", problem: "not UTF-8"},
	} {
		must.Pass(t, os.WriteFile(path, []byte(c.content), 0o600))
		must.Pass(t, os.Chmod(path, 0o640))
		args := plan.Args{"path": "f", "old_text": c.old, "new_text": c.new}
		if c.problem != "" {
			c.want = c.content
			wantFailure(t, box, "edit_file", args, c.problem)
		} else if got, err := result(t, box, Call{Name: "edit_file", Args: args}); !strings.HasPrefix(got, "edited f at line ") {
			t.Errorf("%q in %q: got %q, %v", c.old, c.content, got, err)
		}
		got, err := os.ReadFile(path)
		if info, _ := os.Stat(path); err != nil || string(got) != c.want || info.Mode() != 0o640 {
			t.Errorf("%q in %q left %q, %v; want %q, with the same mode", c.old, c.content, got, err, c.want)
		}
	}
	wantFailure(t, box, "edit_file", plan.Args{"path": "gone", "old_text": "a", "new_text": "b"}, "cannot edit gone: no such file")
}

func TestEditsAtOnceAllLast(t *testing.T) {
	t.Parallel()
	box, _ := project(t, nil)
	wantResult(t, box, "write_file", plan.Args{"path": "f", "content": "0\n1\n2\n3\n4\n5\n"}, "wrote 12 bytes to f")
	var edits sync.WaitGroup
	for i := range 6 {
		edits.Go(func() {
			wantResult(t, box, "edit_file", plan.Args{"path": "f", "old_text": fmt.Sprint(i), "new_text": "x"}, fmt.Sprint("edited f at line ", i+1))
		})
	}
	edits.Wait()
	wantResult(t, box, "read_file", plan.Args{"path": "f"}, strings.Repeat("x\n", 6))
}
