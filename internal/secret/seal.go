package secret

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// opener begins a label. With an empty label it stands for itself.
const opener = mask + "("

// label is written NAME for the first value added under a name, then NAME#2 and so on. NAME/1 is a password inside that value.
type label struct {
	name string
	nth  int
	part int // counts from 1 in the value's parts; 0 is the whole value
}

func (l label) String() string {
	if l.name == "" {
		return ""
	}
	text := url.QueryEscape(l.name)
	if l.nth > 1 {
		text += "#" + strconv.Itoa(l.nth)
	}
	if l.part > 0 {
		text += "/" + strconv.Itoa(l.part)
	}
	return text
}

func parseLabel(text string) (l label, ok bool) {
	text, part, hasPart := strings.Cut(text, "/")
	escaped, number, numbered := strings.Cut(text, "#")
	name, err := url.QueryUnescape(escaped)
	l = label{name: name, nth: 1}
	if numbered && err == nil {
		l.nth, err = strconv.Atoi(number)
	}
	if hasPart && err == nil {
		l.part, err = strconv.Atoi(part)
	}
	return l, err == nil && l.nth > 0 && l.part >= 0
}

func (m *Masker) lookUp(l label) (text string, known bool) {
	if l.nth < 1 || l.nth > len(m.values[l.name]) {
		return "", false
	}
	value := m.values[l.name][l.nth-1]
	if l.part == 0 {
		return value, true
	}
	inside := parts(value)
	if l.part < 0 || l.part > len(inside) {
		return "", false
	}
	return inside[l.part-1].text, true
}

// Seal is Mask, except that the plain text of a named secret, or of a password in it, becomes "***(NAME)",
// which Unseal restores.
func (m *Masker) Seal(text string) string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	spans := m.index.find(text, nil)
	if len(spans) == 0 && !strings.Contains(text, opener) {
		return text
	}
	var out []byte
	done := 0
	for _, s := range spans {
		out = append(appendLiteral(out, text[done:s.start]), mask...)
		if label := m.labels[text[s.start:s.end]]; label != "" {
			out = append(out, "("+label+")"...)
		}
		done = s.end
	}
	return string(appendLiteral(out, text[done:]))
}

// appendLiteral closes each opener that text holds, or that it forms with a mask before it.
func appendLiteral(out []byte, text string) []byte {
	for piece := range strings.SplitAfterSeq(text, "(") {
		if out = append(out, piece...); bytes.HasSuffix(out, []byte(opener)) {
			out = append(out, ')')
		}
	}
	return out
}

// Unseal puts back the values that Seal took out. Labels of secrets that are not known now stay, and their names are listed.
func (m *Masker) Unseal(text string) (restored string, missing []string) {
	if !strings.Contains(text, opener) {
		return text, nil
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(text, opener)
		written, after, closed := strings.Cut(rest, ")")
		if !closed {
			return out.String() + text, missing
		}
		out.WriteString(before)
		l, ok := parseLabel(written)
		value, known := m.lookUp(l)
		switch {
		case written == "":
			out.WriteString(opener)
		case ok && known:
			out.WriteString(value)
		default:
			out.WriteString(opener + written + ")")
			if ok && !slices.Contains(missing, l.name) {
				missing = append(missing, l.name)
			}
		}
		text = after
	}
}
