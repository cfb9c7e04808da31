// Package spell suggests what a misspelt name was meant to be.
package spell

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that word is most likely a misspelling of, or "".
func Nearest(word string, candidates []string) string {
	const longest = 200 // the distance is quadratic in the length
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", min(len(word)/3+2, len(word), 5)
	for _, candidate := range candidates {
		if gap := len(candidate) - len(word); gap >= bestDistance || -gap >= bestDistance {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Suggest returns `; did you mean "x"?` for the nearest candidate, or "".
func Suggest(word string, candidates []string) string {
	if nearest := Nearest(word, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
