// Package maputil has the map operations that the standard library lacks.
package maputil

import (
	"maps"
	"slices"
)

// Overlay returns under with over on top. It may return either one itself.
func Overlay[V any](under, over map[string]V) map[string]V {
	if len(under) == 0 {
		return over
	}
	if len(over) == 0 {
		return under
	}
	out := maps.Clone(under)
	maps.Copy(out, over)
	return out
}

// SortedKeys returns the keys of m in order.
func SortedKeys[M ~map[string]V, V any](m M) []string { return slices.Sorted(maps.Keys(m)) }
