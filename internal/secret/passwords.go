package secret

import (
	"net/url"
	"slices"
	"strings"
)

// Passwords returns the texts that give away a password or key inside a URL or a connection string, as written and decoded.
// One that would match ordinary output, such as "postgres" or "a", comes only with its surroundings: "app:postgres@".
func Passwords(value string) []string {
	var texts []string
	for _, p := range parts(value) {
		if p.masked && !slices.Contains(texts, p.text) {
			texts = append(texts, p.text)
		}
	}
	return texts
}

// WithoutPasswords returns value with "***" for each password in it, or "" if it has none.
func WithoutPasswords(value string) string { return blank(value, locate(value)) }

func blank(value string, found []password) string {
	if len(found) == 0 {
		return ""
	}
	spans := make([]span, len(found))
	for i, p := range found {
		spans[i] = p.span
	}
	return string(appendMasked(nil, value, join(spans)))
}

// part is one way to write a password that a value holds.
type part struct {
	text   string
	masked bool
}

// parts lists three for each password: as written, decoded, and in its context. A sealed text refers
// to them by position, so the list has the same shape when a weak password is rotated to a strong one.
func parts(value string) []part {
	found := locate(value)
	if len(found) == 0 {
		return nil
	}
	rest := strings.FieldsFunc(blank(value, found), func(r rune) bool { return strings.ContainsRune(":/@?&=;, ", r) })
	distinctive := func(text string) bool { return !ordinary(text) && !slices.Contains(rest, text) }
	var all []part
	for _, p := range found {
		written := value[p.start:p.end]
		all = append(all,
			part{written, distinctive(written)},
			part{p.decoded, distinctive(p.decoded)},
			part{value[p.context.start:p.context.end], !distinctive(written)})
	}
	return all
}

// ordinary passwords are short, or are words that logs are full of.
func ordinary(password string) bool {
	const shortestNumber = 8
	if len(password) < minPartBytes || len(password) < shortestNumber && allDigits(password) {
		return true
	}
	switch strings.ToLower(password) {
	case "postgres", "postgresql", "mariadb", "mongodb", "rabbitmq", "elastic", "oracle", "docker", "password", "passwd", "secret",
		"example", "default", "testing", "develop", "development", "database", "localhost", "public", "master", "system", "x-oauth-basic":
		return true
	}
	return false
}

func allDigits(text string) bool { return text != "" && strings.TrimLeft(text, digits) == "" }

func percentDecoded(text string) string {
	decoded, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return decoded
}
