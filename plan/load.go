package plan

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"example.com/dagrun/internal/textfile"
)

// Load reads a plan file, whose tasks then run in its folder.
//
// The error for a bad plan is a Diagnostics. Unless the syntax is broken, the plan is returned
// with it, so that the validator can list the rest of its problems; such a plan never runs.
func Load(path string) (*Plan, error) {
	p, err := files{}.load(path)
	if p != nil {
		p.File, p.Dir = path, filepath.Dir(path)
	}
	return p, err
}

// LoadFS is Load for a plan, and its includes, in fsys. Its tasks run in the current folder.
func LoadFS(fsys fs.FS, path string) (*Plan, error) { return files{fsys}.load(path) }

// Read is Parse for a stream.
func Read(r io.Reader, name string) (*Plan, error) { return read(r, name, 0) }

// files is where a plan and its includes come from: an fs.FS, or else the operating system.
type files struct{ fsys fs.FS }

func (f files) load(path string) (*Plan, error) {
	open := func(name string) (fs.File, error) { return os.Open(name) }
	if f.fsys != nil {
		open, path = f.fsys.Open, filepath.ToSlash(path)
	}
	file, err := open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, unreadable(path, err)
	}
	p, err := read(file, path, info.Size())
	if p != nil {
		p.Path, p.files = path, f
	}
	return p, err
}

func read(r io.Reader, name string, size int64) (*Plan, error) {
	if size > MaxFileBytes {
		return nil, tooLarge(name, MaxFileBytes)
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(r, MaxFileBytes+1)); err != nil {
		return nil, unreadable(name, err)
	}
	return Parse(data.Bytes(), name)
}

func unreadable(name string, err error) Diagnostics {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Diagnostics{{Severity: Error, Code: "unreadable", File: name, Message: "cannot read the plan: " + err.Error()}}
}

func tooLarge(name string, limit int) Diagnostics {
	return Diagnostics{{Severity: Error, Code: "limit", File: name, Message: fmt.Sprintf(
		"the plan is over %d MiB, the limit for its format; split it with includes, or use a matrix", limit>>20)}}
}

// Parse reads a plan from data. The name is for diagnostics, and its extension gives the format;
// with neither ".json" nor ".yaml", text that opens as an object or a comment of JSON is JSON.
func Parse(data []byte, name string) (*Plan, error) {
	if len(data) > MaxFileBytes {
		return nil, tooLarge(name, MaxFileBytes)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, unreadable(name, err)
	}
	src := &source{name: name, text: text}
	if strings.TrimSpace(src.text) == "" {
		return nil, src.refuse("syntax", mark{line: 1, column: 1}, `the file is empty; a plan needs "tasks"`)
	}
	if textfile.HoldsYAML(name, src.text) {
		if problems := src.convertYAML(); problems != nil {
			return nil, src.fenceOr(problems)
		}
	} else {
		src.json = src.text
	}
	p, err := src.decode()
	// hujson, which allows comments, is ten times slower, so it sees only files that are not standard JSON.
	if _, broken := errors.AsType[*jsontext.SyntacticError](err); broken && src.marks == nil {
		if problems := src.stripComments(); problems != nil {
			return nil, src.fenceOr(problems)
		}
		p, err = src.decode()
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, src.refuse("syntax", src.position(int(syntax.ByteOffset)), "not valid JSON: "+syntax.Err.Error()+encodingHint(syntax.Err.Error()))
	}
	if err != nil {
		return nil, err
	}
	return p, p.Problems.Err()
}

func encodingHint(message string) string {
	if strings.Contains(message, "UTF-8") {
		return "; save the file as UTF-8"
	}
	return ""
}

// stripComments blanks comments and trailing commas, which keeps every offset.
func (s *source) stripComments() Diagnostics {
	if at := tooDeep(s.text); at >= 0 {
		return s.refuse("limit", s.position(at), fmt.Sprintf("brackets nest more than %d deep", maxValueDepth))
	}
	standard, err := hujson.Standardize([]byte(s.text + "\n"))
	if err == nil {
		s.json = string(standard)
		return nil
	}
	var at mark
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &at.line, &at.column)
	if starts := s.lines(); at.line > 0 {
		at = s.position(starts[min(at.line, len(starts))-1] + at.column - 1)
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	const longest = 200 // the message quotes the bad literal, which can be the rest of the file
	return s.refuse("syntax", at, fmt.Sprintf("not valid JSON: %.*s%s", longest, err, encodingHint(err.Error())))
}

// tooDeep returns the offset at which brackets nest past the limit, or -1. hujson has no such limit.
func tooDeep(text string) int {
	depth := 0
	skipTo := func(i int, end string) int {
		if n := strings.Index(text[i:], end); n >= 0 {
			return i + n + len(end) - 1
		}
		return len(text)
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case strings.HasPrefix(text[i:], "//"):
			i = skipTo(i, "\n")
		case strings.HasPrefix(text[i:], "/*"):
			i = skipTo(i+2, "*/")
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > maxValueDepth {
				return i
			}
		}
	}
	return -1
}

// Files returns the names of the files that a flat plan was read from.
func (p *Plan) Files() (names []string) {
	for _, src := range p.sources {
		names = append(names, src.name)
	}
	return names
}

// Digest changes when the file of a flat plan, or any file that it includes, does.
// It is empty for a plan that came from no file.
// With names from Files, it covers only those.
func (p *Plan) Digest(only ...string) string {
	if len(p.sources) == 0 {
		return ""
	}
	sum := sha256.New()
	for _, src := range p.sources {
		if only == nil || slices.Contains(only, src.name) {
			_, _ = io.WriteString(sum, src.text)
			sum.Write([]byte{0})
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Include reads another plan from the file system that p came from, and adds its file to p's Files. Errors are as for Load.
func (p *Plan) Include(path string) (*Plan, error) {
	included, err := p.files.load(path)
	if included != nil {
		p.sources = append(slices.Clip(p.sources), included.sources...)
	}
	return included, err
}
