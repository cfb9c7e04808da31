package journal

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"time"

	"github.com/google/uuid"

	"example.com/dagrun/plan"
)

// The statuses that an Entry may have, beside those that a run finishes with.
const (
	Running      plan.Status = "running"
	Crashed      plan.Status = "crashed"
	Undone       plan.Status = "undone"
	PartlyUndone plan.Status = "partly_undone"
	Unreadable   plan.Status = "unreadable" // Read says why
)

// Entry is one line of the list of runs.
type Entry struct {
	ID    string    `json:"id"`
	Began time.Time `json:"began"`
	// Ended is the time of the last event, and zero while the run is alive.
	Ended time.Time `json:"ended,omitzero"`
	// Paused is the time between Began and Ended that went on waiting for a resume, or on a later undo.
	Paused plan.Duration `json:"paused,omitzero"`
	Status plan.Status   `json:"status"`
	Goal   string        `json:"goal,omitzero"`
	File   string        `json:"file,omitzero"`
	// Scope names its plan, as Store.Scope does. Parent is the run whose task started it.
	Scope  string `json:"-"`
	Parent string `json:"parent,omitzero"`
	// Watch says that a watch started it, and no person has resumed it.
	Watch   bool     `json:"watch,omitzero"`
	Targets []string `json:"targets,omitempty"`
	Done    int      `json:"done"`
	Total   int      `json:"total"`
}

// List returns the latest runs, newest first. A limit of 0 means all.
func (s Store) List(limit int) ([]Entry, error) {
	entries, err := s.entries()
	var list []Entry
	for e := range entries {
		list = append(list, e)
		if len(list) == limit {
			break
		}
	}
	return list, err
}

// Prune deletes the selected runs that are not among the latest keep and that ended more than olderThan ago,
// and returns them. It passes over a run that is alive, and returns as due those that still have a cleanup to run.
func (s Store) Prune(sel Selector, keep int, olderThan time.Duration, dryRun bool) (pruned, due []Entry, err error) {
	entries, err := s.Runs(sel)
	seen := map[bool]int{} // nested runs and a watch's are counted apart, so that they do not push out those that a person started
	for e := range entries {
		automatic := e.Parent != "" || e.Watch
		seen[automatic]++
		if seen[automatic] <= keep || olderThan > 0 && time.Since(e.Ended) < olderThan || s.Alive(e.ID) {
			continue
		}
		if s.owesCleanup(e) {
			due = append(due, e)
			continue
		}
		if !dryRun {
			if failure := s.remove(e.ID); failure != nil {
				if !errors.Is(failure, ErrAlive) && !errors.Is(failure, fs.ErrNotExist) {
					err = errors.Join(err, failure)
				}
				continue
			}
		}
		pruned = append(pruned, e)
	}
	return pruned, due, err
}

func (s Store) owesCleanup(e Entry) bool {
	if e.Status == plan.Completed {
		return false
	}
	run, err := s.Read(e.ID)
	return err == nil && run.CleanupDue()
}

func (s Store) remove(runID string) error {
	lock, err := s.lockRun(runID)
	if err != nil {
		return err
	}
	defer lock.Close()
	// Delete the logs first, while the run is still listed, so that an interrupted prune can be repeated.
	for _, name := range []string{logsFolder, undoFolder, journalFile, ""} {
		if err := os.RemoveAll(s.runFile(runID, name)); err != nil {
			return err
		}
	}
	return nil
}

func (s Store) entries() (iter.Seq[Entry], error) {
	ids, err := s.runIDs()
	return func(yield func(Entry) bool) {
		for _, id := range ids {
			if e, exists := s.entry(id); exists && !yield(e) {
				return
			}
		}
	}, err
}

func (s Store) entry(runID string) (e Entry, exists bool) {
	t, err := s.tally(runID)
	alive := false
	if unfinished(t.Status, t.Undo) {
		if alive = s.Alive(runID); !alive {
			t, err = s.tally(runID) // it may have finished in between
		}
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNoRun) {
		return e, false
	}
	if t.Began.IsZero() {
		t.Began = time.Unix(uuid.MustParse(runID).Time().UnixTime())
		t.Last = t.Began
	}
	e = Entry{ID: runID, Began: t.Began, Ended: t.Last, Paused: t.Paused, Goal: t.Goal, File: t.File, Targets: t.Targets, Done: t.Done, Total: t.Total}
	e.Scope, e.Parent, e.Watch = s.scopeOf(&t), t.Parent, t.Watch
	e.Status = Outcome(t.Status, t.Undo, alive)
	if alive {
		e.Ended = time.Time{}
	} else if err != nil {
		e.Status = Unreadable
	}
	return e, true
}

// Outcome is the status of a run as a whole, from the status that it and its undo last recorded.
func Outcome(run, undo plan.Status, alive bool) plan.Status {
	switch {
	case alive && unfinished(run, undo):
		return Running
	case undo == plan.Completed:
		return Undone
	case undo != "":
		return PartlyUndone
	case unfinished(run, undo):
		return Crashed
	}
	return run
}

func unfinished(run, undo plan.Status) bool {
	return run == "" || run == plan.InProgress || undo == plan.InProgress
}
