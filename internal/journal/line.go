package journal

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/scheduler"
)

// lenient allows invalid UTF-8, and the duplicate keys that replacing it can create.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Encode appends an event to dst as one line of JSON, newline included.
func Encode(dst []byte, e *scheduler.Event) ([]byte, error) {
	text, err := e.MarshalJSON()
	if err != nil {
		return dst, fmt.Errorf("cannot encode a %s event: %w", e.Type, err)
	}
	return append(append(dst, text...), '\n'), nil
}

// line is one line of a journal, and the event in it or why there is none.
type line struct {
	text   []byte
	event  scheduler.Event
	damage error
}

func (l *line) decode() {
	if l.damage = l.event.UnmarshalJSON(l.text); l.damage == nil && l.event.Type == "" {
		l.damage = errors.New(`it has no "type"`)
	}
}

// version returns the format that the line declares, even if this release cannot read the rest of it.
func (l *line) version() int {
	if l.damage == nil && l.event.Start == nil {
		return 0
	} else if l.damage == nil {
		return l.event.Start.Version
	}
	var head struct {
		Start struct {
			Version int `json:"version"`
		} `json:"start"`
	}
	_ = json.Unmarshal(l.text, &head, lenient) // a line that declares none gives 0
	return head.Start.Version
}

// holdsRecord tells a corrupted record from a torn write, which is the start of a line, then perhaps NULs or stale bytes.
func holdsRecord(text []byte) bool {
	text = text[bytes.LastIndexByte(text, 0)+1:]
	return bytes.HasSuffix(bytes.TrimSpace(text), []byte("}")) && bytes.Contains(text, []byte(`"run":"`))
}
