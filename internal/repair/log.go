package repair

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"example.com/dagrun/internal/excerpt"
)

// eachLogLine visits the lines of the failed task's log, or else of what the incident has of it.
func (in *Investigation) eachLogLine(visit func(line string) bool) {
	var log io.Reader = strings.NewReader(in.incident.Tail)
	if file, err := os.Open(in.logPath); err == nil {
		defer file.Close()
		log = file
	}
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadString('\n')
		if line == "" || !visit(strings.TrimSuffix(line, "\n")) || err != nil {
			return
		}
	}
}

func (in *Investigation) logExcerpt() string {
	log := excerpt.NewCollector(shownLines)
	in.eachLogLine(func(line string) bool { log.Add(excerpt.Line{Text: line}); return true })
	return excerpt.Text(log.Lines())
}

func (in *Investigation) readLog(start int) string {
	const pieceBytes = 16 << 10
	var piece strings.Builder
	number := 0
	in.eachLogLine(func(line string) bool {
		if number++; piece.Len() > pieceBytes {
			fmt.Fprintf(&piece, "[the log goes on at line %d]", number)
			return false
		}
		if number >= start {
			fmt.Fprintf(&piece, "%d\t%s\n", number, line)
		}
		return true
	})
	return cmp.Or(piece.String(), fmt.Sprintf("The log has %d lines.", number))
}
