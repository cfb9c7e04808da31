package fresh

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/paths"
	"example.com/dagrun/plan"
)

// A source that changes while a task runs may be that task's work, or a person's. The file system does not say which,
// so the task's text must make it likely. A wrong "no" repeats some work; a wrong "yes" ships a stale build.

// readers write nothing but their standard output.
var readers = []string{"[", "[[", "cat", "cmp", "diff", "echo", "grep", "head", "ls", "printf", "stat", "tail", "test", "wc"}

// rewritesSources matches a word of a command that changes sources without naming them, as in "npm version" or "go mod tidy".
var rewritesSources = regexp.MustCompile(`^(\w*fmt|bump.*|(set-)?version|format|fix|tidy|generate|install|update|--fix|--write)(\.\w+)?$`)

// writtenWords returns the last path element of each word that may name something which a task writes.
func (c *Checker) writtenWords(t *plan.Task) (words []string) {
	run := t.Run
	if tool, declared := c.Tools[t.Tool]; declared {
		run = tool.Run
	} else if t.Tool == "" && run.IsZero() {
		return []string{"*"} // a step has no text to go by
	}
	texts := []string{run.Script, strings.Join(run.Argv, " "), canonical(t.Args)}
	for _, name := range maputil.SortedKeys(t.Env) {
		texts = append(texts, t.Env[name])
	}
	for _, program := range c.Uses(t, run).Programs {
		if _, inProject := paths.Below(c.tree.dir, program.Path); inProject {
			text, _ := os.ReadFile(program.Path) // what cannot be read names nothing
			if !slices.Contains(text, 0) {
				texts = append(texts, string(text))
			}
		}
	}
	endsCommand := func(r rune) bool { return strings.ContainsRune("\n;&|(`>", r) }
	endsWord := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'=,:(){}<`, r) }
	for command := range strings.FieldsFuncSeq(strings.Join(texts, "\n"), endsCommand) {
		if all := strings.FieldsFunc(command, endsWord); len(all) > 0 && !slices.Contains(readers, all[0]) && all[0][0] != '#' {
			for _, word := range all {
				words = append(words, path.Base(word))
			}
		}
	}
	return words
}

// mayWrite reports whether a task with these words may have written a file.
func mayWrite(words []string, name string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		matches, _ := path.Match(word, path.Base(name))
		return matches || word == path.Base(name) || rewritesSources.MatchString(word)
	})
}
