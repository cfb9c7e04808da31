package sandbox

import (
	"os"
	"path/filepath"
	"strings"
)

// resolved follows the links in path, if it exists.
func resolved(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return filepath.Clean(path)
	}
	return target
}

func exists(elements ...string) bool {
	_, err := os.Stat(filepath.Join(elements...))
	return err == nil
}

// relocate makes each mention of the project's folder in text name the copy.
func (c *Copy) relocate(text string) string {
	var out strings.Builder
	for done := 0; ; {
		at, length := indexPath(text, done, c.options.Project), len(c.options.Project)
		if other := indexPath(text, done, c.given); other >= 0 && (at < 0 || other < at) {
			at, length = other, len(c.given)
		}
		if at < 0 {
			return out.String() + text[done:]
		}
		out.WriteString(text[done:at] + c.Dir)
		done = at + length
	}
}

// indexPath finds /app in "-I/app/x" and "a:/app", but not in "/application" or "./cmd/app".
func indexPath(text string, from int, path string) int {
	const separators = " \t\r\n\"'`=:;,()[]{}<>|&!"
	for ; ; from++ {
		at := strings.Index(text[from:], path)
		if at < 0 {
			return -1
		}
		from += at
		before, after := text[:from], text[from+len(path):]
		word := before[strings.LastIndexAny(before, separators)+1:]
		variable := word == "" && from > 0 && strings.ContainsAny(before[from-1:], ")}")
		starts := word == "" && !variable || word == "//" || len(word) == 2 && word[0] == '-'
		if starts && (after == "" || strings.ContainsAny(after[:1], separators+`/\`)) {
			return from
		}
	}
}
