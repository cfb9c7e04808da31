package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"example.com/dagrun/internal/private"
)

const maxCommits = "5000"

// rebuild makes a new repository for a copy. The real one's settings may hold credentials, and so may its objects:
// the new one has the commits, but only the current versions of the files that were copied.
type rebuild struct {
	*Copy
	from    repository
	objects map[string]bool // the ids to take along
	hidden  map[string]bool // by path in the work tree
	err     error           // after the first, the other steps do nothing
}

func (c *Copy) rebuildRepository(ctx context.Context, from repository) error {
	r := &rebuild{Copy: c, from: from, objects: map[string]bool{}, hidden: map[string]bool{}}
	format := strings.TrimSpace(r.inReal(ctx, "", "rev-parse", "--show-object-format"))
	r.inCopy(ctx, "", "init", "--quiet", "--template=", "--object-format="+format)
	r.write("info/exclude", r.realFile(ctx, "info/exclude"))
	r.findHidden(ctx)

	// These fail before the first commit, and on a detached head.
	head, _ := from.git(ctx, from.top, "", "rev-parse", "--quiet", "--verify", "HEAD")
	branch, _ := from.git(ctx, from.top, "", "symbolic-ref", "--quiet", "HEAD")
	if head != "" {
		r.takeHistory(ctx)
	}
	if branch != "" {
		head = "ref: " + branch
	}
	r.write("HEAD", head)

	index := r.inReal(ctx, "", "ls-files", "-z", "--stage")
	absent := r.takeFiles(index, 1)
	var ids strings.Builder
	for id := range r.objects {
		ids.WriteString(id + "\n")
	}
	// Written straight to a file, the pack would first go into the real repository.
	pack := r.inReal(ctx, ids.String(), "pack-objects", "--quiet", "--stdout", "--window=0", "--compression=0")
	r.inCopy(ctx, pack, "index-pack", "--stdin")
	r.inCopy(ctx, index, "update-index", "-z", "--index-info")
	r.inCopy(ctx, absent, "update-index", "-z", "--skip-worktree", "--stdin")
	r.inCopy(ctx, "", "update-index", "-q", "--unmerged", "--refresh")
	if r.err != nil || from.prefix != "" {
		return r.err
	}
	return c.eachFile(ctx, ".git", func(name string, _ fs.FileInfo) error {
		if _, copied := c.baseline.files[name]; copied {
			return nil // a hook
		}
		return c.baseline.add(name, filepath.Join(c.Dir, name))
	})
}

func (r *rebuild) inReal(ctx context.Context, input string, args ...string) (out string) {
	if r.err == nil {
		out, r.err = r.from.git(ctx, r.from.top, input, args...)
	}
	return out
}

func (r *rebuild) inCopy(ctx context.Context, input string, args ...string) {
	if r.err == nil {
		fresh := repository{env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}}
		_, r.err = fresh.git(ctx, r.tree, input, args...)
	}
}

// realFile returns "" for a file that the real repository lacks.
func (r *rebuild) realFile(ctx context.Context, name string) string {
	name = strings.TrimSpace(r.inReal(ctx, "", "rev-parse", "--git-path", name))
	if !filepath.IsAbs(name) {
		name = filepath.Join(r.from.top, name)
	}
	text, _ := os.ReadFile(name)
	return string(text)
}

func (r *rebuild) write(name, text string) {
	if r.err == nil && text != "" {
		name = filepath.Join(r.tree, ".git", name)
		r.err = errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644))
	}
}

func (r *rebuild) findHidden(ctx context.Context) {
	for _, name := range r.Withheld {
		r.hidden[r.from.prefix+name] = true
	}
	for _, omitted := range r.options.Omit {
		name, _ := filepath.Rel(r.from.top, omitted)
		r.hidden[filepath.ToSlash(name)] = true
	}
	for _, record := range records(r.inReal(ctx, "", "ls-files", "-z", "-t")) {
		name, sparse := strings.CutPrefix(record, "S ")
		if sparse && !exists(r.from.top, name) {
			r.hidden[name] = true
		}
	}
}

func (r *rebuild) takeHistory(ctx context.Context) {
	shallow := r.realFile(ctx, "shallow")
	for line := range strings.FieldsSeq(r.inReal(ctx, "", "rev-list", "--boundary", "--max-count="+maxCommits, "HEAD", "--")) {
		id, oldest := strings.CutPrefix(line, "-")
		r.objects[id] = true
		if oldest {
			shallow += id + "\n"
		}
	}
	r.write("shallow", shallow)

	var refs strings.Builder
	const format = "--format=%(objectname) %(refname) %(*objectname)"
	for line := range strings.Lines(r.inReal(ctx, "", "for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes")) {
		fields := strings.Fields(line)
		if r.objects[fields[0]] || r.objects[fields[len(fields)-1]] {
			r.objects[fields[0]] = true
			refs.WriteString(fields[0] + " " + fields[1] + "\n")
		}
	}
	r.write("packed-refs", refs.String())

	r.objects[strings.TrimSpace(r.inReal(ctx, "", "rev-parse", "HEAD^{tree}"))] = true
	r.takeFiles(r.inReal(ctx, "", "ls-tree", "-z", "-r", "-t", "HEAD"), 2)
}

// takeFiles reads records of "MODE ...\tPATH" whose ids are in the given field.
// It returns the paths that it left, each ending in NUL.
func (r *rebuild) takeFiles(listing string, idField int) (absent string) {
	const tree, submodule = "040000", "160000"
	var paths strings.Builder
	for _, record := range records(listing) {
		facts, name, _ := strings.Cut(record, "\t")
		switch fields := strings.Fields(facts); {
		case fields[0] == submodule:
		case fields[0] == tree || r.mayHave(name):
			r.objects[fields[idField]] = true
		case fields[2] == "0": // in the index, and not in conflict
			paths.WriteString(name + "\x00")
		}
	}
	return paths.String()
}

func (r *rebuild) mayHave(name string) bool {
	for ; strings.HasPrefix(name, r.from.prefix) && name != "."; name = path.Dir(name) {
		if r.hidden[name] || private.IsName(path.Base(name)) {
			return false
		}
		if path.Dir(name) == path.Clean(r.from.prefix) {
			return true
		}
	}
	return false
}
