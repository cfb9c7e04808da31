// Package private lists the file names that a model is never shown.
package private

import (
	"strings"
	"unicode"
)

// IsName reports whether a file or folder of this name may hold credentials or dagrun's state.
// It allows for file systems that ignore case, invisible characters, or dots and spaces at the end.
func IsName(name string) bool {
	name = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
	name = strings.TrimRight(name, ". ")
	return name == ".git" || name == ".dagrun" || strings.HasPrefix(name, ".env") || strings.HasSuffix(name, ".env")
}
