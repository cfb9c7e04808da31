package report

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/term"
)

// OpenLog opens what a task printed. For a task with no log its error is fs.ErrNotExist.
type OpenLog = func(task string) (io.ReadCloser, error)

// Write writes a run as "html", "junit" or "trace". open may be nil, to leave logs out.
func Write(w io.Writer, run *journal.Run, format string, open OpenLog) error {
	write, ok := map[string]func(io.Writer, *journal.Run, OpenLog) error{
		"html": writeHTML, "junit": writeJUnit, "trace": writeTrace,
	}[format]
	if !ok {
		return fmt.Errorf("%q is not a report format; use html, junit or trace", format)
	}
	return buffered(w, func(w io.Writer) error { return write(w, run, open) })
}

// A report holds the end of each log. Tasks share logBudget, within these bounds on one log.
const (
	logBudget = 16 << 20
	minLog    = 1 << 10
	maxLog    = 256 << 10
)

// logOf returns the cleaned end of a task's log. An unreadable log gives a note, not an error.
func logOf(run *journal.Run, t *journal.Task, open OpenLog) string {
	if open == nil {
		return cleanText(t.Tail)
	}
	limit := min(max(logBudget/len(run.Tasks), minLog), maxLog)
	if t.Error != "" {
		limit = max(limit, maxLog/16)
	}
	text, err := readEnd(open, t.Def.ID, limit)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		text = t.Tail
	case err != nil:
		text = fmt.Sprintf("[the log could not be read: %v]\n%s", err, t.Tail)
	}
	return cleanText(text)
}

func readEnd(open OpenLog, task string, limit int) (string, error) {
	log, err := open(task)
	if err != nil {
		return "", err
	}
	defer log.Close()
	end := &tailBuffer{limit: limit}
	size, err := io.Copy(end, log)
	text := end.text[max(len(end.text)-limit, 0):]
	if cut := size - int64(len(text)); cut > 0 {
		return fmt.Sprintf("[%d earlier bytes are left out; dagrun logs has them]\n%s", cut, text), err
	}
	return string(text), err
}

// tailBuffer keeps at least the last limit bytes written to it.
type tailBuffer struct {
	limit int
	text  []byte
}

func (e *tailBuffer) Write(p []byte) (int, error) {
	if len(e.text) > 2*e.limit {
		e.text = append(e.text[:0], e.text[len(e.text)-e.limit:]...)
	}
	e.text = append(e.text, p...)
	return len(p), nil
}

// cleanText drops control sequences, and keeps line breaks.
func cleanText(text string) string {
	var clean strings.Builder
	w := term.CleanWriter(&clean)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return clean.String()
}
