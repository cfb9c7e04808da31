package journal

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/scheduler"
)

// lenient lets any text be written. Replacing its bad bytes can make two names the same.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Encode appends an event to dst as one line of JSON, newline included.
func Encode(dst []byte, e *scheduler.Event) ([]byte, error) {
	if !utf8.ValidString(e.Output) {
		binary := *e
		binary.Output, binary.OutputBytes = "", []byte(e.Output)
		e = &binary
	}
	line := bytes.NewBuffer(dst)
	if err := json.MarshalWrite(line, e, lenient); err != nil {
		return dst, fmt.Errorf("cannot encode a %s event: %w", e.Type, err)
	}
	return append(line.Bytes(), '\n'), nil
}

// decode reads one line into e, which must be zero.
func decode(line []byte, e *scheduler.Event) error {
	err := json.Unmarshal(line, e, lenient)
	if err == nil && e.Type == "" {
		return fmt.Errorf("it has no %q", "type")
	}
	return err
}

// versionOf returns the format that a line declares, even if this release cannot read the rest of it.
func versionOf(line []byte) int {
	var head struct {
		Start struct {
			Version int `json:"version"`
		} `json:"start"`
	}
	_ = json.Unmarshal(line, &head, lenient) // a line that declares none gives 0
	return head.Start.Version
}

// holdsRecord reports whether a line was once written whole, unlike what a crash leaves:
// the start of a line, then perhaps NULs or stale bytes.
func holdsRecord(line []byte) bool {
	line = line[bytes.LastIndexByte(line, 0)+1:]
	return bytes.HasSuffix(bytes.TrimSpace(line), []byte("}")) && bytes.Contains(line, []byte(`"run":"`))
}
