package journal

import (
	"bytes"
	"io"
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/scheduler"
)

const (
	spansFile = "spans.jsonl"
	// maxSpans bounds the spans of one attempt. The rest of its output counts as stdout.
	maxSpans = 10_000
)

// LogSpan is a stretch of a log that came from one stream of one attempt. It lasts until the next span of that log.
type LogSpan struct {
	Task   string    `json:"task"`
	Undo   bool      `json:"undo,omitzero"`
	Offset int64     `json:"offset,omitzero"`
	Stderr bool      `json:"stderr,omitzero"`
	Time   time.Time `json:"time"`
}

// LogSpans returns the spans of a run's logs, oldest first. They are only for display, and may be missing.
func (s Store) LogSpans(runID string) (spans []LogSpan) {
	text, _ := os.ReadFile(s.runFile(runID, spansFile))
	for line := range bytes.Lines(text) {
		var span LogSpan
		if json.Unmarshal(line, &span) == nil {
			spans = append(spans, span)
		}
	}
	return spans
}

// spanState is the stream of a log's latest span, and how many spans the attempt has had.
type spanState struct {
	stderr bool
	count  int
}

// noteSpan starts a span if the output that is about to be written to file needs one.
func (l *logs) noteSpan(file *os.File, e *scheduler.Event) {
	key := logKey{e.Task, e.Undo}
	state := l.spanStates[key]
	stderr := e.Stream == "stderr" && state.count < maxSpans
	if state.count > 0 && state.stderr == stderr {
		return
	}
	l.spanStates[key] = spanState{stderr, state.count + 1}
	if offset, err := file.Seek(0, io.SeekEnd); err == nil {
		line, _ := json.Marshal(LogSpan{e.Task, e.Undo, offset, stderr, e.Time}, lenient)
		l.spans = append(append(l.spans, line...), '\n')
	}
}

// writeSpans keeps the spans for the next call if their file cannot be opened.
func (l *logs) writeSpans() {
	if len(l.spans) == 0 {
		return
	}
	if file, err := os.OpenFile(l.store.runFile(l.runID, spansFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, privateFile); err == nil {
		_, _ = file.Write(l.spans)
		_ = file.Close()
		l.spans = nil
	}
}
