package term

import (
	"fmt"
	"io"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/internal/report/digest"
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
		if d.Severity == "warning" {
			colour = yellow
		}
		first, rest, _ := strings.Cut(d.Message, "\n")
		p.line(p.paint(bold, place(d.File, d.Line, d.Column)), p.paint(colour+";"+bold, string(d.Severity)+":"),
			visible(first), p.paint(dim, "["+string(d.Code)+"]"))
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
	characters := []rune(strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\t", " "))
	at := min(max(column-1, 0), len(characters))
	from, to := max(at-sourceWindow, 0), min(at+sourceWindow, len(characters))
	before, after := visible(string(characters[from:at])), visible(string(characters[at:to]))
	if from > 0 {
		before = "…" + before
	}
	if to < len(characters) {
		after += "…"
	}
	number := fmt.Sprintf("%5d", line)
	p.line(p.paint(dim, number+" |"), before+after)
	if column > 0 {
		p.line(p.paint(dim, pad("", len(number))+" |"), pad("", displaywidth.String(before))+p.paint(colour, "^"))
	}
}
