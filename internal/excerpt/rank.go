package excerpt

import (
	"regexp"
	"slices"
	"strings"
)

// rank is how likely a line is to state why a command failed.
type rank int

const (
	harmless   rank = iota
	mentioned       // has a word such as "cannot" or "failed"
	logged          // is logged at the level of an error, or points at a line of source
	diagnostic      // is how a compiler, test runner or package manager reports an error
	ranks
)

// IsError reports whether a line states an error. One that only has the word in it, such as a test's name, does not.
func IsError(text string) bool {
	// go test prints t.Log and t.Error alike, so such a line is worth keeping and proves nothing.
	return rankOf(text) >= logged && (!strings.HasPrefix(text, "    ") || !strings.Contains(text, "_test.go:"))
}

var (
	controlSequences = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

	passingPrefixes    = []string{"=== RUN", "=== PAUSE", "=== CONT", "=== NAME", "--- PASS", "--- SKIP", "ok ", "PASS", "✓", "✔"}
	diagnosticPrefixes = []string{
		"--- FAIL", "FAIL ", "FAIL:", "FAILED ", "E   ", "E: ", "Traceback (", "npm error", "npm ERR!", "not ok ", "✖", "✗", "●",
	}
	// causes are how the system and the linker word the usual reasons for a failure.
	causes = []string{
		"undefined reference", "command not found", ": not found", "o such file or directory", "ermission denied",
		"onnection refused", "o space left", "already in use", "egmentation fault", "panicked at", "unbound variable",
	}
)

// rankOf runs on every line that every task prints, so it uses no regular expression on plain text.
func rankOf(text string) rank {
	if !mayBeError(text) {
		return harmless
	}
	text = LastDraw(text)
	text = text[:min(len(text), maxLineBytes)]
	if strings.Contains(text, "\x1b") {
		text = controlSequences.ReplaceAllString(text, "")
	}
	text = strings.TrimSpace(text)
	begins := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	switch {
	case slices.ContainsFunc(passingPrefixes, begins), strings.HasSuffix(text, "... ok"), strings.Contains(text, " PASSED"):
		return harmless
	case slices.ContainsFunc(diagnosticPrefixes, begins), strings.Contains(text, ": *** "):
		return diagnostic
	}
	r, warning := rankWords(text)
	if !warning && (hasSourcePosition(text) || slices.ContainsFunc(causes, func(s string) bool { return strings.Contains(text, s) })) {
		return max(r, logged)
	}
	return r
}

// rankWords stops at a word that marks the line as a warning.
func rankWords(text string) (r rank, warning bool) {
	for start, end := 0, 0; start < len(text); start = end + 1 {
		for end = start; end < len(text) && isWordByte(text[end]); {
			end++
		}
		before, word, after := text[:start], strings.TrimSuffix(text[start:end], "."), text[end:]
		if strings.HasSuffix(before, " 0 ") || before == "0 " || strings.HasSuffix(before, "no ") || strings.HasPrefix(after, ": 0") {
			continue
		}
		switch word {
		case "warning", "Warning", "WARNING", "warn", "WARN", "note":
			if r < logged {
				return harmless, true
			}
		case "error", "Error", "fatal", "Fatal", "panic":
			r = max(r, rankLabel(before, after))
		case "ERROR", "FATAL", "CRITICAL", "FAIL", "FAILED", "FAILURE":
			r = max(r, logged, rankLabel(before, after))
		case "errors", "fail", "failed", "Failed", "failure", "cannot", "Cannot", "unable", "Unable", "missing", "Missing",
			"invalid", "Invalid", "exception", "Exception", "Killed":
			r = max(r, mentioned)
		default:
			if strings.HasSuffix(word, "Error") || strings.HasSuffix(word, "Exception") {
				r = max(r, rankLabel(before, after))
			}
		}
	}
	return r, false
}

// rankLabel ranks a word such as "error" by the text on either side of it.
func rankLabel(before, after string) rank {
	labels := strings.HasPrefix(after, ":") || strings.HasPrefix(after, "[") || strings.HasPrefix(after, " TS") ||
		strings.HasPrefix(after, " [") || strings.HasPrefix(after, " error:")
	leads := before == "" || strings.HasSuffix(before, ": ") || strings.HasSuffix(before, " - ")
	switch {
	case labels && leads:
		return diagnostic
	case labels, strings.HasSuffix(before, "level="), strings.HasSuffix(before, `"level":"`), strings.HasSuffix(before, "["):
		return logged
	}
	return mentioned
}

// hasSourcePosition reports whether the line begins like "main.go:12: " or "main.go:12:3: ".
func hasSourcePosition(text string) bool {
	place, _, ok := strings.Cut(text, ": ")
	file, position, _ := strings.Cut(place, ":")
	return ok && position != "" && strings.Trim(position, "0123456789:") == "" &&
		strings.Contains(file, ".") && !strings.Contains(file, " ") && !isDigit(file[len(file)-1])
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// isWordByte counts paths and flags as single words, so that "error.c" and "-Wno-error" are not errors.
func isWordByte(b byte) bool {
	return 'a' <= b|0x20 && b|0x20 <= 'z' || isDigit(b) || b == '_' || b == '-' || b == '.' || b == '/'
}

// stems is a hash set of three bytes from each thing that rankOf looks for, with case folded.
var stems = func() (set [1 << 15]bool) {
	all := strings.Split("err|fat|pan|cri|fai|nno|una|ssi|nva|xce|kil|ceb|t o|✖|✗|●|***|nde|oun|uch|eni|efu|lef|ady|egm", "|")
	for digit := '0'; digit <= '9'; digit++ {
		all = append(all, string(digit)+": ")
	}
	for _, stem := range all {
		set[stemHash(stem[0], stem[1], stem[2])] = true
	}
	return set
}()

func stemHash(a, b, c byte) uint16 { return uint16(a&0x1f)<<10 | uint16(b&0x1f)<<5 | uint16(c&0x1f) }

// mayBeError is a quick test that most harmless text fails. It takes one line or many.
func mayBeError(text string) bool {
	for i := 2; i < len(text); i++ {
		if stems[stemHash(text[i-2], text[i-1], text[i])] {
			return true
		}
	}
	return strings.Contains(text, "E   ") || strings.Contains(text, "E: ")
}
