package journal

import (
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// tally summarises the first Bytes bytes of a journal, for the list of runs.
type tally struct {
	Bytes int64     `json:"bytes"`
	Began time.Time `json:"began"`
	Last  time.Time `json:"last"`
	// Paused is the time since Began in which the run was not going, and Undoing says that an undo of its own came last.
	Paused  plan.Duration `json:"paused,omitzero"`
	Undoing bool          `json:"undoing,omitzero"`
	Status  plan.Status   `json:"status"`
	Undo    plan.Status   `json:"undo,omitzero"`
	Goal    string        `json:"goal,omitzero"`
	File    string        `json:"file,omitzero"`
	Scope   string        `json:"scope,omitzero"`
	Parent  string        `json:"parent,omitzero"`
	Watch   bool          `json:"watch,omitzero"`
	Targets []string      `json:"targets,omitempty"`
	Done    int           `json:"done"`
	Total   int           `json:"total"`
}

func tallyOf(run *Run, bytes int64) tally {
	t := tally{Bytes: bytes, Began: run.Began, Last: run.Last, Status: run.Status, Done: run.Done, Total: run.Total}
	t.describe(&run.Start, run.Plan)
	if run.Undo != nil {
		t.Undo = run.Undo.Status
	}
	return t
}

func (t *tally) describe(start *scheduler.Start, p *plan.Plan) {
	t.Goal, t.File, t.Targets = start.Goal, start.File, start.Targets
	t.Scope, t.Parent, t.Watch = start.Scope, start.Parent, start.Watch
	if t.Goal == "" && p != nil {
		t.Goal = p.Goal
	}
}

func (t *tally) apply(e *scheduler.Event) {
	if t.Began.IsZero() {
		t.Began, t.Last = e.Time, e.Time
	}
	if e.Type == scheduler.RunStarted {
		t.Undoing = e.Undo
	}
	if e.Type == scheduler.RunStarted || t.Undoing || t.Status != "" && t.Status != plan.InProgress {
		t.Paused += plan.Duration(e.Time.Sub(t.Last))
	}
	t.Last = e.Time
	status := &t.Status
	if e.Undo {
		status = &t.Undo
	}
	switch e.Type {
	case scheduler.RunStarted, scheduler.UndoStarted:
		*status = plan.InProgress
	case scheduler.RunFinished, scheduler.UndoFinished:
		*status = e.Status
	}
	if e.Undo {
		return
	}
	if e.Start != nil {
		t.describe(e.Start, e.Plan)
	}
	if e.Total > 0 {
		t.Done, t.Total = e.Done, e.Total
	}
}

// index caches a tally in a file beside the journal. Readers can rebuild it, so write errors are ignored.
type index struct {
	tally
	file *os.File
}

func openIndex(path string, initial tally) index {
	file, _ := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, privateFile)
	x := index{tally: initial, file: file}
	if initial.Bytes > 0 {
		x.save()
	} else {
		_ = file.Truncate(0)
	}
	return x
}

func (x *index) save() {
	if text, err := json.Marshal(&x.tally, lenient); err == nil {
		_, _ = x.file.WriteAt(text, 0)
		_ = x.file.Truncate(int64(len(text)))
	}
}

func (x *index) close() { _ = x.file.Close() }

// tally reads a run's index, and whatever the journal holds beyond it.
func (s Store) tally(runID string) (tally, error) {
	var t tally
	info, err := os.Stat(s.runFile(runID, journalFile))
	if err != nil {
		return t, err
	}
	text, err := os.ReadFile(s.runFile(runID, entryFile))
	if err != nil || json.Unmarshal(text, &t) != nil || t.Bytes < 0 || t.Bytes > info.Size() {
		t = tally{}
	}
	if t.Bytes == info.Size() {
		return t, nil
	}
	r, err := s.openReader(runID, os.O_RDONLY)
	if err != nil {
		return t, err
	}
	defer r.file.Close()
	r.offset = t.Bytes
	err = r.applyTo(t.apply)
	return t, err
}
