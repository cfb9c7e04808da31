package secret

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func chunksOf(m *Masker, text string, writeSize int) (chunks []string) {
	w := m.Lines(func(chunk []byte) { chunks = append(chunks, string(chunk)) })
	for piece := range slices.Chunk([]byte(text), writeSize) {
		_, _ = w.Write(piece)
		clear(piece) // a writer may reuse its buffer
	}
	w.Close()
	return chunks
}

func checkStream(t *testing.T, text, first, second string, writeSize int) {
	t.Helper()
	m := masking(first, second)
	var everywhere []span
	for form := range m.index.forms {
		for at := range len(text) {
			if strings.HasPrefix(text[at:], form) {
				everywhere = append(everywhere, span{at, at + len(form)})
			}
		}
	}
	want := string(appendMasked(nil, text, join(everywhere)))
	if got := m.Mask(text); got != want {
		t.Fatalf("Mask(%q) of %q and %q = %q, want %q", text, first, second, got, want)
	}
	chunks := chunksOf(m, text, writeSize)
	if got := strings.Join(chunks, ""); got != want {
		t.Fatalf("stream %q of %q and %q by %d = %q, want %q", text, first, second, writeSize, got, want)
	}
	for i, chunk := range chunks {
		if i < len(chunks)-1 && !strings.HasSuffix(chunk, "\n") {
			t.Fatalf("chunk %d of %q is not whole lines", i, chunks)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add("x ab\ncd y\nab\nc", "ab\ncd", "y\na", uint8(0))
	f.Add("a long secret value\na long secret", "a long secret value", "secret", uint8(6))
	f.Fuzz(func(t *testing.T, text, first, second string, writeSize uint8) {
		checkStream(t, text, first, second, int(writeSize)+1)
	})
}

func TestLinesAgreeWithMask(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		text := make([]byte, 120)
		for i := range text {
			text[i] = "aaab\n"[random.IntN(5)]
		}
		part := func() string { return string(text[random.IntN(70):][:1+random.IntN(1+random.IntN(49))]) }
		checkStream(t, string(text), part(), part(), 1+random.IntN(40))
	}
}

func TestLinesAreNotHeldBack(t *testing.T) {
	var got string
	w := masking("one\ntwo").Lines(func(chunk []byte) { got += string(chunk) })
	for _, step := range [][2]string{{"a\nb\nc", "a\nb\n"}, {"\none\n", "a\nb\nc\n"}, {"three\n", "a\nb\nc\none\nthree\n"}} {
		if _, _ = w.Write([]byte(step[0])); got != step[1] {
			t.Fatalf("after %q got %q, want %q", step[0], got, step[1])
		}
	}
}

func TestLongLines(t *testing.T) {
	const value = "straddling-secret"
	m := masking(value)
	for _, writeSize := range []int{4097, 8 << 20} {
		text := strings.Repeat("x", maxLine-5) + value + strings.Repeat("€", maxLine/2) + "\nend"
		chunks := chunksOf(m, text, writeSize)
		if strings.Join(chunks, "") != m.Mask(text) {
			t.Errorf("writes of %d: the text changed", writeSize)
		}
		for _, chunk := range chunks {
			if len(chunk) > maxLine+1 || !utf8.ValidString(chunk) {
				t.Errorf("writes of %d: bad chunk of %d bytes", writeSize, len(chunk))
			}
		}
		if chunks := chunksOf(m, strings.Repeat("x", maxLine)+"\n", writeSize); len(chunks) != 1 {
			t.Errorf("writes of %d: a line at the limit came in %d pieces", writeSize, len(chunks))
		}
	}
}

func TestEndlessSecretNeedsBoundedMemory(t *testing.T) {
	var got []byte
	w := masking("a\na").Lines(func(chunk []byte) { got = append(got, chunk...) })
	for range 6 {
		_, _ = w.Write(bytes.Repeat([]byte("a\n"), maxLine/4))
		if held := len(w.(*lines).pending); held > 2*maxLine {
			t.Fatalf("holds %d bytes", held)
		}
	}
	if w.Close(); string(got) != "***\n" {
		t.Errorf("got %.40q", got)
	}
}

func BenchmarkLines(b *testing.B) {
	block := bytes.Repeat([]byte("2027-01-02 compiling example.com/some/package with 12 files ok\n"), 4100)
	for name, m := range map[string]*Masker{
		"none":   masking(),
		"tokens": masking("ghp_0123456789abcdefghijklmnopqrstuvwxyz", "sk-proj-ZYXWVUTSRQPONMLKJIHGFEDCBA987654", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
		"short":  masking("passw0rd", "hunter2"),
	} {
		b.Run(name, func(b *testing.B) {
			w := m.Lines(func([]byte) {})
			b.SetBytes(int64(len(block)))
			for b.Loop() {
				_, _ = w.Write(block)
			}
		})
	}
}
