package planedit

import (
	"bytes"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// encodeLike returns text, whose lines end in "\n", with the encoding and line ends of old.
func encodeLike(old []byte, text string) ([]byte, error) {
	charset := encoding.Nop
	switch {
	case bytes.HasPrefix(old, []byte("\xef\xbb\xbf")):
		charset = unicode.UTF8BOM
	case bytes.HasPrefix(old, []byte("\xff\xfe")):
		charset = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(old, []byte("\xfe\xff")):
		charset = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	oldText, err := charset.NewDecoder().String(string(old))
	if err != nil {
		return nil, err
	}
	if strings.Contains(oldText, "\r\n") {
		text = withLineEnds(oldText, text)
	}
	return charset.NewEncoder().Bytes([]byte(text))
}

// withLineEnds keeps the end of each unchanged line, since a file may mix them. New lines end in "\r\n".
func withLineEnds(old, text string) string {
	oldLines := slices.Collect(strings.Lines(old))
	plain := strings.ReplaceAll(old, "\r\n", "\n")
	linesBefore := func(offset int) int { return len(slices.Collect(strings.Lines(plain[:offset]))) }
	var out strings.Builder
	next := 0
	for _, edit := range udiff.Lines(plain, text) {
		out.WriteString(strings.Join(oldLines[next:linesBefore(edit.Start)], ""))
		out.WriteString(strings.ReplaceAll(edit.New, "\n", "\r\n"))
		next = linesBefore(edit.End)
	}
	return out.String() + strings.Join(oldLines[next:], "")
}
