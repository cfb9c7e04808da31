// Package phrase words the lists in messages.
package phrase

import (
	"fmt"
	"strings"
)

// List joins at most limit items, and counts the rest: "a, b and 3 more".
func List(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}
