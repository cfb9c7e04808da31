package flatten

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	plainLabel = regexp.MustCompile(`^[\w.@-]{1,40}$`)
	// Ids are shown, so this errs on the side of hiding.
	mayHoldSecret = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|auth|cred|cookie`)
	notInLabel    = regexp.MustCompile(`[^\w.@-]+`)
)

const hintLength = 27

// labelOf names an item of a Go slice by its content. By position, a resume whose slice has changed could take one item for another.
// A hash tells items apart, and a hint before it lets a person tell which is which.
func labelOf(item string) string {
	if plainLabel.MatchString(item) {
		return item
	}
	hint := notInLabel.ReplaceAllString(keyPart(firstText(item)), "_")
	hint = hint[max(len(hint)-hintLength, 0):] // paths and URLs differ at the end
	return strings.TrimLeft(fmt.Sprintf("%s-%.6x", hint, sha256.Sum256([]byte(item))), "_-")
}

// firstText returns the first string, other than a key or what may be a secret, in an item that is JSON.
// Any other item is its own text.
func firstText(item string) string {
	if !jsontext.Value(item).IsValid() {
		return item
	}
	decoder := jsontext.NewDecoder(strings.NewReader(item))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return ""
		}
		parent, read := decoder.StackIndex(decoder.StackDepth())
		switch isKey := parent == '{' && read%2 == 1; {
		case isKey && mayHoldSecret.MatchString(token.String()):
			_ = decoder.SkipValue() // the item is valid
		case !isKey && token.Kind() == '"' && token.String() != "":
			return token.String()
		}
	}
}
