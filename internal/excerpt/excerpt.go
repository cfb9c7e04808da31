// Package excerpt picks the lines of a log that explain a failure: its start, its errors with
// their context, and the end of each stream. People and the model are shown the same excerpt.
package excerpt

import (
	"fmt"
	"strings"
)

// Line is a line of a log, without its newline, or the mark of a cut.
type Line struct {
	Text   string
	Stderr bool
	// Number counts from 1. Where the caller leaves it zero, it is the line's position.
	Number int
	// Cut, if not zero, is how many lines are left out here.
	Cut int
}

// Of returns at most maxLines of the lines, in their order, and a mark at each cut. Very long lines are clipped.
func Of(lines []Line, maxLines int) []Line {
	c := NewCollector(maxLines)
	for _, line := range lines {
		c.Add(line)
	}
	return c.Lines()
}

const cutFormat = "[... %d %s left out]"

// Text joins lines with newlines, and writes each cut as "[... 12 lines left out]".
func Text(lines []Line) string {
	texts := make([]string, len(lines))
	for i, line := range lines {
		switch line.Cut {
		case 0:
			texts[i] = line.Text
		case 1:
			texts[i] = fmt.Sprintf(cutFormat, 1, "line")
		default:
			texts[i] = fmt.Sprintf(cutFormat, line.Cut, "lines")
		}
	}
	return strings.Join(texts, "\n")
}

// Split is the inverse of Text, so that an excerpt can be shortened again.
func Split(text string) (lines []Line) {
	for text := range strings.Lines(text) {
		line := Line{Text: strings.TrimSuffix(text, "\n")}
		if strings.HasPrefix(text, "[... ") {
			var cut int
			var noun string
			if _, err := fmt.Sscanf(text, cutFormat, &cut, &noun); err == nil && cut > 0 {
				line = Line{Cut: cut}
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// maxLineBytes is the length past which the middle of a line is dropped.
const maxLineBytes = 400

// LastDraw returns the last state of a line that redraws itself with carriage returns, passing over those that only erase it.
func LastDraw(line string) string {
	for {
		at := strings.LastIndexByte(line, '\r')
		if at < 0 || strings.TrimSpace(controlSequences.ReplaceAllString(line[at+1:], "")) != "" {
			return line[at+1:]
		}
		line = line[:at]
	}
}

func clip(text string) string {
	const end = maxLineBytes / 4
	if text = LastDraw(text); len(text) > maxLineBytes {
		const gap = " [...] "
		return strings.ToValidUTF8(text[:maxLineBytes-end-len(gap)]+gap+text[len(text)-end:], "")
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
