package decompose

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/plan"
)

func seedReplies(f *testing.F, add func(string)) {
	f.Helper()
	for _, seed := range []string{
		graph("a", "b:a"),
		`{"reasoning":{"tasks":[{"id":"no"}]},"x":"tasks","y":[{}],"tasks":[1,[{}],{"id":"a\"}\\","subtasks":[{"id":"b"}]}],"tasksx":[{}]}`,
		"Here \"it is:\n```json\n{\"tasks\":[{\"id\":\"a\"},{\"id\":",
		`{"decision":"fix","tasks":[{"id":"a","tool":"restart","args":"{\"wait\":null}","fallback":{"id":"b","Origin":{}}}],"update":[{"id":"c"}],"remove":[1]}`,
	} {
		add(seed)
	}
}

func FuzzEntryScanner(f *testing.F) {
	seedReplies(f, func(seed string) { f.Add(seed, uint8(2)) })
	f.Fuzz(func(t *testing.T, reply string, size uint8) {
		var atOnce, inPieces entryScanner
		found := atOnce.scan(reply)
		var pieces [][]byte
		for piece := range slices.Chunk([]byte(reply), int(size)+1) {
			pieces = append(pieces, inPieces.scan(string(piece))...)
		}
		if !slices.EqualFunc(found, pieces, bytes.Equal) {
			t.Fatalf("at once %q, in pieces %q", found, pieces)
		}
		var whole struct {
			Tasks []jsontext.Value `json:"tasks"`
		}
		// A key spelt with escapes gets no preview, which does no harm.
		if json.Unmarshal([]byte(reply), &whole) != nil || strings.Contains(reply, `\u`) {
			return
		}
		want := slices.DeleteFunc(whole.Tasks, func(entry jsontext.Value) bool { return entry.Kind() != '{' })
		if !slices.EqualFunc(found, want, func(a []byte, b jsontext.Value) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("found %q, want %q", found, want)
		}
	})
}

func FuzzReadPatch(f *testing.F) {
	seedReplies(f, func(seed string) { f.Add(seed) })
	planner := &Planner{Tools: testTools()}
	f.Fuzz(func(t *testing.T, reply string) {
		patch, problems := planner.readPatch(jsontext.Value(reply))
		if problems != nil {
			return
		}
		for _, task := range slices.Concat(patch.Tasks, patch.Update) {
			task.Walk(func(task *plan.Task) {
				if task.Origin != nil || task.ID == "" {
					t.Fatalf("accepted %s", asJSON(task))
				}
			})
		}
	})
}
