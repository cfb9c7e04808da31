package term

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCleanLeavesOnlyText(t *testing.T) {
	for text, want := range map[string]string{
		"plain, and long enough for the fast path": "plain, and long enough for the fast path",
		"héllo 世界":                             "héllo 世界",
		"a\nb\r\nc\rd\te\n":                    "a b c d e",
		"\x1b[2J\x1b[1;1H\x1b[31mred\x1b[?25l": "red",
		"\x1b]0;title\aa\x1b]52;c;aGk=\x1b\\b": "ab",
		"\x1b]never ended":                     "]never ended",
		"\x1bc\x1b(0a\b\x00\x7f":               "a",
		"\u009b2J \x9b2J":                      "2J \ufffd2J",
		"a\u202eb\u2066c":                      "abc",
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestColourEndsWithItsLine(t *testing.T) {
	got := string(appendLines(nil, "> ", "\x1b[31mred\x1b[2K\nplain\x1b[>4;2m", true))
	if want := "> \x1b[31mred\x1b[0m\n> plain\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoControlSurvivesRandomText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\x1b", "[", "]", "m", "\\", "\r", "\xc2", "\x9b", "\xe2\x80", "\xae", "\xff", "\x7f", "12345678", "é"}
	for range 20000 {
		var text string
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))] + string([]byte{byte(random.Uint32())})[:random.IntN(2)]
		}
		for _, got := range []string{Clean(text), visible(text)} {
			if !utf8.ValidString(got) || strings.ContainsFunc(got, isControl) {
				t.Fatalf("%q became %q", text, got)
			}
		}
	}
}

func TestCleanWriterIgnoresWhereWritesAreCut(t *testing.T) {
	const text, want = "é世\x1b[31mred\x1b[0m\r\nnext\rlast\x1b[", "é世red\nnext\nlast["
	for cut := range len(text) {
		var got strings.Builder
		w := CleanWriter(&got)
		_, _ = w.Write([]byte(text[:cut]))
		_, _ = w.Write([]byte(text[cut:]))
		if err := w.Close(); err != nil || got.String() != want {
			t.Errorf("cut at %d: got %q, %v", cut, got.String(), err)
		}
	}
}
