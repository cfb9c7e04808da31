package flatten

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Edits returns the definition of every task that the patch adds or changes.
// find looks up a task as it is before the patch.
func Edits(p *plan.Patch, find func(id string) *plan.Task) []*plan.Task {
	var edits []*plan.Task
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
	change := func(id string, edit func(*plan.Origin)) {
		if updated := slices.IndexFunc(p.Update, func(t plan.Task) bool { return t.ID == id }); updated >= 0 {
			at := len(p.Tasks) + updated
			edits[at] = edits[at].With(edit)
		} else if t := find(id); t != nil {
			edits = append(edits, t.With(edit))
		}
	}
	drop := func(o *plan.Origin) { o.Dropped = true }
	for _, id := range p.Remove {
		change(id, drop)
	}
	switch p.Decision {
	case plan.DecideSkip:
		change(p.Task, drop)
	case plan.DecideFix, plan.DecideAmend:
		change(p.Task, func(o *plan.Origin) { o.Fixes = slices.Concat(o.Fixes, added) })
	case plan.DecideReplace:
		if t := find(p.Task); t != nil && p.Cause == plan.CauseMatrix {
			return append(edits, matrixParent(afterMatrixSources(t), added))
		}
		change(p.Task, func(o *plan.Origin) {
			o.Members, o.Fixes = added, nil
			if p.Cause == plan.CauseRound {
				o.Round++
			} else {
				o.Join = plan.JoinReplaced
			}
		})
	}
	return edits
}

// FallbackPatch puts the fallback of a flat task in its place.
func FallbackPatch(t *plan.Task) *plan.Patch {
	return replacement(t, plan.CauseFallback, expandAll(t.Fallback, t.ID))
}

// RoundPatch adds the next round of a flat task's subtasks, named PARENT#ROUND/CHILD.
func RoundPatch(t *plan.Task) *plan.Patch {
	template := plan.Task{ID: t.ID, Subtasks: t.Subtasks}
	round := variant(&template, "#"+strconv.Itoa(t.From().Round+2))
	return replacement(t, plan.CauseRound, expandAll(subtasksOf(t, round.Subtasks, t.From().Gate), t.ID))
}

// MatrixPatch fans out a flat task whose matrix refers to values of the run.
func MatrixPatch(t *plan.Task, values refs.Values) (*plan.Patch, error) {
	matrix, err := resolve(t, values)
	if err != nil {
		return nil, err
	}
	known := *t
	known.Matrix = matrix
	if err := checkGrowth(sizeOf(&known), linksOf(&known)); err != nil {
		return nil, fmt.Errorf("the matrix is too large: %w", err)
	}
	return replacement(t, plan.CauseMatrix, expandAll(combinations(afterMatrixSources(t), matrix, false), t.ID)), nil
}

func replacement(t *plan.Task, cause plan.Cause, tasks []plan.Task) *plan.Patch {
	author := plan.Person
	if t.From().Model {
		author = plan.Model
	}
	return &plan.Patch{Author: author, Cause: cause, Task: t.ID, Decision: plan.DecideReplace, Tasks: tasks}
}

// Latent returns the flat tasks that t's own definition may add to a run.
// A matrix that is not known yet is shown by one combination of "*".
func Latent(t *plan.Task) []plan.Task {
	if t.Matrix != nil {
		return expandAll(combinations(t, sample(t.Matrix), true), t.ID)
	}
	if t.From().Join == plan.JoinReplaced {
		return nil
	}
	return expandAll(t.Fallback, t.ID)
}

// ErrSecretInMatrix refuses a matrix, whether it is fixed or made during the run.
var ErrSecretInMatrix = errors.New(`a value of its matrix holds a secret, which would show in task ids; fan out over names, and pass the secret through "env"`)

// Touched returns the tasks that a patch would change, as they are now.
func Touched(patch *plan.Patch, find func(id string) *plan.Task) (before []*plan.Task) {
	for _, t := range Edits(patch, find) {
		if def := find(t.ID); def != nil {
			before = append(before, def)
		}
	}
	return before
}

// DiffOf returns the part of a patch that is needed to take its files back.
func DiffOf(p *plan.Patch) *plan.Patch {
	return &plan.Patch{ID: p.ID, Author: p.Author, Cause: p.Cause, Task: p.Task, Files: p.Files, Root: p.Root}
}
