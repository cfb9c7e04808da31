package report

import (
	"cmp"
	"slices"
	"strings"

	"example.com/dagrun/internal/excerpt"
)

// block is a stretch of a log that is shown in one way. Class is "phase", "cut", or any of "stderr", "error" and "cause".
type block struct{ Class, Text string }

// blocks loads the log, and joins its lines into blocks.
func (l *taskLog) blocks() (blocks []block) {
	l.load()
	phases, cause := l.phases, l.cause()
	if len(phases) == 1 && len(l.task.Attempts) < 2 {
		phases = nil
	}
	var class string
	var text strings.Builder
	flush := func() {
		if text.Len() > 0 {
			blocks = append(blocks, block{class, text.String()})
			text.Reset()
		}
	}
	add := func(lineClass, line string) {
		if lineClass != class || lineClass == "phase" {
			flush()
		}
		class = lineClass
		text.WriteString(line + "\n")
	}
	for i, line := range l.lines {
		for ; len(phases) > 0 && phases[0].line <= line.Number; phases = phases[1:] {
			add("phase", cmp.Or(phases[0].name, "before the first attempt"))
		}
		if line.Cut > 0 {
			add("cut", excerpt.Text(l.lines[i:i+1]))
		} else {
			add(classOf(line, cause), line.Text)
		}
	}
	flush()
	l.lines = nil
	return blocks
}

// cause returns the number of the line that best explains the failure of the last attempt, or -1 if it did not fail.
func (l *taskLog) cause() int {
	attempts := l.task.Attempts
	if len(attempts) == 0 || attempts[len(attempts)-1].Error == "" {
		return -1
	}
	from, name := 0, l.part.PhaseAt(l.task, attempts[len(attempts)-1].Start)
	if i := slices.IndexFunc(l.phases, func(p phase) bool { return p.name == name }); i >= 0 {
		from = max(slices.IndexFunc(l.lines, func(line excerpt.Line) bool { return line.Number >= l.phases[i].line }), 0)
	}
	for _, line := range excerpt.Of(l.lines[from:], 1) {
		if line.Cut == 0 {
			return line.Number
		}
	}
	return -1
}

func classOf(line excerpt.Line, cause int) (class string) {
	if line.Stderr {
		class += " stderr"
	}
	if excerpt.IsError(line.Text) {
		class += " error"
	}
	if line.Number == cause {
		class += " cause"
	}
	return strings.TrimSpace(class)
}

// text loads the log as plain text.
func (l *taskLog) text() string {
	var text strings.Builder
	for _, b := range l.blocks() {
		if b.Class == "phase" {
			b.Text = "[" + strings.TrimSpace(b.Text) + "]\n"
		}
		text.WriteString(b.Text)
	}
	return text.String()
}
