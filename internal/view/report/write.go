package report

import (
	"fmt"
	"io"
	"strings"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
)

// Write writes a run as "html", "junit" or "trace".
func Write(w io.Writer, run *digest.Run, format string, logs Logs) error {
	write, ok := map[string]func(io.Writer, *digest.Run, Logs) error{
		"html": writeHTML, "junit": writeJUnit, "trace": writeTrace,
	}[format]
	if !ok {
		return fmt.Errorf("%q is not a report format; use html, junit or trace", format)
	}
	return buffered(w, func(w io.Writer) error { return write(w, run, logs) })
}

// LogsOf returns the logs of a run in a state folder.
func LogsOf(store journal.Store, runID string) Logs {
	return Logs{Path: func(task string, undo bool) string { return store.LogPath(runID, task, undo) }, Spans: store.LogSpans(runID)}
}

// cleanText drops control sequences, and keeps line breaks.
func cleanText(text string) string {
	var clean strings.Builder
	w := term.CleanWriter(&clean)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return clean.String()
}
