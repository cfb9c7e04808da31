// Package shebang reads the "#!" line of a script.
package shebang

import (
	"path"
	"slices"
	"strings"
)

// Words returns the interpreter that a script's first line names, and its flags, or none.
// "env" is left out where all that it would do is search PATH.
func Words(script string) []string {
	rest, found := strings.CutPrefix(strings.TrimLeft(script, " \t\n"), "#!")
	if !found {
		return nil
	}
	line, _, _ := strings.Cut(rest, "\n")
	// These only end the flags, and more flags may have to follow.
	words := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return word == "-" || word == "--" })
	if len(words) > 1 && path.Base(words[0]) == "env" {
		named := words[1:]
		if named[0] == "-S" {
			named = named[1:]
		}
		if len(named) > 0 && named[0][0] != '-' && !strings.Contains(named[0], "=") {
			words = named
		}
	}
	return words
}

// IsBash reports whether bash runs a script, where shell is the task's interpreter or "".
func IsBash(script, shell string) bool {
	if words := Words(script); len(words) > 0 {
		return slices.ContainsFunc(words, func(word string) bool { return path.Base(word) == "bash" })
	}
	return shell == ""
}
