// Package textfile decodes the text files that users write.
package textfile

import (
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text of a file in UTF-8 or, with a byte order mark, UTF-16. Its lines end in "\n".
func Decode(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}

// IsYAML reports whether a file name ends in ".yaml" or ".yml", in any letter case.
func IsYAML(name string) bool {
	ext := strings.ToLower(filepath.Ext(name))
	return ext == ".yaml" || ext == ".yml"
}

// IsJSON reports whether a file name ends in ".json", in any letter case.
func IsJSON(name string) bool { return strings.EqualFold(filepath.Ext(name), ".json") }

// HoldsYAML reports whether a plan, which is not blank, is YAML. Where its name does not say, JSON opens as an object or a comment.
func HoldsYAML(name, text string) bool {
	return IsYAML(name) || !IsJSON(name) && !strings.ContainsAny(strings.TrimSpace(text)[:1], "{/")
}
