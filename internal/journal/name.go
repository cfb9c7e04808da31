package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// fileName turns any text into one short path element. Text that is safe on every file system stays as it is.
// Other text keeps a readable start and gains a hash after "~", which safe text never holds.
func fileName(text string) string {
	const longest = 64
	readable := strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9', r == '-', r == '.':
			return r
		case 'A' <= r && r <= 'Z':
			return r - 'A' + 'a'
		}
		return '_'
	}, text[:min(len(text), longest)])
	readable = strings.TrimLeft(readable, ".-")
	if readable == text && text != "" {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	return readable + "~" + hex.EncodeToString(sum[:10])
}
