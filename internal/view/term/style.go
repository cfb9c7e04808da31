package term

import (
	"io"
	"os"
	"strings"
	"time"

	"github.com/clipperhouse/displaywidth"
	xterm "golang.org/x/term"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

// ink is an ANSI colour or style code.
type ink string

const (
	plain   ink = ""
	bold    ink = "1"
	dim     ink = "2"
	red     ink = "31"
	green   ink = "32"
	yellow  ink = "33"
	blue    ink = "34"
	magenta ink = "35"
	cyan    ink = "36"
)

// style is what a destination can show.
type style struct {
	// terminal is nil when the destination is not one.
	terminal *os.File
	colour   bool
}

func styleOf(w io.Writer, getenv func(string) string) style {
	file, _ := w.(*os.File)
	if !isTerminal(file) {
		return style{}
	}
	return style{terminal: file, colour: getenv("NO_COLOR") == "" && getenv("TERM") != "dumb"}
}

func isTerminal(file *os.File) bool { return file != nil && xterm.IsTerminal(int(file.Fd())) }

// size queries the terminal each time, so a resize needs no signal handler.
func (s style) size() (columns, rows int) {
	if s.terminal != nil {
		if columns, rows, err := xterm.GetSize(int(s.terminal.Fd())); err == nil && columns > 0 && rows > 0 {
			return columns, rows
		}
	}
	return 80, 24
}

func (s style) paint(colour ink, text string) string {
	if !s.colour || colour == plain || text == "" {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + reset
}

// mark is the sign of a status. Each has its own shape, for screens with no colour.
func (s style) mark(status plan.Status) string {
	switch status {
	case plan.Completed:
		return s.paint(green, "✓")
	case plan.Failed:
		return s.paint(red, "✗")
	case plan.Replaced:
		return s.paint(magenta, "↻")
	case journal.Undone:
		return s.paint(magenta, "↩")
	case journal.PartlyUndone:
		return s.paint(red, "↩")
	case plan.InProgress, journal.Running:
		return s.paint(cyan, "▸")
	case plan.Cancelled, plan.Blocked, journal.Crashed:
		return s.paint(yellow, "■")
	case plan.Skipped:
		return s.paint(dim, "-")
	}
	return s.paint(dim, "·")
}

// stateMarks gives the status whose mark stands for each state of a task.
var stateMarks = map[digest.State]plan.Status{
	digest.Completed: plan.Completed, digest.UpToDate: plan.Completed, digest.Repaired: plan.Replaced, digest.Skipped: plan.Skipped,
	digest.Restored: plan.Completed, digest.Running: plan.InProgress, digest.Interrupted: plan.Cancelled, digest.Failed: plan.Failed,
	digest.Cancelled: plan.Cancelled, digest.Blocked: plan.Blocked, digest.Up: plan.InProgress,
}

// fit cuts clean text to a number of columns.
func fit(text string, columns int) string {
	if columns < 1 {
		return ""
	}
	return displaywidth.TruncateString(text, columns, "…")
}

func pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(columns-displaywidth.String(text), 0))
}

func elapsed(d time.Duration) string { return plan.Duration(d).String() }

// page gathers lines of text for one destination.
type page struct {
	style
	text []byte
}

func newPage(w io.Writer) *page { return &page{style: styleOf(w, os.Getenv)} }

// line adds parts that are already clean, with spaces between those that are not empty.
func (p *page) line(parts ...string) {
	start := len(p.text)
	for _, part := range parts {
		if part != "" && len(p.text) > start {
			p.text = append(p.text, ' ')
		}
		p.text = append(p.text, part...)
	}
	p.text = append(p.text, '\n')
}

// quote adds any text behind a margin, so that it cannot pass for dagrun's own.
func (p *page) quote(text string) {
	p.text = appendLines(p.text, p.paint(dim, "  │ "), text, p.colour)
}

func (p *page) writeTo(w io.Writer) error {
	_, err := w.Write(p.text)
	return err
}
