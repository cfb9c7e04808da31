package planedit

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// restOfLine matches what may follow the last value on a line: a comma, which it captures, and a comment.
var restOfLine = regexp.MustCompile(`^[ \t]*(,?)[ \t]*(?:#.*|//.*|/\*.*\*/[ \t]*)?(?:\n|$)`)

var bareWord = regexp.MustCompile(`^[\w./-][\w./=+-]*$`)

// setList replaces a script with an argv.
func (s syntax) setList(key, old *node, words []string) []string {
	var bare, quoted []string
	for _, word := range words {
		inQuotes := s.spellings(word, yaml.DoubleQuotedStyle)[0]
		if s.isJSON || !bareWord.MatchString(word) {
			word = inQuotes
		}
		bare, quoted = append(bare, word), append(quoted, inQuotes)
	}
	return s.setValue(key, old, around("[", []string{strings.Join(bare, ", "), strings.Join(quoted, ", ")}, "]"))
}

// insertItem puts word before the item at index, which is not the first.
func (s syntax) insertItem(list *node, index int, word string) []string {
	previous := list.children[index-1]
	spellings := s.spellings(word, previous.style)
	if list.isFlow() {
		return s.insertAfter(list, previous.start, previous.end, spellings)
	}
	return s.insertAfter(list, list.start, previous.end, around("- ", spellings, ""))
}

// deleteItem removes the item at index, which is not the first.
func (s syntax) deleteItem(list *node, index int) []string {
	previous, item := list.children[index-1], list.children[index]
	previousLineEnd := lineEnd(s.text, previous.end)
	rest := restOfLine.FindStringSubmatch(s.text[item.end:])
	if item.start < previousLineEnd || rest == nil {
		if index+1 < len(list.children) && list.children[index+1].start < lineEnd(s.text, item.end) {
			return s.replace(item.start, list.children[index+1].start, "")
		}
		return s.replace(previous.end, item.end, "")
	}
	between := s.text[previous.end : lineStart(s.text, item.start)-1]
	if list.isFlow() && rest[1] == "" {
		between = strings.TrimPrefix(between, ",")
	}
	return s.replace(previous.end, lineEnd(s.text, item.end), between)
}

// insertAfter adds an entry to a list or mapping after the one that spans start to end, on a line of its own if that has one.
func (s syntax) insertAfter(parent *node, start, end int, entries []string) []string {
	endOfLine, newLine := lineEnd(s.text, end), "\n"+s.indentAt(start)
	if !parent.isFlow() {
		return s.replace(endOfLine, endOfLine, around(newLine, entries, "")...)
	}
	rest := restOfLine.FindStringSubmatch(s.text[end:])
	switch {
	case rest == nil || strings.TrimSpace(s.text[lineStart(s.text, start):start]) != "":
		return s.replace(end, end, around(", ", entries, "")...)
	case rest[1] == "":
		return s.replace(end, endOfLine, around(","+s.text[end:endOfLine]+newLine, entries, "")...)
	}
	return s.replace(endOfLine, endOfLine, around(newLine, entries, ",")...)
}

func (s syntax) setVariable(task *node, name, value string) (texts []string) {
	var entries []string
	for _, key := range s.spellings(name, 0) {
		entries = append(entries, around(key+": ", s.spellings(value, 0), "")...)
	}
	envKey, env := task.member("env")
	if env != nil && len(env.children) == 0 {
		return s.setValue(envKey, env, around("{", entries, "}"))
	}
	if env != nil {
		if key, old := env.member(name); key != nil {
			texts = s.setText(key, old, value)
		}
		// An entry of the mapping's own overrides one that "<<" brings.
		return append(texts, s.addEntry(env, name, entries)...)
	}
	if task.isFlow() {
		return s.addEntry(task, "run", around(s.spellings("env", 0)[0]+": {", entries, "}"))
	}
	return s.addEntry(task, "run", around("env:\n"+s.indentAt(task.children[0].start)+"  ", entries, ""))
}

// addEntry adds to a mapping: after the key named near if it can, and otherwise as late as it can.
func (s syntax) addEntry(mapping *node, near string, entries []string) (texts []string) {
	for pair := range slices.Chunk(mapping.children, 2) {
		added := s.insertAfter(mapping, pair[0].start, pair[1].end, entries)
		texts = append(added, texts...)
		if pair[0].value == near {
			break
		}
	}
	return texts
}
