package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"example.com/dagrun/internal/view/term"
)

// table prints aligned rows of text that may come from anywhere.
type table struct {
	buffer  *bufio.Writer
	aligned *tabwriter.Writer
}

func newTable(w io.Writer) table {
	buffer := bufio.NewWriter(w)
	return table{buffer, tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)}
}

func (t table) row(cells ...string) {
	for i := range cells {
		cells[i] = term.Clean(cells[i])
	}
	fmt.Fprintln(t.aligned, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (t table) flush() error { return errors.Join(t.aligned.Flush(), t.buffer.Flush()) }

func shorten(text string) string {
	const most = 60
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

func completion(word, description string) cobra.Completion {
	if description == "" {
		return term.Clean(word)
	}
	return cobra.CompletionWithDesc(term.Clean(word), shorten(term.Clean(description)))
}
