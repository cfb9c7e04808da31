// Package filediff holds changes to files in a form that can be stored, shown, applied and taken back.
package filediff

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"slices"

	"github.com/aymanbagabas/go-udiff"
)

// Change is what happens to one file or link.
type Change struct {
	// Path has slashes, and is relative to the folder that the changes are for.
	Path string `json:"path"`
	Role Role   `json:"role"`
	// Editable says that a person has allowed a repair to change it unattended.
	Editable bool `json:"editable,omitzero"`
	// Before is zero for a file that is added, and After for one that is deleted.
	Before State `json:"before,omitzero"`
	After  State `json:"after,omitzero"`
	// Diff is for people, and may be masked. Edits are what is applied.
	Diff  string `json:"diff,omitzero"`
	Edits []Edit `json:"edits,omitempty"`
	// NewFolder is the topmost folder that has to be made for it.
	NewFolder string `json:"new_folder,omitzero"`
	// Observed says that a script made the change. Only After is known, so it can be neither applied nor taken back.
	Observed bool `json:"observed,omitzero"`
}

// Role is what a file is to the project, and so decides what approval a change to it needs.
type Role string

// The roles.
const (
	Source    Role = "source"    // git status would show the change; outside git, it exists and no task generates it
	Generated Role = "generated" // it exists, and is ignored or generated
	Added     Role = "added"     // any other new file
	Protected Role = "protected" // it judges the work, as a test does
	Plan      Role = "plan"      // a plan file, into which dagrun itself writes an amendment
)

// State identifies the content of a file. The zero value is no file.
type State struct {
	Mode   fs.FileMode `json:"mode"`
	SHA256 string      `json:"sha256"`
}

// Edit replaces Old, which starts at the offset At of the file as it was, with New.
type Edit struct {
	At  int    `json:"at"`
	Old []byte `json:"old,omitempty"`
	New []byte `json:"new,omitempty"`
}

// File is a file's permissions and content, or fs.ModeSymlink and a link's target.
type File struct {
	Mode fs.FileMode
	Data []byte
}

// State identifies f, which may be nil. Of the permissions it keeps only whether the file can be run, as git does.
func (f *File) State() State {
	if f == nil {
		return State{}
	}
	sum := sha256.Sum256(f.Data)
	state := State{0o644, hex.EncodeToString(sum[:])}
	if f.Mode&fs.ModeSymlink != 0 {
		state.Mode = fs.ModeSymlink
	} else if f.Mode&0o100 != 0 {
		state.Mode = 0o755
	}
	return state
}

func (f *File) text() string {
	if f == nil {
		return ""
	}
	return string(f.Data)
}

// New returns the change from one file to another. Either may be nil.
func New(path string, before, after *File) Change {
	c := Change{Path: path, Before: before.State(), After: after.State()}
	from, to := before.text(), after.text()
	for _, edit := range udiff.Lines(from, to) {
		c.Edits = append(c.Edits, Edit{edit.Start, []byte(from[edit.Start:edit.End]), []byte(edit.New)})
	}
	c.Diff = c.unified("", from, to)
	return c
}

// Size is how many bytes the change takes to store.
func (c *Change) Size() int {
	size := len(c.Diff)
	for _, edit := range c.Edits {
		size += len(edit.Old) + len(edit.New)
	}
	return size
}

// reversed returns the change that takes c back.
func (c *Change) reversed() Change {
	back, shift := *c, 0
	back.Before, back.After, back.Edits = c.After, c.Before, nil
	for _, edit := range c.Edits {
		back.Edits = append(back.Edits, Edit{edit.At + shift, edit.New, edit.Old})
		shift += len(edit.New) - len(edit.Old)
	}
	return back
}

// Paths returns the paths of the changes that have one of the roles, or of all if no role is given.
func Paths(changes []Change, roles ...Role) (paths []string) {
	for i := range changes {
		if roles == nil || slices.Contains(roles, changes[i].Role) {
			paths = append(paths, changes[i].Path)
		}
	}
	return paths
}
