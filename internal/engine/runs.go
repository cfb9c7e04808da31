package engine

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/plan"
)

// Which names a run: by the start or the end of its id, or else as the last one of a plan.
type Which struct {
	ID string
	// File is the plan file that was named. Default is the one that a command means when it names none.
	File, Default string
}

func (w Which) isLast() bool { return w.ID == "" || w.ID == "last" }

// Store returns the state folder for the plans in opts.Dir, and which of its runs are meant.
func (o *Options) Store(which Which) (journal.Store, journal.Selector) {
	dir := absolute(o.Dir)
	store := journal.Store{Dir: o.StateFolder(dir)}
	sel := journal.Selector{Dir: dir, Parent: nested.From(environ.OrInherited(o.Environ)).RunID}
	switch {
	case which.File != "":
		sel.File = absolute(which.File)
	case which.Default != "":
		sel.Default = absolute(which.Default)
	case o.Dir == "" && o.StateDir != "", store.Dir != filepath.Join(dir, journal.DefaultFolder) && store.HasOnePlan():
		sel.Dir = "" // nothing else can be meant
	}
	return store, sel
}

// Find returns the id of a run.
func (o *Options) Find(which Which) (id string, err error) {
	store, sel := o.Store(which)
	if which.isLast() {
		var last journal.Entry
		last, err = store.Last(sel)
		id = last.ID
	} else {
		id, err = store.Find(which.ID)
	}
	if err != nil {
		return "", &UsageError{err}
	}
	return id, nil
}

// NoteRefused records that an exec of a plan did not start, so that a bare resume does not answer for it with an older run.
func (o *Options) NoteRefused(file string) {
	if o.DryRun || nested.From(environ.OrInherited(o.Environ)).RunID != "" {
		return
	}
	dir := absolute(o.Dir)
	store := journal.Store{Dir: o.StateFolder(dir)}
	store.MarkRefused(journal.Selector{Dir: dir})
	if file != "" {
		store.MarkRefused(journal.Selector{Dir: dir, File: absolute(file)})
	}
}

// checkRefused refuses a bare resume that follows a refused exec.
func (s *session) checkRefused(which Which) error {
	store, sel := s.Store(which)
	named := journal.Selector{Dir: absolute(s.Dir), File: cmp.Or(sel.File, sel.Default)}
	if which.isLast() && (store.Refused(named) || which.File == "" && store.Refused(journal.Selector{Dir: named.Dir})) {
		return usage(`the last exec was refused, so there is nothing of it to resume; run it again, or resume the run before it by its id, %s`, journal.Short(s.id))
	}
	return nil
}

// nothingToResume is the error for a run that has completed. It is no success if a later run of another plan here has not.
func (s *session) nothingToResume(which Which) error {
	if which.isLast() && which.File == "" {
		latest, err := s.store.Last(journal.Selector{Dir: absolute(s.Dir)})
		if err == nil && latest.ID != s.id && latest.Status != plan.Completed && latest.Status != journal.Undone {
			return usage("run %s has completed, but the later run %s, of %s, has not; name the one that you mean",
				journal.Short(s.id), journal.Short(latest.ID), filepath.Base(latest.Scope))
		}
	}
	return fmt.Errorf("%w: run %s has completed", ErrNothingToDo, journal.Short(s.id))
}

// nothingToUndo is the error for a run with no step left. It names the latest run that has one.
func (s *session) nothingToUndo(which Which) error {
	if latest, err := s.store.Last(journal.Selector{Dir: absolute(s.Dir)}); err == nil && which.isLast() && which.File == "" && latest.ID != s.id {
		if run, err := s.store.Read(latest.ID); err == nil && latest.Status != journal.Undone && len(undoable(run)) > 0 {
			return usage("run %s has nothing to undo, but the later run %s, of %s, has; name the one that you mean",
				journal.Short(s.id), journal.Short(latest.ID), filepath.Base(latest.Scope))
		}
	}
	err := fmt.Errorf(`%w: no task of run %s that started has an "undo" left to run`, ErrNothingToDo, journal.Short(s.id))
	runs, _ := s.store.Runs(journal.Selector{Dir: s.dir, File: cmp.Or(s.file, filepath.Join(s.dir, "-"))})
	for e := range runs {
		if !which.isLast() || e.ID == s.id || e.Status == journal.Undone || e.Parent != "" {
			continue
		}
		if run, unreadable := s.store.Read(e.ID); unreadable == nil && len(undoable(run))+len(reversible(run)) > 0 {
			return fmt.Errorf(`%w; the latest run that has is %s, which "dagrun undo %[2]s" takes back`, err, journal.Short(e.ID))
		}
	}
	return err
}

// undoable returns the tasks of a run that have started, and have an undo.
func undoable(run *journal.Run) map[string]bool {
	ids := map[string]bool{}
	for _, e := range run.Executions {
		if e.Task.Undo != "" && !e.Idle {
			ids[e.Task.ID] = true
		}
	}
	for _, t := range run.Tasks {
		if t.Def.Undo != "" && (t.LegacyStart || t.Legacy && t.Status == plan.Completed && !t.Cached) {
			ids[t.Def.ID] = true
		}
	}
	return ids
}

