package journal

import (
	"cmp"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
)

// noFile is the file name in the scope of a plan that came from no file.
const noFile = "-"

// Scope names a plan in the state folder: by its path from the folder's parent if it is in there, so that the two
// can be moved or copied together. dir and file are absolute, and file may be empty.
func (s Store) Scope(dir, file string) string {
	path := cmp.Or(file, filepath.Join(dir, noFile))
	if rel, err := filepath.Rel(filepath.Dir(s.Dir), path); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return path
}

// scopeOf also works out the scope of a run of version 1, which recorded only its file.
func (s Store) scopeOf(t *tally) string {
	if t.Scope != "" {
		return t.Scope
	}
	scope := s.Scope(filepath.Dir(s.Dir), t.File)
	if filepath.IsAbs(scope) && filepath.Base(s.Dir) == DefaultFolder { // the folder has moved since
		return filepath.Base(scope)
	}
	return scope
}

// Selector picks the runs of one plan, or of the plans in one folder. The zero value picks every run.
type Selector struct {
	// Dir is the folder, and File the plan if one was named. Both are absolute.
	Dir, File string
	// Default is the plan that a command means when it names none. It narrows the choice once it has been run.
	Default string
	// Parent is the run whose task is asking.
	Parent string
}

// Runs returns the runs that a selector picks, newest first.
func (s Store) Runs(sel Selector) (iter.Seq[Entry], error) {
	entries, err := s.entries()
	here := s.Scope(sel.Dir, "")
	match := func(e Entry) bool { return sel.Dir == "" || filepath.Dir(e.Scope) == filepath.Dir(here) }
	if sel.File != "" {
		match = func(e Entry) bool { return e.Scope == s.Scope(sel.Dir, sel.File) }
	} else if scope := s.Scope(sel.Dir, sel.Default); sel.Default != "" {
		if _, ran := first(entries, func(e Entry) bool { return e.Scope == scope && !e.Watch }); ran {
			match = func(e Entry) bool { return e.Scope == scope || e.Scope == here }
		}
	}
	return func(yield func(Entry) bool) {
		for e := range entries {
			// A run that cannot be read may be of any plan.
			if (match(e) || e.Status == Unreadable && e.File == "") && !yield(e) {
				return
			}
		}
	}, err
}

// Last returns the latest of the selected runs that a person started. Inside a task, one that a task of the same run started comes first.
func (s Store) Last(sel Selector) (Entry, error) {
	runs, err := s.Runs(sel)
	if err != nil {
		return Entry{}, err
	}
	for _, parent := range slices.Compact([]string{sel.Parent, ""}) {
		if e, found := first(runs, func(e Entry) bool { return e.Parent == parent && !e.Watch }); found {
			return e, nil
		}
	}
	err = fmt.Errorf("%w is recorded in %s", ErrNoRun, s.Dir)
	if others, _ := s.List(1); len(others) > 0 {
		err = fmt.Errorf("%w of %s that a person started is recorded in %s; name a plan file, or a run from \"dagrun runs\"",
			ErrNoRun, cmp.Or(sel.File, sel.Default, "a plan in "+sel.Dir), s.Dir)
	}
	return Entry{}, err
}

func first(entries iter.Seq[Entry], match func(Entry) bool) (Entry, bool) {
	for e := range entries {
		if match(e) {
			return e, true
		}
	}
	return Entry{}, false
}

// HasOnePlan reports whether all the runs are of one plan.
func (s Store) HasOnePlan() bool {
	entries, _ := s.entries()
	latest, _ := first(entries, func(Entry) bool { return true })
	_, other := first(entries, func(e Entry) bool { return e.Scope != latest.Scope })
	return !other
}
