package fresh

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

// leftover is a file that stood in a territory as the action began. If it is still the same, the action did not write it.
type leftover struct {
	stamp    stamp
	hash     xxh3.Uint128
	standing standing
}

func (s survey) files() []string {
	return slices.DeleteFunc(maputil.SortedKeys(s), func(full string) bool { return s[full].folder })
}

// empty deletes what earlier builds have left in a territory, so that the next result holds nothing of them. It returns what must stay.
//
// It deletes nothing if a file that must stay may belong to the same unknown build as one that would go.
// A compiler that finds its note of what it has written does not write those files again.
func (t *territory) empty(found survey) (map[string]leftover, error) {
	files := found.files()
	sources, left := t.sourcesAmong(files), map[string]leftover{}
	files = slices.DeleteFunc(files, func(full string) bool { return sources[full] != 0 })
	isForeign := func(full string) bool { return !t.own()[t.relative(full)] }
	if unknown := firstUntracked(sources); unknown != "" && slices.ContainsFunc(files, isForeign) {
		return nil, fmt.Errorf(`it ran on the files of an earlier build: %s may be one of them, or a source file; `+
			`if this lasts, delete it or take it out of "generates" with "!"`, t.tree.name(unknown))
	}
	for full, standing := range sources {
		s := found[full]
		f, err := t.tree.look(candidate{name: t.tree.name(full), status: &s}, file{})
		if err != nil {
			return nil, t.tree.readError(full, err)
		}
		left[full] = leftover{s.stamp, f.hash, standing}
	}
	// The task may count on the folder that it names being there.
	return left, t.clear(found, files, t.isNamed)
}

func firstUntracked(sources map[string]standing) string {
	for _, full := range maputil.SortedKeys(sources) {
		if sources[full] != trackedFile {
			return full
		}
	}
	return ""
}

// writtenKey returns the key of a list of what a task has written in this checkout, in a run that left no result.
func (c *Checker) writtenKey(t *plan.Task) cache.Key {
	return sha256.Sum256(appendText(appendText([]byte("files that were written"), c.tree.dir), t.ID))
}

// noteWritten lists the files that an action has written, if its next run would otherwise take some for a person's.
func (p *Pending) noteWritten() {
	c, t := p.checker, p.occupied
	found, err := t.survey()
	if err != nil {
		return
	}
	next := *t
	next.own = func() map[string]bool { return nil }
	if firstUntracked(next.sourcesAmong(found.files())) == "" {
		return
	}
	var written []file
	for _, full := range found.files() {
		s := found[full]
		if before, wasThere := p.found[full]; wasThere && before.stamp == s.stamp && !t.own()[c.relative(full)] {
			continue
		}
		if f, err := c.tree.look(candidate{name: c.tree.name(full), status: &s}, file{}); err == nil && f.name != "" {
			written = append(written, f)
		}
	}
	c.listWritten(p.job.Task, written)
}

// listWritten keeps a note that these files are a task's, for as long as they stay the same.
func (c *Checker) listWritten(t *plan.Task, files []file) {
	list := &cache.Result{Key: c.writtenKey(t), Rejected: true}
	for _, f := range files {
		if name := c.relative(f.name); !c.Masker.Contains(name) {
			list.Files = append(list.Files, cache.File{Name: name, Hash: c.saltedHash(f)})
		}
	}
	c.Cache.Put(list, nil)
}

// saltedHash stands for a file's content in such a list. The file may hold a secret.
func (c *Checker) saltedHash(f file) [16]byte {
	return xxh3.Uint128{Lo: uint64(c.salted(f.identity().String()))}.Bytes()
}

// ownNames returns the names in a task's last result, and those that listWritten has listed and nobody has changed since.
func (c *Checker) ownNames(t *plan.Task, last *state) map[string]bool {
	names := c.namesIn(last)
	list := c.Cache.Local(c.writtenKey(t))
	if list == nil {
		return names
	}
	for _, listed := range list.Files {
		full := path.Join(c.tree.dir, listed.Name)
		if s, err := stat(full, true); err == nil && !names[listed.Name] {
			f, err := c.tree.look(candidate{name: c.tree.name(full), status: &s}, file{})
			names[listed.Name] = err == nil && c.saltedHash(f) == listed.Hash
		}
	}
	return names
}
