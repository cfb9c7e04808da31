// Package planedit writes amendments into the text of plan files, and keeps their comments and layout.
//
// Each change offers a few spellings, the smallest first. The first is taken that parses to the old plan with
// only that change, so a mistake about YAML can cost an edit, but cannot corrupt a plan.
package planedit

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/plan"
)

// Amendment changes the command or the variables of one task.
//
// It is written into the task's definition, so it reaches every task that is made from that:
// all the combinations of a matrix, all rounds, and each inclusion of a plan.
type Amendment struct {
	// Task is a flat id, such as "lib/test[linux]" or "p#2/a".
	Task string
	// Was is the command that the run has, and Run the new one. A zero Run leaves the command alone.
	Was, Run plan.Command
	// Env sets or adds variables.
	Env map[string]string
}

// Edit is the content of a file before and after. File is absolute.
type Edit struct {
	File     string
	Old, New []byte
}

// Amend returns the edits that apply the amendments, in order, to a plan file and those that it includes.
// It writes nothing. A file that already says what they ask for gets no edit.
func Amend(planFile string, amendments []Amendment) ([]Edit, error) {
	planFile, err := filepath.Abs(planFile)
	if err != nil {
		return nil, err
	}
	root, err := plan.Load(planFile)
	if err != nil {
		return nil, err
	}
	flat, problems := flatten.Plan(root)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	documents := map[string]*document{}
	for _, amendment := range amendments {
		task := findTask(flat.Tasks, amendment.Task)
		if task == nil {
			return nil, fmt.Errorf("cannot amend task %q: it is not written in %s or in a plan that it includes", amendment.Task, planFile)
		}
		file, line, column := task.Position()
		if documents[file] == nil {
			documents[file], err = openDocument(file)
			if err != nil {
				return nil, err
			}
		}
		if err := documents[file].amend(position{line, column}, amendment); err != nil {
			return nil, fmt.Errorf("%s:%d: cannot amend task %q: %w", file, line, amendment.Task, err)
		}
	}
	var edits []Edit
	for _, file := range slices.Sorted(maps.Keys(documents)) {
		doc := documents[file]
		if doc.text == doc.oldText {
			continue
		}
		data, err := encodeLike(doc.oldData, doc.text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		edits = append(edits, Edit{File: file, Old: doc.oldData, New: data})
	}
	return edits, nil
}
