package plan

import (
	"fmt"
	"slices"
	"strconv"
)

// Patch is the one way in which a running graph changes.
type Patch struct {
	// ID is a UUID, given when the patch is applied.
	ID     string `json:"id,omitzero"`
	Author Author `json:"author"`
	Cause  Cause  `json:"cause"`
	// Task is the one that failed, fanned out or was judged.
	Task      string     `json:"task"`
	Decision  Decision   `json:"decision"`
	Reason    string     `json:"reason,omitzero"`
	Reasoning *Reasoning `json:"reasoning,omitzero"`
	// Tasks are new. Update rewrites tasks that have not started: a model gives only
	// the fields that change, and the applied patch holds the whole new definitions.
	Tasks  []Task   `json:"tasks,omitempty"`
	Update []Task   `json:"update,omitempty"`
	Remove []string `json:"remove,omitempty"`
	// Approved says that a person agreed to it.
	Approved bool `json:"approved,omitzero"`
}

// Author is who wrote a patch.
type Author string

// The authors.
const (
	Person Author = "person"
	Model  Author = "model"
)

// Cause is what led to a patch.
type Cause string

// The causes.
const (
	CauseFallback Cause = "fallback"
	CauseMatrix   Cause = "matrix"
	CauseRound    Cause = "round"
	CauseRepair   Cause = "repair"
	CauseMonitor  Cause = "monitor"
)

// Decision is what a patch does with its Task.
type Decision string

// The decisions. DecideRevise leaves a task that succeeded as it is, and changes what follows it.
const (
	DecideRetry   Decision = "retry"
	DecideFix     Decision = "fix"
	DecideReplace Decision = "replace"
	DecideSkip    Decision = "skip"
	DecideAbort   Decision = "abort"
	DecideRevise  Decision = "revise"
)

// Reasoning is a model's account of a plan or a repair.
type Reasoning struct {
	Understanding string   `json:"understanding,omitzero"`
	Steps         []string `json:"steps,omitempty"`
	Verification  string   `json:"verification,omitzero"`
}

// Edits returns the definition of every task that the patch adds or changes.
// find looks up a task as it is before the patch.
func (p *Patch) Edits(find func(id string) *Task) []*Task {
	var edits []*Task
	var added []string
	for i := range p.Tasks {
		t := &p.Tasks[i]
		edits = append(edits, t)
		if owner := t.From().Owner; owner == "" || owner == p.Task {
			added = append(added, t.ID)
		}
	}
	for i := range p.Update {
		edits = append(edits, &p.Update[i])
	}
	change := func(id string, edit func(*Origin)) {
		if t := find(id); t != nil {
			edits = append(edits, t.With(edit))
		}
	}
	drop := func(o *Origin) { o.Dropped = true }
	for _, id := range p.Remove {
		change(id, drop)
	}
	switch p.Decision {
	case DecideSkip:
		change(p.Task, drop)
	case DecideFix:
		change(p.Task, func(o *Origin) { o.Fixes = slices.Concat(o.Fixes, added) })
	case DecideReplace:
		if t := find(p.Task); t != nil && p.Cause == CauseMatrix {
			return append(edits, t.afterMatrixSources().matrixParent(added))
		}
		change(p.Task, func(o *Origin) {
			o.Members, o.Fixes = added, nil
			if p.Cause == CauseRound {
				o.Round++
			} else {
				o.Join = JoinReplaced
			}
		})
	}
	return edits
}

// FallbackPatch puts the fallback of a flat task in its place.
func (t *Task) FallbackPatch() *Patch {
	return t.replacement(CauseFallback, expandAll(t.Fallback, t.ID))
}

// RoundPatch adds the next round of a flat task's subtasks, named PARENT#ROUND/CHILD.
func (t *Task) RoundPatch() *Patch {
	template := Task{ID: t.ID, Subtasks: t.Subtasks}
	round := template.variant("#" + strconv.Itoa(t.From().Round+2))
	return t.replacement(CauseRound, expandAll(t.subtasksOf(round.Subtasks, ""), t.ID))
}

// MatrixPatch fans out a flat task whose matrix refers to values of the run.
func (t *Task) MatrixPatch(values Values) (*Patch, error) {
	matrix, err := t.Matrix.resolve(values)
	if err != nil {
		return nil, err
	}
	known := *t
	known.Matrix = matrix
	if err := checkGrowth(known.size(), known.links()); err != nil {
		return nil, fmt.Errorf("the matrix is too large: %w", err)
	}
	return t.replacement(CauseMatrix, expandAll(t.afterMatrixSources().combinations(matrix), t.ID)), nil
}

func (t *Task) replacement(cause Cause, tasks []Task) *Patch {
	author := Person
	if t.From().Model {
		author = Model
	}
	return &Patch{Author: author, Cause: cause, Task: t.ID, Decision: DecideReplace, Tasks: tasks}
}

// Latent returns the flat tasks that t's own definition may add to a run.
// A matrix that is not known yet is shown by one combination of "*".
func (t *Task) Latent() []Task {
	if t.Matrix != nil {
		return expandAll(t.combinations(t.Matrix.sample()), t.ID)
	}
	if t.From().Join == JoinReplaced {
		return nil
	}
	return expandAll(t.Fallback, t.ID)
}
