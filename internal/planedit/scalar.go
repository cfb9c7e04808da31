package planedit

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// The methods of syntax return candidates: whole texts, the best first, of which some may be wrong.

func (s syntax) replace(start, end int, with ...string) (texts []string) {
	for _, part := range with {
		texts = append(texts, s.text[:start]+part+s.text[end:])
	}
	return texts
}

// spellings are the ways to write value on one line, with style first.
func (s syntax) spellings(value string, style yaml.Style) []string {
	double, _ := jsontext.AppendQuote(nil, value) // invalid UTF-8 is changed, and so fails the comparison
	single := "'" + strings.ReplaceAll(value, "'", "''") + "'"
	switch {
	case s.isJSON:
		return []string{string(double)}
	case style&yaml.DoubleQuotedStyle != 0 || strings.Contains(value, "\n") || value == "":
		return []string{string(double), strconv.Quote(value)}
	case style&yaml.SingleQuotedStyle != 0:
		return []string{single, strconv.Quote(value)}
	case strings.Contains(value, "'"):
		return []string{value, strconv.Quote(value)}
	}
	return []string{value, single, strconv.Quote(value)}
}

// setText makes old the text value. The key is nil for an item of a list.
func (s syntax) setText(key, old *node, value string) (texts []string) {
	old = old.resolved()
	if old.kind == yaml.ScalarNode && old.value != "" {
		texts = s.replaceWords(old, value)
	}
	if !s.isJSON && (old.isBlock() || strings.Contains(value, "\n") && old.style&yaml.DoubleQuotedStyle == 0) {
		texts = append(texts, s.literalBlock(key, old, value)...)
	}
	return append(texts, s.setValue(key, old, s.spellings(value, old.style))...)
}

// setValue replaces the whole of old. One that is empty, or is a list of lines, gives way to a value beside its key.
func (s syntax) setValue(key, old *node, spellings []string) (texts []string) {
	if key == nil || old.start < key.end || old.start < old.end && (old.kind == yaml.ScalarNode || old.isFlow()) {
		if old.isBlock() {
			return s.replace(old.start, old.end, around("", spellings, s.headerComment(old))...)
		}
		return s.replace(old.start, old.end, spellings...)
	}
	comment := ""
	if end := lineEnd(s.text, key.end); end < old.start {
		_, comment, _ = strings.Cut(s.text[key.end:end], ":")
	}
	return s.replace(key.end, old.end, around(": ", spellings, comment)...)
}

func around(before string, parts []string, after string) (out []string) {
	for _, part := range parts {
		out = append(out, before+part+after)
	}
	return out
}

// replaceWords changes only the words that differ, so that a value that is folded over several lines stays so.
func (s syntax) replaceWords(old *node, value string) (texts []string) {
	was, now := strings.SplitAfter(old.value, " "), strings.SplitAfter(value, " ")
	for min(len(was), len(now)) > 1 && was[0] == now[0] {
		was, now = was[1:], now[1:]
	}
	for min(len(was), len(now)) > 1 && was[len(was)-1] == now[len(now)-1] {
		was, now = was[:len(was)-1], now[:len(now)-1]
	}
	from, to := strings.TrimRight(strings.Join(was, ""), " \n"), strings.TrimRight(strings.Join(now, ""), " \n")
	if from == "" || strings.Contains(from+to, "\n") {
		return nil
	}
	const mostPlaces = 20 // each costs a parse of the plan
	for at := old.start; len(texts) < mostPlaces; at += len(from) {
		i := strings.Index(s.text[at:old.end], from)
		if i < 0 {
			break
		}
		at += i
		texts = append(texts, s.replace(at, at+len(from), to)...)
	}
	return texts
}

func (s syntax) headerComment(block *node) string {
	return blockHeader.ReplaceAllString(s.text[block.start:lineEnd(s.text, block.start)], "")
}

// literalBlock writes value as a "|" block. The lines that an old block shares with it stay as they were written.
func (s syntax) literalBlock(key, old *node, value string) []string {
	if old.kind != yaml.ScalarNode || old.start == old.end {
		return nil
	}
	end := lineEnd(s.text, old.end)
	indent, comment := s.indentAt(old.start), s.text[old.end:end]
	if key != nil && key.end <= old.start {
		indent = s.indentAt(key.start) + "  "
	}
	var written []string
	if old.isBlock() {
		comment = s.headerComment(old)
		written = strings.Split(s.text[old.start:end], "\n")[1:]
		if i := slices.IndexFunc(written, func(line string) bool { return strings.TrimSpace(line) != "" }); i >= 0 {
			indent = written[i][:len(written[i])-len(strings.TrimLeft(written[i], " "))]
		}
	}
	body := ""
	for line := range strings.SplitSeq(strings.TrimSuffix(value, "\n"), "\n") {
		if line != "" {
			line = indent + line
		} else if i := slices.IndexFunc(written, func(line string) bool { return strings.TrimSpace(line) == "" }); i >= 0 {
			line, written = written[i][:min(len(written[i]), len(indent))], written[i+1:]
		}
		body += "\n" + line
	}
	headers := []string{"|", "|-", "|+"}
	if old.style&yaml.LiteralStyle != 0 {
		headers = slices.Insert(headers, 0, blockHeader.FindString(s.text[old.start:]))
	}
	return s.replace(old.start, end, around("", headers, comment+body)...)
}

// indentAt is the white space that brings a new line to the column of offset.
func (s syntax) indentAt(offset int) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' {
			return r
		}
		return ' '
	}, s.text[lineStart(s.text, offset):offset])
}
