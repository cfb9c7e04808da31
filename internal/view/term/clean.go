package term

import (
	"math/bits"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	escape = 0x1b
	reset  = "\x1b[0m"
	// maxSequence bounds the search for the end of an escape sequence.
	maxSequence = 4096
)

// Clean makes any text safe for one line of a terminal: line breaks and tabs
// become spaces, and control sequences are dropped.
func Clean(text string) string {
	if plainPrefix(text) == len(text) {
		return text
	}
	var line []byte
	for text != "" {
		line, text, _ = appendLine(line, text, false)
		if text != "" {
			line = append(line, ' ')
		}
	}
	return strings.ReplaceAll(string(line), "\t", " ")
}

// appendLines appends each line of text, cleaned, between prefix and a newline.
func appendLines(dst []byte, prefix, text string, colour bool) []byte {
	for text != "" {
		dst, text, _ = appendLine(append(dst, prefix...), text, colour)
		dst = append(dst, '\n')
	}
	return dst
}

// appendText cleans text and keeps its line breaks, adding none at the end.
func appendText(dst []byte, text string, colour bool) []byte {
	for text != "" {
		var ended bool
		if dst, text, ended = appendLine(dst, text, colour); ended {
			dst = append(dst, '\n')
		}
	}
	return dst
}

// appendLine appends the first line of text without its control sequences, and returns the rest.
// A carriage return ends a line, so it cannot overwrite one. Colours may pass, and end with the line.
func appendLine(dst []byte, text string, colour bool) (_ []byte, rest string, ended bool) {
	coloured := false
	for text != "" && !ended {
		n := plainPrefix(text)
		dst, text = append(dst, text[:n]...), text[n:]
		if text == "" {
			break
		}
		size := 1
		switch text[0] {
		case '\n':
			ended = true
		case '\r':
			ended = true
			if strings.HasPrefix(text, "\r\n") {
				size = 2
			}
		case '\t':
			dst = append(dst, '\t')
		case escape:
			size = sequenceLength(text)
			if colour && isColour(text[:size]) {
				dst, coloured = append(dst, text[:size]...), true
			}
		default:
			if size = textPrefix(text); size > 0 {
				dst = append(dst, text[:size]...)
				break
			}
			var r rune
			if r, size = utf8.DecodeRuneInString(text); r == utf8.RuneError {
				dst = utf8.AppendRune(dst, r)
			}
		}
		text = text[size:]
	}
	if coloured {
		dst = append(dst, reset...)
	}
	return dst, text, ended
}

// plainPrefix counts the leading bytes of printable ASCII. All task output passes
// through here, so it tests eight bytes at a time.
func plainPrefix(text string) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	rest := text
	for ; len(rest) >= 8; rest = rest[8:] {
		word := uint64(rest[0]) | uint64(rest[1])<<8 | uint64(rest[2])<<16 | uint64(rest[3])<<24 |
			uint64(rest[4])<<32 | uint64(rest[5])<<40 | uint64(rest[6])<<48 | uint64(rest[7])<<56
		if outside := ((word - ones*' ') | (word + ones)) & highs; outside != 0 {
			return len(text) - len(rest) + bits.TrailingZeros64(outside)/8
		}
	}
	for rest != "" && rest[0] >= ' ' && rest[0] <= '~' {
		rest = rest[1:]
	}
	return len(text) - len(rest)
}

// textPrefix is plainPrefix for all of Unicode.
func textPrefix(text string) int {
	for i, r := range text {
		if isControl(r) || r == utf8.RuneError {
			return i
		}
	}
	return len(text)
}

// isControl reports whether r moves the cursor, starts a sequence or reorders text.
func isControl(r rune) bool {
	return r < ' ' || r >= 0x7f && r <= 0x9f || r >= 0x2028 && r <= 0x202e || r >= 0x2066 && r <= 0x2069
}

// sequenceLength returns the length of the escape sequence that starts text.
// It is 1 for an unterminated sequence, so that no text is swallowed.
func sequenceLength(text string) int {
	text = text[:min(len(text), maxSequence)]
	if len(text) < 2 {
		return 1
	}
	end, lastInner := 1, byte('/')
	switch text[1] {
	case ']', 'P', 'X', '^', '_':
		stop := strings.IndexAny(text[2:], "\a\x1b\n") + 2
		if text[stop] == '\a' {
			return stop + 1
		} else if strings.HasPrefix(text[stop:], "\x1b\\") {
			return stop + 2
		}
		return 1
	case '[':
		end, lastInner = 2, '?'
	}
	for end < len(text) && text[end] >= ' ' && text[end] <= lastInner {
		end++
	}
	if end < len(text) && text[end] > lastInner && text[end] <= '~' {
		return end + 1
	}
	return 1
}

func isColour(sequence string) bool {
	parameters, ok := strings.CutPrefix(sequence, "\x1b[")
	return ok && strings.TrimLeft(parameters, "0123456789;:") == "m"
}

// visible escapes every unprintable character. It is for text that a person
// approves, where dropping a character would hide what will run.
func visible(text string) string {
	var shown strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		blank := unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
		if strconv.IsPrint(r) && r != utf8.RuneError && !blank {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return shown.String()
}
