package llm

import (
	"slices"
	"strings"
	"testing"
)

func TestFindJSON(t *testing.T) {
	for reply, want := range map[string]string{
		`{"a":1}`:                              `{"a":1}`,
		"Here:\n```json\n{ \"a\":1}\n```\nOK":  `{ "a":1}`,
		`Use ${{ x }} and {b}: {"a":"}"} done`: `{"a":"}"}`,
		"try {\"b\":2}</think>\n{\"a\":1}":     `{"a":1}`,
		`{"a":"</think>"}`:                     `{"a":"</think>"}`,
		`{"tasks":[{"id":"a"},{"id":`:          "",
		`{"a":1,"a":2}`:                        "",
		"no":                                   "",
	} {
		if got, err := FindJSON(reply); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %s, %v", reply, got, err)
		}
	}
}

func FuzzThinkFilter(f *testing.F) {
	for _, seed := range []string{"a <think>b</think>", " <think>a</think>\n<think></think> b", "<thin", "<think>a</thin"} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, reply string, size uint8) {
		want := strings.TrimLeft(reply, whitespace)
		for strings.HasPrefix(want, thinkOpen) {
			_, want, _ = strings.Cut(want, thinkClose)
			want = strings.TrimLeft(want, whitespace)
		}
		var filter thinkFilter
		var got string
		for piece := range slices.Chunk([]byte(reply), int(size)+1) {
			got += filter.pass(string(piece))
		}
		if got += filter.rest(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
