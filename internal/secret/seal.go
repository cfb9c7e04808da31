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

// label is NAME for the first value added under a name, then NAME#2 and so on.
func label(name string, nth int) string {
	if nth == 1 {
		return url.QueryEscape(name)
	}
	return url.QueryEscape(name) + "#" + strconv.Itoa(nth)
}

func parseLabel(label string) (name string, nth int, ok bool) {
	escaped, number, numbered := strings.Cut(label, "#")
	name, err := url.QueryUnescape(escaped)
	if nth = 1; numbered && err == nil {
		nth, err = strconv.Atoi(number)
	}
	return name, nth, err == nil && nth > 0
}

// Seal is Mask, except that the whole, plain value of a named secret becomes "***(NAME)", which Unseal restores.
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
		label, after, closed := strings.Cut(rest, ")")
		if !closed {
			return out.String() + text, missing
		}
		out.WriteString(before)
		switch name, nth, ok := parseLabel(label); {
		case label == "":
			out.WriteString(opener)
		case ok && nth <= len(m.values[name]):
			out.WriteString(m.values[name][nth-1])
		default:
			out.WriteString(opener + label + ")")
			if ok && !slices.Contains(missing, name) {
				missing = append(missing, name)
			}
		}
		text = after
	}
}
