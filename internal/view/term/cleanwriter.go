package term

import (
	"bytes"
	"io"
	"os"
	"unicode/utf8"
)

// CleanWriter returns a writer that passes text on to w without its control sequences.
// Colours pass when w is a colour terminal. Close writes what is left, and leaves w open.
func CleanWriter(w io.Writer) io.WriteCloser {
	return &cleanWriter{w: w, colour: styleOf(w, os.Getenv).colour}
}

type cleanWriter struct {
	w              io.Writer
	colour         bool
	pending, clean []byte
}

func (c *cleanWriter) Write(p []byte) (int, error) {
	c.pending = append(c.pending, p...)
	return len(p), c.pass(wholePrefix(c.pending))
}

func (c *cleanWriter) Close() error { return c.pass(len(c.pending)) }

func (c *cleanWriter) pass(n int) error {
	c.clean = appendText(c.clean[:0], string(c.pending[:n]), c.colour)
	c.pending = append(c.pending[:0], c.pending[n:]...)
	_, err := c.w.Write(c.clean)
	return err
}

// wholePrefix leaves out a last character, sequence or line ending that the next write may complete.
func wholePrefix(text []byte) int {
	from := max(bytes.LastIndexByte(text, '\n')+1, len(text)-maxSequence)
	if i := bytes.LastIndexByte(text[from:], escape); i >= 0 && sequenceLength(string(text[from+i:])) == 1 {
		return from + i
	}
	for i := len(text) - 1; i >= from; i-- {
		if utf8.RuneStart(text[i]) {
			if text[i] == '\r' || !utf8.FullRune(text[i:]) {
				return i
			}
			break
		}
	}
	return len(text)
}
