//go:build linux || darwin

package toolbox

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func TestReadRange(t *testing.T) {
	t.Parallel()
	box, _ := project(t, map[string]string{
		"f": "a\r\n\nc\nd", "empty": "", "binary": "\x00", "large": strings.Repeat("1234567\n", maxContentBytes/8) + "last\n",
	})
	wantResult(t, box, "read_file", plan.Args{"path": "f", "end_line": 2}, "1\ta\n2\t\n[lines 1-2 of 4; 2 more, so go on with start_line 3]")
	wantResult(t, box, "read_file", plan.Args{"path": "f", "start_line": "3", "end_line": 99}, "3\tc\n4\td\n[lines 3-4 of 4]")
	wantResult(t, box, "read_file", plan.Args{"path": "f", "start_line": nil}, "a\r\n\nc\nd")
	wantResult(t, box, "read_file", plan.Args{"path": "empty", "start_line": 0}, "[the file is empty]")
	wantResult(t, box, "read_file", plan.Args{"path": "large", "start_line": 524289}, "524289\tlast\n[lines 524289-524289 of 524289]")
	wantFailure(t, box, "read_file", plan.Args{"path": "large"}, "read it in pieces with start_line")
	wantFailure(t, box, "read_file", plan.Args{"path": "f", "start_line": 5}, "has no line 5: its last is 4")
	wantFailure(t, box, "read_file", plan.Args{"path": "f", "start_line": 3, "end_line": 2}, "before start_line")
	wantFailure(t, box, "read_file", plan.Args{"path": "binary", "start_line": 1}, "not UTF-8")
}

func TestFollowingTheNotesReadsTheWholeFile(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	var content strings.Builder
	for range 60 {
		content.WriteString(strings.Repeat([]string{"x", "€", "a😀"}[random.IntN(3)], random.IntN(1<<random.IntN(16))) + "\n")
	}
	content.WriteString(strings.Repeat("\n", 20_000) + strings.Repeat("y", maxLineBytes) + "\n")
	box, _ := project(t, map[string]string{"f": content.String()})
	number, next := regexp.MustCompile(`(?m)^\d+\t`), regexp.MustCompile(`start_line (\d+)(?: and start_column (\d+))?]$`)
	read := ""
	for args := (plan.Args{"path": "f", "start_line": 1}); ; {
		got, err := result(t, box, Call{Name: "read_file", Args: args})
		if must.Pass(t, err); len(got) > maxRangeBytes+200 {
			t.Fatalf("one piece has %d bytes", len(got))
		}
		read += number.ReplaceAllString(got[:strings.LastIndexByte(got, '[')], "")
		note := next.FindStringSubmatch(got)
		if note == nil {
			break
		}
		args = plan.Args{"path": "f", "start_line": note[1]}
		if note[2] != "" {
			read, args["start_column"] = strings.TrimSuffix(read, "\n"), note[2]
		}
	}
	if read != content.String() {
		t.Errorf("the pieces make %d bytes, and differ from the file's %d", len(read), content.Len())
	}
}
