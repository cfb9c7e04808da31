package secret

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// eachShellQuoted yields what stands between the outer quotes when bash, dash or zsh prints value, alone or in a longer word.
func eachShellQuoted(value string, yield func(string)) {
	if !strings.ContainsFunc(value, needsQuotes) {
		return
	}
	if strings.Contains(value, "'") {
		yield(strings.ReplaceAll(value, "'", `'\''`))  // bash
		yield(strings.ReplaceAll(value, "'", `'"'"'`)) // Python's shlex
		// dash and zsh quote a run of apostrophes as one, and treat those at the ends of a word differently.
		if inner := strings.Trim(value, "'"); inner == value || len(inner) >= minPartBytes {
			yield(inner)
			yield(replaceApostrophes(inner, func(run string) string { return `'"` + run + `"'` }))
			yield(replaceApostrophes(inner, func(run string) string { return "'" + strings.Repeat(`\'`, len(run)) + "'" }))
		}
	}
	yield(escapeFor(value, "\"\\$`", nil, true)) // declare -p
	for _, inUTF8 := range [...]bool{true, false} {
		yield(escapeFor(value, `'\`, bashEscape, inUTF8))
		yield(escapeFor(value, `'\`, zshEscape, inUTF8))
		yield(escapeFor(value, zshSpecials, zshPrintfEscape, inUTF8))
	}
	yield(bashTildes.Replace(escapeFor(value, bashSpecials, nil, true)))
}

// The characters before which printf %q puts a backslash, wherever they stand.
const (
	bashSpecials = " !\"$&'()*,;<>?[\\]^`{|}"
	zshSpecials  = " \"#$&'()*;<>?[\\]^`{|}"
)

var bashTildes = strings.NewReplacer(":~", `:\~`, "=~", `=\~`)

func needsQuotes(r rune) bool {
	return r < ' ' || r > '~' || r == '#' || r == '~' || strings.ContainsRune(bashSpecials, r)
}

func replaceApostrophes(text string, replace func(run string) string) string {
	var out strings.Builder
	for {
		at := strings.IndexByte(text, '\'')
		if at < 0 {
			return out.String() + text
		}
		rest := strings.TrimLeft(text[at:], "'")
		out.WriteString(text[:at] + replace(text[at:len(text)-len(rest)]))
		text = rest
	}
}

// escapeFor puts a backslash before specials, and gives escape, if there is one, each byte that the locale cannot print.
func escapeFor(text, specials string, escape func(byte) string, inUTF8 bool) string {
	var out strings.Builder
	out.Grow(len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		invalid := r == utf8.RuneError && size == 1
		switch {
		case escape != nil && (unicode.IsControl(r) || invalid || size > 1 && !inUTF8):
			for i := range size {
				out.WriteString(escape(text[i]))
			}
		case strings.ContainsRune(specials, r):
			out.WriteByte('\\')
			fallthrough
		default:
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

func cEscape(b byte) string {
	if at := strings.IndexByte("\a\b\t\n\v\f\r", b); at >= 0 {
		return `\` + "abtnvfr"[at:at+1]
	}
	return fmt.Sprintf(`\%03o`, b)
}

func bashEscape(b byte) string {
	if b == '\x1b' {
		return `\E`
	}
	return cEscape(b)
}

func zshPrintfEscape(b byte) string { return "$'" + cEscape(b) + "'" }

func zshEscape(b byte) string {
	switch {
	case b >= utf8.RuneSelf:
		return `\M-` + zshEscape(b-utf8.RuneSelf)
	case b == '\t' || b == '\n':
		return cEscape(b)
	case b < ' ' || b == '\x7f':
		return `\C-` + string(rune(b^0x40))
	}
	return string(rune(b))
}
