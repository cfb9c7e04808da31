package plan

import (
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/refs"
)

// source is one plan file. A task keeps only its offset in json; lines,
// columns and the places of fields are worked out when a diagnostic asks.
type source struct {
	name string
	text string // as written
	json string // standard JSON; its offsets are those of text, unless marks is set
	// marks give the place in a YAML text of each value in json.
	marks []mark

	mu         sync.Mutex
	lineStarts []int
	members    map[int]map[string]member
	last       mark // the latest column counted, since a plan may be one huge line
}

type mark struct{ offset, line, column int }

// member is where the name and the value of one entry of an object or list start.
type member struct{ name, value int }

type place struct {
	src    *source
	offset int
}

// Place is a location in a plan, for a diagnostic.
type Place struct {
	from place
	path []string
	name bool
	task string
}

// At is the place of a field of the task. Each step is a key, a list index or the text of a list item.
// Where the file has no such field, it is the nearest place that it does have.
func (t *Task) At(path ...string) Place { return Place{from: t.at, path: path, task: t.ID} }

// At is the place of a field of the plan.
func (p *Plan) At(path ...string) Place { return Place{from: p.at, path: path} }

// Key moves a Place from a field's value to its name.
func (p Place) Key() Place {
	p.name = true
	return p
}

// Position is where the task was written. The line is 0 for a task that came from no file.
func (t *Task) Position() (file string, line, column int) {
	note := t.At().Note("")
	return note.File, note.Line, note.Column
}

// Note returns a message at this place.
func (p Place) Note(message string) Note {
	src := p.from.src
	if src == nil {
		return Note{Message: message}
	}
	src.mu.Lock()
	defer src.mu.Unlock()
	at := member{p.from.offset, p.from.offset}
	for _, step := range p.path {
		next, ok := src.membersAt(at.value)[step]
		if !ok {
			break
		}
		at = next
	}
	if p.name {
		at.value = at.name
	}
	position := src.position(at.value)
	return Note{Message: message, File: src.name, Line: position.line, Column: position.column, Source: src.line(position.line)}
}

func (s *source) membersAt(offset int) map[string]member {
	if members, ok := s.members[offset]; ok {
		return members
	}
	members := map[string]member{}
	dec := jsontext.NewDecoder(strings.NewReader(s.json[offset:]), jsontext.AllowDuplicateNames(true))
	next := func() (text string, start int, ok bool) {
		raw, err := dec.ReadValue()
		if err != nil {
			return "", 0, false
		}
		if kind := raw.Kind(); kind != '{' && kind != '[' {
			text = refs.ScalarText(raw)
		}
		return text, offset + int(dec.InputOffset()) - len(raw), true
	}
	open, _ := dec.ReadToken()
	kind := open.Kind()
	for index := 0; kind == '{' || kind == '['; index++ {
		text, start, ok := next()
		if !ok {
			break
		}
		entry := member{start, start}
		if kind == '{' {
			_, entry.value, _ = next()
		} else if _, taken := members[strconv.Itoa(index)]; !taken {
			members[strconv.Itoa(index)] = entry
		}
		members[text] = entry
	}
	if s.members == nil {
		s.members = map[int]map[string]member{}
	}
	s.members[offset] = members
	return members
}

func (s *source) position(offset int) mark {
	if len(s.marks) > 0 {
		return s.marks[max(0, sort.Search(len(s.marks), func(i int) bool { return s.marks[i].offset > offset })-1)]
	}
	offset = min(offset, len(s.text))
	line, exact := slices.BinarySearch(s.lines(), offset)
	if exact {
		line++
	}
	from := mark{s.lineStarts[line-1], line, 1}
	if s.last.line == line && s.last.offset <= offset {
		from = s.last
	}
	s.last = mark{offset, line, from.column + utf8.RuneCountInString(s.text[from.offset:offset])}
	return s.last
}

func (s *source) lines() []int {
	if s.lineStarts == nil {
		s.lineStarts = []int{0}
		start := 0
		for line := range strings.Lines(s.text) {
			if start += len(line); strings.HasSuffix(line, "\n") {
				s.lineStarts = append(s.lineStarts, start)
			}
		}
	}
	return s.lineStarts
}

func (s *source) line(number int) string {
	starts := s.lines()
	switch {
	case number < 1 || number > len(starts):
		return ""
	case number == len(starts):
		return s.text[starts[number-1]:]
	}
	return s.text[starts[number-1] : starts[number]-1]
}

// refuse returns the single diagnostic of a file that cannot be parsed any further.
func (s *source) refuse(code string, at mark, message string) Diagnostics {
	return Diagnostics{{Severity: Error, Code: code, Message: message, File: s.name, Line: at.line, Column: at.column, Source: s.line(at.line)}}
}
