package journal

import (
	"errors"
	"io/fs"
	"slices"
)

// PruneWatched deletes all but the latest keep of the selected runs that a watch started, and the runs that their tasks started.
// It passes over a run that is alive, or that has an undo or a cleanup to run. No other run is touched.
func (s Store) PruneWatched(sel Selector, keep int) error {
	selected, err := s.Runs(sel)
	var old []Entry
	for e := range selected {
		if e.Watch {
			old = append(old, e)
		}
	}
	if old = old[min(keep, len(old)):]; len(old) == 0 {
		return err
	}
	all, err := s.List(0)
	for head := 0; head < len(old); head++ { // the list grows
		old = append(old, slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return e.Parent != old[head].ID })...)
	}
	for _, e := range slices.Backward(old) {
		if s.Alive(e.ID) || s.owesCleanup(e) || !e.Watch && s.canUndo(e) {
			continue
		}
		if failure := s.remove(e.ID); !errors.Is(failure, ErrAlive) && !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (s Store) canUndo(e Entry) bool {
	run, err := s.Read(e.ID)
	return err != nil || slices.ContainsFunc(run.Tasks, func(t *Task) bool { return t.Def.Undo != "" })
}
