package fresh

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/worktree"
)

// packing makes a result of what stands in a territory.
type packing struct {
	*territory
	result  *cache.Result
	content io.Writer
	// projectPaths are the ways to spell the project's folder. bound is nil while the result holds no such path.
	projectPaths []string
	bound        *cache.Binding
	reader       pieceReader
}

func (t *territory) newPacking(result *cache.Result, content io.Writer) *packing {
	paths := slices.Compact([]string{t.tree.dir, worktree.Resolve(t.tree.dir)})
	return &packing{territory: t, result: result, content: content, projectPaths: paths}
}

// pack adds the files. outputs are those of the task's record, and left what stood there as its action began.
func (p *packing) pack(outputs []file, left map[string]leftover) error {
	found, err := p.survey()
	if err != nil {
		return err
	}
	for _, full := range maputil.SortedKeys(found) {
		s, name := found[full], p.tree.name(full)
		entry := cache.File{Name: p.relative(full), Mode: s.mode}
		recorded, isOutput := findFile(outputs, name)
		entry.Hash = recorded.hash.Bytes()
		if s.regular {
			entry.Size = s.size
		}
		before, wasThere := left[full]
		untouched := wasThere && before.stamp == s.stamp && before.hash == recorded.hash
		switch {
		case s.folder:
		case !isOutput:
			err = errors.New(name + " appeared after it had ended")
		case untouched && s.link:
			err = fmt.Errorf(`it did not make the link %s; if its files go there, end that glob of "generates" with "/"`, name)
		case untouched:
			p.result.Found = append(p.result.Found, entry)
			continue
		case before.standing == ignoredFile: // as a compiler's note, by which it may have passed over files that are gone
			err = fmt.Errorf("it may have built on the %s of an earlier build", name)
		case s.link:
			entry.Link, err = os.Readlink(full)
		default:
			err = p.copy(full, s, recorded)
		}
		if err == nil && !utf8.ValidString(entry.Name+entry.Link) {
			err = fmt.Errorf("the name %q is not UTF-8", name)
		}
		if err == nil {
			err = p.search(name, []byte(entry.Name+"\n"+entry.Link))
		}
		if err != nil {
			return err
		}
		p.result.Files = append(p.result.Files, entry)
	}
	if len(p.filesOf(p.result)) != len(outputs) {
		return errors.New("its files changed after it had ended")
	}
	return nil
}

// copy adds a file to the content, and makes sure that it is the one which was recorded.
func (p *packing) copy(full string, s status, recorded file) error {
	var sum xxh3.Hasher
	var size int64
	err := p.reader.read(full, s.size, func(piece, added []byte) error {
		if err := p.search(recorded.name, piece); err != nil {
			return err
		}
		size += int64(len(added))
		_, err := io.MultiWriter(&sum, p.content).Write(added)
		return err
	})
	if err != nil {
		return err
	}
	if size != s.size || withMode(sum.Sum128(), s) != recorded.hash {
		return errors.New(recorded.name + " changed after it had ended")
	}
	return nil
}

// search refuses a part of the result that holds a secret, and notes the folders whose paths it holds.
func (p *packing) search(what string, text []byte) error {
	if !p.Masker.Empty() && p.Masker.Contains(string(text)) {
		return errors.New(what + " holds a secret")
	}
	project, home := p.holdsProject(text), holdsPath(text, p.home)
	if (project || home) && p.bound == nil {
		p.bound = &cache.Binding{By: what}
	}
	if project || home {
		p.bound.Project, p.bound.Home = p.bound.Project || project, p.bound.Home || home
	}
	return nil
}

func (p *packing) holdsProject(text []byte) bool {
	return slices.ContainsFunc(p.projectPaths, func(folder string) bool { return holdsPath(text, folder) })
}

func holdsPath(text []byte, folder string) bool {
	return len(folder) > len("/") && bytes.Contains(text, []byte(folder))
}
