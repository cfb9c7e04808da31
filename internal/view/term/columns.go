package term

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table prints aligned rows of text that may come from anywhere.
type Table struct {
	buffer  *bufio.Writer
	aligned *tabwriter.Writer
}

// NewTable returns a Table that writes to w once it is flushed.
func NewTable(w io.Writer) Table {
	buffer := bufio.NewWriter(w)
	return Table{buffer, tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)}
}

// Row adds a row.
func (t Table) Row(cells ...string) {
	for i := range cells {
		cells[i] = Clean(cells[i])
	}
	fmt.Fprintln(t.aligned, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// Flush writes the rows.
func (t Table) Flush() error { return errors.Join(t.aligned.Flush(), t.buffer.Flush()) }

// Shorten cuts text to the width of a cell.
func Shorten(text string) string {
	const most = 60
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}
