package plan

import (
	"bytes"
	"errors"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/refs"
)

const maxValueDepth = 200

// decoder fills plan types from JSON tokens. Unlike a general unmarshaler it goes on
// after a mistake, takes any scalar as text, and records where each task starts.
type decoder struct {
	dec *jsontext.Decoder
	// src is nil for dagrun's own records, which may hold internal fields and have no places.
	src      *source
	err      error
	problems Diagnostics
	task     *Task
	// tasks counts all, and nameless those with no id.
	tasks, nameless int
}

func (s *source) decode() (*Plan, error) {
	d := decoder{dec: jsontext.NewDecoder(strings.NewReader(s.json), jsontext.AllowDuplicateNames(true)), src: s}
	p := &Plan{sources: []*source{s}, Tasks: roomForTasks(strings.Count(s.json, idKey), len(s.json))}
	d.value(reflect.ValueOf(p).Elem(), "the plan")
	if end := d.next(); d.err == nil && end < len(s.json) {
		return nil, &jsontext.SyntacticError{ByteOffset: int64(end), Err: errors.New("text follows the end of the plan")}
	}
	if p.Version > Version || d.problems != nil {
		if problem := s.foreign(); problem != nil {
			return nil, problem
		}
	}
	if p.Version > Version {
		d.problems = nil
		d.problems.Add(Error, "version", p.At("version"), "the plan has format version %d, and this dagrun reads version %d; upgrade dagrun", p.Version, Version)
		return nil, d.problems
	}
	p.Problems = d.problems
	return p, d.err
}

const idKey = `"id"`

// roomForTasks preallocates from a count of "id" keys. Growing the slice would double the peak memory of a big plan.
func roomForTasks(ids, size int) []Task { return make([]Task, 0, min(ids, size/10, MaxTasks+1)) }

// next is the offset of the coming token.
func (d *decoder) next() int {
	offset := int(d.dec.InputOffset())
	if d.src == nil {
		return offset
	}
	for text := d.src.json; offset < len(text) && (text[offset] <= ' ' || text[offset] == ',' || text[offset] == ':'); {
		offset++
	}
	return offset
}

func (d *decoder) place(offset int) Place { return Place{from: place{d.src, offset}} }

func (d *decoder) fail(code string, offset int, format string, args ...any) *Diagnostic {
	return d.problems.Add(Error, code, d.place(offset), format, args...)
}

func (d *decoder) raw() jsontext.Value {
	raw, err := d.dec.ReadValue()
	d.stop(err)
	return raw
}

func (d *decoder) stop(err error) {
	if d.err == nil {
		d.err = err
	}
}

// open enters an object or a list. more then reports whether it has another entry, and leaves it if not.
func (d *decoder) open() {
	if d.dec.StackDepth() > maxValueDepth {
		d.stop(d.tooMuch("values nest more than %d deep", maxValueDepth))
	}
	_, err := d.dec.ReadToken()
	d.stop(err)
}

func (d *decoder) more() bool {
	if kind := d.dec.PeekKind(); d.err == nil && kind != '}' && kind != ']' && kind != 0 {
		return true
	}
	_, err := d.dec.ReadToken()
	d.stop(err)
	return false
}

func (d *decoder) tooMuch(format string, limit int) (problems Diagnostics) {
	problems.Add(Error, "limit", d.place(d.next()), format, limit)
	return problems
}

// mismatch skips a value of the wrong kind.
func (d *decoder) mismatch(name, want string) {
	at, got := d.next(), "a single value"
	switch d.raw().Kind() {
	case '{':
		got = "a mapping"
		if d.src != nil && d.src.marks != nil && want == "text" {
			got += ` (put quotes around text that holds ": " or starts with "{")`
		}
	case '[':
		got = "a list"
	}
	d.invalid(at, "%s must be %s, not %s", name, want, got)
}

func (d *decoder) invalid(offset int, format string, args ...any) {
	code := "invalid_plan"
	if d.task != nil {
		code = "invalid_task"
	}
	d.fail(code, offset, format, args...)
}

// text reads any scalar. Text with no escapes is a slice of the file, and costs no allocation.
func (d *decoder) text(name string) string {
	if kind := d.dec.PeekKind(); kind == '{' || kind == '[' {
		d.mismatch(name, "text")
		return ""
	}
	raw := d.raw()
	if len(raw) < 2 || raw[0] != '"' || bytes.IndexByte(raw, '\\') >= 0 {
		return strings.ReplaceAll(refs.ScalarText(raw), lineEnd(name), "\n")
	}
	if d.src == nil {
		return string(raw[1 : len(raw)-1])
	}
	end := int(d.dec.InputOffset())
	return d.src.json[end-len(raw)+1 : end-1]
}

// lineEnd is what to read as a newline in a field. Scripts lose their CRLF endings,
// because bash takes a carriage return as part of a word.
func lineEnd(name string) string {
	switch name {
	case "run", "check", "when", "undo", "cleanup":
		return "\r\n"
	}
	return "\n"
}

// texts reads a list of scalars, or one scalar written without the list.
func (d *decoder) texts(name string) []string {
	if d.dec.PeekKind() != '[' {
		return []string{d.text(name)}
	}
	var first [8]string
	list := first[:0]
	for d.open(); d.more(); {
		list = append(list, d.text("an item of the list"))
	}
	return append([]string{}, list...)
}

// entries calls each for every key of an object, which must read the value. A repeated key is an error.
func (d *decoder) entries(name string, each func(key string)) {
	if d.dec.PeekKind() != '{' {
		d.mismatch(name, "a mapping")
		return
	}
	seen := map[string]int{}
	for d.open(); d.more(); {
		at, key := d.next(), d.text("a key")
		if first, repeated := seen[key]; repeated {
			d.repeated(key, at, d.place(first))
			continue
		}
		seen[key] = at
		each(key)
	}
}

func (d *decoder) repeated(key string, at int, first Place) {
	problem := d.fail("duplicate_key", at, "%q is given twice; keep one", key)
	problem.Notes = append(problem.Notes, first.Note("first given here"))
	d.raw()
}

func (d *decoder) value(v reflect.Value, name string) {
	if d.dec.PeekKind() == 'n' {
		d.raw()
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if v.Kind() == reflect.String && takesCall(name) && d.dec.PeekKind() == '{' {
		v.SetString(d.readCall(name))
		return
	}
	if v.Kind() == reflect.String {
		v.SetString(d.text(name))
		return
	}
	if d.special(v.Addr().Interface(), name) {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		d.object(v, name)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		d.entries(name, func(key string) {
			item := reflect.New(v.Type().Elem()).Elem()
			d.value(item, name+"."+key)
			v.SetMapIndex(reflect.ValueOf(key), item)
		})
	default:
		d.list(v, name)
	}
}

func (d *decoder) list(v reflect.Value, name string) {
	item := func() {
		if v.Len() == v.Cap() {
			v.Grow(max(min(v.Len(), MaxTasks+1-v.Len()), 1)) // tasks are large, so copy them seldom
		}
		v.SetLen(v.Len() + 1)
		d.value(v.Index(v.Len()-1), "an item of the list")
	}
	switch kind := d.dec.PeekKind(); {
	case kind == '[':
		for d.open(); d.more(); {
			item()
		}
	case kind == '{' && name != "tasks" && name != "subtasks":
		item()
	case v.Type().Elem() == reflect.TypeFor[Task]():
		d.mismatch(name, `a list of tasks, each with an "id"`)
	default:
		d.mismatch(name, "a list")
	}
}
