package fresh

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/scheduler"
)

// taint holds the generated files that have a secret in them, and those that were made from such a file.
// None may reach the cache, and a search would not find the secret in an archive.
type taint struct {
	mu    sync.RWMutex
	names map[string]bool
}

// learn takes in the outputs of a success that trace has marked.
func (t *taint) learn(s *state) {
	if !slices.ContainsFunc(s.parts, func(p part) bool { return p.kind == taintPart }) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.names == nil {
		t.names = map[string]bool{}
	}
	for _, f := range s.outputs {
		t.names[f.name] = true
	}
}

// among returns a tainted input of a task, or "".
func (t *taint) among(s *state) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.names == nil {
		return ""
	}
	for _, f := range slices.Concat(s.produced, s.sources) {
		if t.names[f.name] {
			return f.name
		}
	}
	return ""
}

// traceSecrets marks a success whose outputs are tainted.
func (c *Checker) traceSecrets(job *scheduler.Job, s *state) {
	if len(s.outputs) == 0 || c.Masker.Empty() {
		return
	}
	suspect := job.Cache != nil || job.Secrets != nil || secretInput(s) != ""
	if c.taint.among(s) != "" || suspect && c.holdSecret(s.outputs) {
		s.parts = append(slices.Clip(s.parts), part{kind: taintPart})
	}
}

// secretInput names an input that holds a secret, or returns "".
func secretInput(s *state) string {
	for _, p := range s.parts {
		if where, isSecret := strings.CutPrefix(p.name, "a secret in "); isSecret && p.kind != dependencyPart {
			return where
		}
	}
	return ""
}

// holdSecret is also true of a file that cannot be read.
func (c *Checker) holdSecret(files []file) bool {
	var reader pieceReader
	return slices.ContainsFunc(files, func(f file) bool {
		full := c.tree.path(f.name)
		s, _ := stat(full, true)
		return s.regular && reader.read(full, s.size, func(piece, _ []byte) error {
			if c.Masker.Contains(string(piece)) {
				return errors.New("it holds a secret")
			}
			return nil
		}) != nil
	})
}
