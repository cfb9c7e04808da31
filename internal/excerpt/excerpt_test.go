package excerpt

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/dagrun/internal/must"
)

// noise is n harmless lines, most of which have the word "error" in them.
func noise(n int) string {
	forms := []string{
		"   Compiling thiserror v1.0.%d", "gcc -Werror -c src/error%d.c", "checked %d files, 0 errors", "--- PASS: TestError/%d (0.00s)",
		"level=error msg=\"retrying request %d\"", "copied error page %d", "a.c:%d:1: warning: ignoring error: unused",
	}
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, forms[i%len(forms)]+"\n", i)
	}
	return text.String()
}

// The files in testdata are what the real tools printed.
func TestShowsTheErrorsOfRealTools(t *testing.T) {
	for tool, wanted := range map[string][]string{
		"npm-ci":     {"can only install packages when", "Missing: left@1.3.0 from lock file"},
		"go-test":    {"run `make fixtures` first", "--- FAIL: TestCatalog", "got status 200, want 404"},
		"pytest":     {"E       assert 11 == 12", "FAILED test_cart.py::test_total"},
		"make":       {"error5.c:2:9: error: 'totl' undeclared", "return totl;", "make: ***"},
		"cargo":      {"error[E0308]: mismatched types", "--> src/main.rs:1", "expected `u32`, found `&str`"},
		"tsc":        {"error TS2322"},
		"tsc-pretty": {"is not assignable to type", "const total"},
	} {
		log, err := os.ReadFile("testdata/" + tool + ".txt")
		must.Pass(t, err)
		for _, around := range []int{0, 500} {
			text := Text(Of(Split(noise(around)+string(log)+noise(around)), 30))
			t.Logf("%s among %d lines:\n%s", tool, 2*around, text)
			for _, want := range wanted {
				if !strings.Contains(text, want) {
					t.Errorf("%s among %d lines: %q is missing", tool, 2*around, want)
				}
			}
		}
	}
}

func TestIsError(t *testing.T) {
	for _, line := range []string{
		"   Compiling thiserror v1.0.1", "gcc -Werror -c error.c", "Found 0 errors", "--- PASS: TestError (0.00s)", "errors: 0",
		"test error::tests::parse ... ok", "test_a.py::test_error PASSED", "12:30:01: started", "a.c:1:1: warning: ignoring error: x",
	} {
		if IsError(line) {
			t.Errorf("%q counts as an error", line)
		}
	}
	for _, line := range slices.Concat(causes, diagnosticPrefixes, []string{
		"./a.go:3:2: undefined: x", "ValueError: bad", "\x1b[31merror\x1b[0m: no", "2027-01-01 ERROR db is down",
		"fatal: not a git repository", "panic: oh", "FATAL x", "CRITICAL x", "java.io.IOException: closed",
	}) {
		if !IsError(line + "x") {
			t.Errorf("%q does not count as an error", line)
		}
	}
}

func TestKeepsTheStartAndTheEndOfEachStream(t *testing.T) {
	c := NewCollector(10)
	c.AddText("begin\n"+strings.Repeat("out\n", 100), false)
	c.AddText("the disk is read-only\n", true)
	c.AddText(strings.Repeat("out\n", 100)+"10%\r100%\r\n", false)
	want := "begin\n[... 100 lines left out]\nthe disk is read-only\n[... 93 lines left out]\n" + strings.Repeat("out\n", 7) + "100%"
	must.Equal(t, Text(c.Lines()), want)
	must.Equal(t, c.Lines()[2], Line{Text: "the disk is read-only", Stderr: true, Number: 102})
}

func TestEveryLineIsShownOrCounted(t *testing.T) {
	texts := []string{"plain", "error: no", "it failed", "ERROR x", strings.Repeat("é", 1000), ""}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		lines, limit := make([]Line, random.IntN(200)), 1+random.IntN(40)
		for i := range lines {
			lines[i] = Line{Text: texts[random.IntN(len(texts))] + string(rune('a'+random.IntN(26))), Stderr: random.IntN(5) == 0}
		}
		first := Of(lines, limit)
		for limit, excerpt := range map[int][]Line{limit: first, limit / 2: Of(Split(Text(first)), limit/2)} {
			at, shown := 0, 0
			for _, line := range excerpt {
				if at += max(line.Cut, 1); line.Cut == 0 {
					shown++
					must.Equal(t, line.Number, at)
					must.Equal(t, line.Text, clip(lines[at-1].Text))
					must.Equal(t, len(line.Text) <= maxLineBytes && utf8.ValidString(line.Text), true)
				}
			}
			must.Equal(t, at, len(lines))
			must.Equal(t, shown, min(max(limit, 1), len(lines)))
		}
	}
}

func TestChunksGiveTheSameExcerptAsLines(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		byChunk, byLine := NewCollector(8), NewCollector(8)
		for range 10 {
			var chunk strings.Builder
			stderr := random.IntN(3) == 0
			for range random.IntN(40) {
				text := []string{"E   no", "", fmt.Sprint(random.Int())}[min(random.IntN(60), 2)]
				chunk.WriteString(text + "\n")
				byLine.Add(Line{Text: text, Stderr: stderr})
			}
			byChunk.AddText(chunk.String(), stderr)
		}
		must.Equal(t, fmt.Sprint(byChunk.Lines()), fmt.Sprint(byLine.Lines()))
	}
}

func TestAHugeLiveLogKeepsItsFirstAndLastErrorsAndCountsEveryLine(t *testing.T) {
	const chunkLines, chunks = 1000, 220
	filler := strings.Repeat(strings.Repeat("x", 99)+"\n", chunkLines)
	live := NewLive(30)
	for i := range chunks {
		text := map[int]string{1: "error: early\n", chunks - 2: "error: late\n"}[i]
		live.AddText(text+filler, false)
	}
	lines, total := live.Lines(), 0
	for _, line := range lines {
		total += max(line.Cut, 1)
	}
	if text := Text(lines); total != chunkLines*chunks+2 || !strings.Contains(text, "error: early") || !strings.Contains(text, "error: late") {
		t.Errorf("%d lines are shown or counted in:\n%s", total, text)
	}
}

func BenchmarkCollector(b *testing.B) {
	for name, text := range map[string]string{
		"plain": strings.Repeat("downloaded package number 12345 to the local cache in 12ms\n", 1000), "suspect": noise(1000),
	} {
		b.Run(name, func(b *testing.B) {
			c := NewCollector(30)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				c.AddText(text, false)
			}
		})
	}
}
