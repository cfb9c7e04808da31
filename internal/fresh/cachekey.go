package fresh

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// keyFormat changes whenever a key, or the meaning of a result, does.
const keyFormat = "dagrun cache 1 " + runtime.GOOS + "/" + runtime.GOARCH

// cacheKey returns the key of a task that has these inputs. Its dependencies count as the core says, and not as in a fingerprint.
func (c *Checker) cacheKey(job *scheduler.Job, g globs, s *state) cache.Key {
	text := appendWords(appendText(appendText(nil, keyFormat), job.Task.ID), uint64(job.Cache.Upstream))
	return sha256.Sum256(c.appendFiles(c.appendOwnInputs(text, job.Task, g, s), s.produced))
}

// appendOwnInputs encodes the inputs of a task that are not its dependencies, in a way that is the same in every checkout.
func (c *Checker) appendOwnInputs(text []byte, t *plan.Task, g globs, s *state) []byte {
	parts := slices.DeleteFunc(slices.Clone(s.parts), func(p part) bool {
		if p.kind != programPart {
			return p.kind != definitionPart
		}
		// These count as files, or as its result. Whether they are named here depends on whether they exist yet.
		name := c.fileOf(t, p)
		_, isSource := findFile(s.sources, name)
		_, isProduced := findFile(s.produced, name)
		return isSource || isProduced || name != "" && selects(g.generates, c.tree.path(name))
	})
	slices.SortFunc(parts, func(a, b part) int { return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.hash, b.hash)) })
	text = binary.AppendUvarint(text, uint64(len(parts)))
	for _, p := range parts {
		text = appendWords(appendText(text, p.name), uint64(p.hash))
	}
	return c.appendFiles(text, s.sources)
}

// fileOf returns the name of the file that a program's part stands for, or "" if that is not plain.
func (c *Checker) fileOf(t *plan.Task, p part) (name string) {
	word, outside := strings.CutPrefix(p.name, "the program ")
	if !outside {
		return p.name
	}
	for _, program := range c.Uses(t, t.Run).Programs {
		if cmp.Or(program.Word, filepath.Base(program.Path)) != word {
			continue
		}
		if name != "" {
			return ""
		}
		name = filepath.ToSlash(program.Path)
	}
	return name
}

// appendFiles encodes sorted files.
func (c *Checker) appendFiles(text []byte, files []file) []byte {
	const usualBytes = 64
	text = binary.AppendUvarint(slices.Grow(text, usualBytes*len(files)), uint64(len(files)))
	if slices.ContainsFunc(files, func(f file) bool { return filepath.IsAbs(f.name) }) {
		files = slices.Clone(files)
		for i := range files {
			files[i].name = c.relative(files[i].name)
		}
		files = sortFiles(files)
	}
	for _, f := range files {
		text = appendWords(appendText(text, f.name), f.hash.Hi, f.hash.Lo)
	}
	return text
}

// portableHash returns record.Success.Portable for a task that is in this state, and that printed this.
func (c *Checker) portableHash(job *scheduler.Job, g globs, s *state, printed record.Hash) record.Hash {
	t := job.Task
	if !job.Portable || s.flaw != "" || !t.Cutoff && len(t.Sources)+len(t.Generates) == 0 {
		return 0
	}
	text := c.appendFiles(nil, s.outputs)
	switch {
	case t.Cutoff:
		text = appendWords(text, uint64(printed))
	case len(t.Sources) > 0:
		text = c.appendOwnInputs(text, job.Task, g, s)
	}
	if !t.Cutoff && len(t.Generates) == 0 { // no file shows whether what it left behind holds a secret's old value
		for _, p := range s.parts {
			if p.kind == secretPart {
				text = appendWords(text, uint64(p.hash))
			}
		}
	}
	return record.Of(string(text)) | 1
}

// boundKey returns the key under which a result is kept that holds the paths of these folders.
func (c *Checker) boundKey(key cache.Key, bound *cache.Binding) cache.Key {
	text := appendFlag(appendFlag(key[:], bound.Project), bound.Home)
	if bound.Project {
		text = appendText(text, c.tree.dir)
	}
	if bound.Home {
		text = appendText(text, c.home)
	}
	return sha256.Sum256(text)
}

// madeKey returns the key under which a cluster's workers find the very files that a task has made in a run.
func madeKey(t *plan.Task, success *record.Success) cache.Key {
	return sha256.Sum256(appendWords(appendText([]byte("files that were made"), t.ID), uint64(success.Files)))
}

// withKey returns s with a note of the key that its result has in the cache.
func (s state) withKey(key cache.Key) state {
	s.parts = append(slices.Clip(s.parts), part{name: string(key[:]), kind: keyPart})
	return s
}

// key returns what withKey noted.
func (s *state) key() (key cache.Key, noted bool) {
	for _, p := range s.parts {
		if p.kind == keyPart {
			return key, copy(key[:], p.name) == len(key)
		}
	}
	return key, false
}
