package report

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"example.com/dagrun/internal/excerpt"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
)

// Logs says where the logs of a run are.
type Logs struct {
	Path  func(task string, undo bool) string
	Spans []journal.LogSpan
}

const (
	// logBudget is how many bytes of logs a report holds.
	logBudget = 16 << 20
	// maxLogLines bounds the memory that it takes to shorten one log.
	maxLogLines = 200_000
	// maxReadLine is how much is read of one line of a log that is being shortened.
	maxReadLine = 64 << 10
)

// taskLog is what a report keeps of one task's log.
type taskLog struct {
	part  *digest.Run
	task  *journal.Task
	path  string
	spans []journal.LogSpan
	// share is how many of its size bytes it may keep.
	size, share int64

	lines []excerpt.Line
	// phases gives the attempt or cleanup that begins at a line number, in order.
	phases []phase
}

type phase struct {
	line int
	name string
}

// plan finds the logs of tasks, which are those of run and of its undo, and divides logBudget among them.
func (l Logs) plan(run *digest.Run, tasks []*journal.Task) map[*journal.Task]*taskLog {
	logs := make(map[*journal.Task]*taskLog, len(tasks))
	var failed, others []*taskLog
	var othersSize int64
	for _, t := range tasks {
		log := &taskLog{part: run, task: t}
		if run.Task(t.Def.ID) != t {
			log.part = run.Undo
		}
		logs[t], log.path = log, l.Path(t.Def.ID, log.part != run)
		if info, err := os.Stat(log.path); err == nil {
			log.size = info.Size()
		}
		if slices.ContainsFunc(log.part.Attempts(t), func(a digest.Attempt) bool { return a.State != digest.Completed }) {
			failed = append(failed, log)
		} else {
			others, othersSize = append(others, log), othersSize+log.size
		}
	}
	for _, span := range l.Spans {
		part := run
		if span.Undo && run.Undo != nil {
			part = run.Undo
		}
		if log := logs[part.Task(span.Task)]; log != nil {
			log.spans = append(log.spans, span)
		}
	}
	spent := divide(failed, logBudget-min(othersSize, logBudget/4))
	divide(others, logBudget-spent)
	return logs
}

// divide gives each log an equal share of budget, and passes on to the larger ones what the smaller do not need.
func divide(logs []*taskLog, budget int64) (spent int64) {
	slices.SortFunc(logs, func(a, b *taskLog) int { return cmp.Compare(a.size, b.size) })
	for i, log := range logs {
		log.share = min(log.size, (budget-spent)/int64(len(logs)-i))
		spent += log.share
	}
	return spent
}

// load reads the log within its share. Without a log it takes the excerpt that the journal has.
func (l *taskLog) load() {
	if l.size == 0 {
		l.lines = excerpt.Split(l.task.Tail)
	} else if err := l.read(); err != nil {
		l.lines = excerpt.Split(fmt.Sprintf("[the log could not be read: %v]\n%s", err, l.task.Tail))
	}
	for i := range l.lines {
		l.lines[i].Text = cleanLine(excerpt.LastDraw(l.lines[i].Text))
	}
}

func cleanLine(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return cleanText(text)
	}
	return text
}

func (l *taskLog) read() error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	whole := func() io.Reader { return io.NewSectionReader(file, 0, l.size) }
	if l.size <= l.share {
		return l.scan(whole(), int(l.size), func(line excerpt.Line) { l.lines = append(l.lines, line) })
	}
	var count lineCounter
	if _, err := io.Copy(&count, whole()); err != nil {
		return err
	}
	limit := int(min(float64(count+1)*float64(l.share)/float64(l.size), maxLogLines))
	collector := excerpt.NewCollector(limit)
	if err := l.scan(whole(), maxReadLine, collector.Add); err != nil {
		return err
	}
	// The lines that were kept may be longer than the average.
	for l.lines = collector.Lines(); limit > 1 && sizeOf(l.lines) > l.share; l.lines = excerpt.Of(l.lines, limit) {
		limit = int(0.95 * float64(limit) * float64(l.share) / float64(sizeOf(l.lines)))
	}
	return nil
}

// scan passes on each line with its stream, and notes where each phase begins. A line ends where its span does.
func (l *taskLog) scan(log io.Reader, maxLine int, add func(excerpt.Line)) error {
	reader, number := bufio.NewReaderSize(nil, min(maxLine, maxReadLine)), 0
	spans := slices.Concat([]journal.LogSpan{{}}, l.spans, []journal.LogSpan{{Offset: l.size}})
	for i, span := range spans[:len(spans)-1] {
		reader.Reset(io.LimitReader(log, spans[i+1].Offset-span.Offset))
		if name := l.part.PhaseAt(l.task, span.Time); i > 0 && (len(l.phases) == 0 || l.phases[len(l.phases)-1].name != name) {
			l.phases = append(l.phases, phase{number + 1, name})
		}
		for {
			text, err := readLine(reader, maxLine)
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			number++
			add(excerpt.Line{Text: text, Stderr: span.Stderr, Number: number})
		}
	}
	return nil
}

// readLine returns about the first limit bytes of the next line.
func readLine(reader *bufio.Reader, limit int) (string, error) {
	var line []byte
	for {
		piece, more, err := reader.ReadLine()
		if err != nil && line == nil {
			return "", err
		}
		if len(line) < limit {
			line = append(line, piece...)
		}
		if !more {
			return string(line), nil
		}
	}
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}

func sizeOf(lines []excerpt.Line) (size int64) {
	for _, line := range lines {
		size += int64(len(line.Text)) + 1
	}
	return size
}
