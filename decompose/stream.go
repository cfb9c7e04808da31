package decompose

import "errors"

var errRunaway = errors.New("the reply was stopped")

// maxRepeats tolerates one duplicate id, so that it is corrected together with any other problems.
const maxRepeats = 2

// entryScanner finds the entries of the "tasks" list in a reply that is still arriving.
// What it finds is only a preview: the whole reply is parsed again.
type entryScanner struct {
	depth             int
	inString, escaped bool
	// key is the start of the last string at the top level, and inTasks says that the list after "tasks" is open.
	key     []byte
	inTasks bool
	entry   []byte
}

const (
	tasksKey   = "tasks"
	entryDepth = 3
)

// scan returns the entries that delta completes.
func (s *entryScanner) scan(delta string) (entries [][]byte) {
	for _, c := range []byte(delta) {
		if s.entry != nil {
			s.entry = append(s.entry, c)
		}
		switch {
		case s.inString:
			s.inString = s.escaped || c != '"'
			s.escaped = !s.escaped && c == '\\'
			if s.inString && s.depth == 1 && len(s.key) <= len(tasksKey) {
				s.key = append(s.key, c)
			}
		case s.depth == 0 && c != '{': // prose, or a code fence
		case c == '"':
			s.inString, s.key = true, s.key[:0]
		case c == '{' || c == '[':
			s.depth++
			if s.depth == entryDepth-1 {
				s.inTasks = c == '[' && string(s.key) == tasksKey
			}
			if s.depth == entryDepth && s.inTasks && c == '{' {
				s.entry = []byte{c}
			}
		case c == '}' || c == ']':
			if s.depth == entryDepth && s.entry != nil {
				entries, s.entry = append(entries, s.entry), nil
			}
			s.depth--
		}
	}
	return entries
}
