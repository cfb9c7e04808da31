package secret

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	minPartBytes = 6  // of a line or a JSON field that is masked by itself
	base64Line   = 76 // where the base64 command wraps
)

// eachForm yields value and the texts that give it away. Some come more than once.
func eachForm(value string, yield func(string)) {
	eachQuoted(value, yield)
	eachURLEncoded(value, yield)
	eachBase64(value, yield)
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); line != value && !trivial(line, minPartBytes) {
			eachQuoted(line, yield)
		}
	}
	eachJSONString(value, func(leaf string) {
		if leaf = strings.TrimSpace(leaf); !trivial(leaf, minPartBytes) {
			eachForm(leaf, yield)
		}
	})
}

// trivial values are too common in ordinary output to mask on suspicion.
func trivial(value string, minBytes int) bool {
	if len(value) < minBytes {
		return true
	}
	switch strings.ToLower(value) {
	case "enabled", "disabled", "default", "required", "optional", "undefined":
		return true
	}
	const longestNumber = 15
	if _, err := strconv.ParseFloat(value, 64); err == nil && len(value) <= longestNumber {
		return true
	}
	return !strings.ContainsFunc(value, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
}

func eachQuoted(value string, yield func(string)) {
	yield(value)
	if strings.Contains(value, "\n") {
		// A terminal, or a tool such as ssh -t, turns line feeds into CRLF.
		yield(strings.ReplaceAll(value, "\n", "\r\n"))
	}
	eachShellQuoted(value, yield)
	inGo := strconv.Quote(value)
	yield(inGo[1 : len(inGo)-1])
	quoted, _ := jsontext.AppendQuote(nil, value) // invalid UTF-8 is replaced, as other encoders do
	inJSON := string(quoted[1 : len(quoted)-1])
	for _, form := range []string{
		inJSON,
		escapeRunes(inJSON, func(r rune) bool { return strings.ContainsRune("<>&\u2028\u2029", r) }),
		escapeRunes(inJSON, func(r rune) bool { return r > '~' }),
	} {
		yield(form)
		yield(strings.ReplaceAll(form, "/", `\/`))
	}
}

func escapeRunes(text string, escaped func(rune) bool) string {
	if !strings.ContainsFunc(text, escaped) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if !escaped(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func eachURLEncoded(value string, yield func(string)) {
	query := url.QueryEscape(value)
	strict := strings.ReplaceAll(query, "+", "%20")
	yield(query)
	yield(strict)
	yield(strings.ReplaceAll(strict, "%2F", "/"))
	yield(url.PathEscape(value))
	yield(url.User(value).String())
}

func eachBase64(value string, yield func(string)) {
	for _, whole := range []string{value, value + "\n"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(whole))
		yield(encoded)
		for at := 0; len(encoded) > base64Line && at+minWindow <= len(encoded); at += base64Line {
			yield(encoded[at:min(at+base64Line, len(encoded))])
		}
	}
	// Inside longer data, such as "user:password", the value starts at any of three places in a
	// group. The characters at its ends also depend on its neighbours, and are left off.
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for shift := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, shift), value...))
			if from, to := (shift*8+5)/6, (shift+len(value))*8/6; to-from >= minWindow {
				yield(encoded[from:to])
			}
		}
	}
}

// eachJSONString yields the string values, but not the names, in a JSON object or array.
func eachJSONString(value string, yield func(string)) {
	if value = strings.TrimSpace(value); !strings.HasPrefix(value, "{") && !strings.HasPrefix(value, "[") {
		return
	}
	dec := jsontext.NewDecoder(strings.NewReader(value), jsontext.AllowDuplicateNames(true))
	for {
		token, err := dec.ReadToken()
		if err != nil {
			return
		}
		parent, count := dec.StackIndex(dec.StackDepth())
		if isName := parent == '{' && count%2 == 1; token.Kind() == '"' && !isName {
			yield(token.String())
		}
	}
}
