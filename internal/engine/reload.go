package engine

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/resume"
	"example.com/dagrun/plan"
)

// digest identifies the text of a plan. files has that of each file, if there are several.
type digest struct {
	whole string
	files map[string]string
}

func digestOf(p *plan.Plan, dir string) digest {
	if p.Extra[ProgramMark] != nil {
		return digest{whole: digestOfBuilt(p)}
	}
	d := digest{whole: p.Digest()}
	if names := p.Files(); len(names) > 1 {
		d.files = map[string]string{}
		for _, name := range names {
			if rel, err := filepath.Rel(dir, absolute(name)); err == nil {
				d.files[rel] = p.Digest(name)
			}
		}
	}
	return d
}

// planToResume returns the plan to go on with, and the digest of the files that it matches.
func (p *past) planToResume(opts *Options) (*plan.Plan, digest, error) {
	recorded, then := resume.Rewind(p.run, p.plan, slices.Concat(opts.Rerun, opts.Skip)), digest{p.start.Digest, p.start.Files}
	var now digest
	if p.current != nil {
		now = digestOf(p.current, p.plan.Dir)
	}
	switch gone := p.plan.File == "" || errors.Is(p.fileErr, fs.ErrNotExist); {
	case opts.Program != nil && now.whole != then.whole:
	case opts.Program != nil:
		return recorded, then, nil
	case gone && opts.Reload:
		return nil, then, usage("the run has no plan file to reload")
	case gone, p.fileErr == nil && now.whole == then.whole && (!opts.Reload || len(opts.Params) == 0):
		return recorded, then, nil
	case !opts.Reload && !p.onlyRepaired(then, now):
		return nil, then, usage("%s has changed since the run; resume with %s to take the edits", p.changedFile(then, now), option.Reload)
	case p.fileErr != nil:
		return nil, then, p.fileErr
	}
	return resume.Reload(p.run, recorded, p.current, opts.Rerun), now, nil
}

// onlyRepaired reports whether each plan file that differs is as a repair has left it.
func (p *past) onlyRepaired(then, now digest) bool {
	changed := []string{p.plan.File}
	if then.files != nil {
		changed = nil
		for name, sum := range then.files {
			if now.files[name] != sum {
				changed = append(changed, filepath.Join(p.plan.Dir, name))
			}
		}
	}
	return p.fileErr == nil && !slices.ContainsFunc(changed, func(file string) bool { return !leftByRepair(p.run, p.plan.Dir, file) })
}

func (p *past) changedFile(then, now digest) string {
	root := filepath.Base(p.plan.File)
	if now.files != nil && then.files[root] == now.files[root] {
		for _, name := range maputil.SortedKeys(then.files) {
			if then.files[name] != now.files[name] {
				return name + ", which " + root + " includes,"
			}
		}
	}
	return root
}

// files returns the absolute paths of the plan's files, then and now.
func (p *past) files() (paths []string) {
	for name := range p.start.Files {
		paths = append(paths, filepath.Join(p.plan.Dir, name))
	}
	if p.current != nil {
		paths = append(paths, p.current.Files()...)
	}
	return paths
}

// original returns a task as it was before its own patch of this cause: as the plan file has it, or else as the record does.
func (p *past) original(id string, cause plan.Cause) *plan.Task {
	if p.current != nil && p.fileErr == nil {
		if i := slices.IndexFunc(p.current.Tasks, func(t plan.Task) bool { return t.ID == id }); i >= 0 {
			return &p.current.Tasks[i]
		}
	}
	for _, revision := range slices.Backward(p.run.Revisions) {
		if revision.Patch.Task == id && revision.Patch.Cause == cause && len(revision.Before) > 0 {
			return fields.RewriteTask(revision.Before[len(revision.Before)-1], p.restore)
		}
	}
	return nil
}
