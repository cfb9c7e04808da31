package term

import (
	"fmt"
	"io"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

const (
	maxDiagnostics = 50
	// sourceWindow is how many characters of a long line are shown on each side of the caret.
	sourceWindow = 60
)

// Diagnostics writes problems as a compiler would.
func Diagnostics(w io.Writer, diagnostics []plan.Diagnostic) error {
	p := newPage(w)
	for _, d := range diagnostics[:min(len(diagnostics), maxDiagnostics)] {
		colour := red
		if d.Severity == plan.Warning {
			colour = yellow
		}
		first, rest, _ := strings.Cut(d.Message, "\n")
		p.line(p.paint(bold, place(d.File, d.Line, d.Column)), p.paint(colour+";"+bold, string(d.Severity)+":"),
			visible(first), p.paint(dim, "["+d.Code+"]"))
		p.text = appendLines(p.text, "    ", rest, false)
		p.source(d.Source, d.Line, d.Column, colour)
		for _, note := range d.Notes {
			p.line(" ", place(note.File, note.Line, note.Column), p.paint(cyan, "note:"), visible(note.Message))
			p.source(note.Source, note.Line, note.Column, cyan)
		}
	}
	if more := len(diagnostics) - maxDiagnostics; more > 0 {
		p.line("and", digest.Count(more, "more problem")+"; dagrun validate --json lists them all")
	}
	return p.writeTo(w)
}

func place(file string, line, column int) string {
	where := Clean(file)
	for _, n := range []int{line, column} {
		if n <= 0 {
			break
		}
		where = fmt.Sprintf("%s:%d", where, n)
	}
	if where == "" {
		return ""
	}
	return strings.TrimPrefix(where, ":") + ":"
}

// source shows a line with a caret under a column, which counts characters from 1.
func (p *page) source(text string, line, column int, colour ink) {
	if text == "" {
		return
	}
	text = strings.TrimRight(text, "\r\n")
	from := skip(text, 0, column-1-sourceWindow)
	at := skip(text, from, min(column-1, sourceWindow))
	to := skip(text, at, sourceWindow)
	show := func(part string) string { return visible(strings.ReplaceAll(part, "\t", " ")) }
	before, after := show(text[from:at]), show(text[at:to])
	if from > 0 {
		before = "…" + before
	}
	if to < len(text) {
		after += "…"
	}
	number := fmt.Sprintf("%5d", line)
	p.line(p.paint(dim, number+" |"), before+after)
	if column > 0 {
		p.line(p.paint(dim, pad("", len(number))+" |"), pad("", displaywidth.String(before))+p.paint(colour, "^"))
	}
}

// skip returns the offset that lies some characters past another.
func skip(text string, offset, characters int) int {
	for i := range text[offset:] {
		if characters--; characters < 0 {
			return offset + i
		}
	}
	return len(text)
}