// checkNewer refuses to resume or undo a run when another run of its plan has since done the same tasks, and has not been undone.
// It returns the completed tasks that another run has spoiled or, with DespiteNewer, has done with other inputs.
func (s *session) checkNewer(run *journal.Run, undoing bool) (redone map[string]string, err error) {
	if s.file == "" {
		return nil, nil
	}
	runs, err := s.store.Runs(journal.Selector{Dir: s.dir, File: s.file})
	redone = map[string]string{}
	for e := range runs {
		if e.ID == run.ID || e.Parent == run.ID || undoing && e.Status == journal.Undone || !e.Ended.IsZero() && e.Ended.Before(run.Began) {
			continue
		}
		other, unreadable := s.store.Read(e.ID)
		if unreadable != nil {
			continue
		}
		if !undoing {
			maps.Copy(redone, spoiled(run, other))
		}
		if e.Status == journal.Undone {
			continue
		}
		for _, id := range overlap(run, other, undoing) {
			if !s.DespiteNewer && (!e.Watch || undoing) { // a watch does nothing that a person would mind having done again
				return nil, usage("run %s has since done %q, so this older run could overwrite its work; give %s to go on anyway",
					journal.Short(e.ID), id, option.DespiteNewer)
			}
			if own, theirs := run.Task(id), other.Task(id); own != nil && own.Record != nil && (theirs.Record == nil || own.Record.Fingerprint != theirs.Record.Fingerprint) {
				redone[id] = "run " + journal.Short(e.ID) + " has done it since, with other inputs"
			}
		}
	}
	return redone, err
}

// spoiled gives the completed tasks of a run that another has since undone or cleaned up, or has begun again and not finished.
func spoiled(run, other *journal.Run) map[string]string {
	reasons := map[string]string{}
	for _, t := range run.Tasks {
		if t.Status != plan.Completed || !t.Def.HasAction() || t.Def.Stateless || t.Def.Service {
			continue
		}
		// Files and history show what has become of a task with sources.
		if theirs := other.Task(t.Def.ID); theirs != nil && !theirs.Status.Done() && len(t.Def.Sources)+len(t.Def.Generates) == 0 &&
			len(theirs.Attempts) > 0 && theirs.Attempts[len(theirs.Attempts)-1].Start.After(t.Ended) {
			reasons[t.Def.ID] = "run " + journal.Short(other.ID) + " has since begun it again, and not finished"
		}
		for part := t; part != nil; part = run.Task(part.Def.From().Owner) {
			if theirs := other.Task(part.Def.ID); theirs != nil && theirs.CleanedUp.After(t.Ended) {
				reasons[t.Def.ID] = "a cleanup of run " + journal.Short(other.ID) + " has since taken it back"
			}
			if other.Undo == nil {
				continue
			}
			if step := other.Undo.Task(part.Def.ID); step != nil && len(step.Attempts) > 0 && step.Attempts[len(step.Attempts)-1].Start.After(t.Ended) {
				reasons[t.Def.ID] = "the undo of run " + journal.Short(other.ID) + " has since taken it back"
			}
		}
	}
	return reasons
}

// overlap returns the tasks of a run that another has done since. For an undo, those are the ones with something to take back. For a resume, they
// are all but the stateless, and those whose files show what they did. A task that failed counts if it has an undo.
func overlap(run, other *journal.Run, undoing bool) (ids []string) {
	mine, theirs := undoable(run), undoable(other)
	for _, t := range other.Tasks {
		id, own := t.Def.ID, run.Task(t.Def.ID)
		since := run.Began
		if own != nil && len(own.Attempts) > 0 {
			since = own.Attempts[len(own.Attempts)-1].Start
		}
		if len(t.Attempts) == 0 || !t.Attempts[len(t.Attempts)-1].Start.After(since) || !t.Def.HasAction() && t.Def.From().Join != plan.JoinReplaced {
			continue
		}
		var inMine, inTheirs, undone bool
		for part := t; part != nil; part = other.Task(part.Def.From().Owner) {
			inMine, inTheirs = inMine || mine[part.Def.ID], inTheirs || theirs[part.Def.ID]
			undone = undone || other.Undo != nil && other.Undo.Task(part.Def.ID) != nil && other.Undo.Task(part.Def.ID).Status.Done()
			own = cmp.Or(own, run.Task(part.Def.ID))
		}
		lasting := !t.Def.Stateless && !t.Def.Service && t.Def.Cleanup == "" && len(t.Def.Generates) == 0 || t.Def.Once
		if !undone && (undoing && inMine || !undoing && own != nil && (inTheirs || lasting && t.Status.Done())) {
			ids = append(ids, id)
		}
	}
	return ids
}
