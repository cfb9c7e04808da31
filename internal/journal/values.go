package journal

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/internal/record"
)

const valuesFolder = "values"

// Values is the private part of an execution, which is kept out of the journal and so out of every report.
// Its file is a byte for each Step, the variables as a line of JSON, and then what the task has printed.
type Values struct {
	// Variables are the inherited ones that its undo and cleanup name.
	Variables map[string]Variable
	// Done says, by Step, which of those have run.
	Done [2]bool
	// Output is what it printed, for one that crashed.
	Output []byte
}

// Variable is how an inherited variable stood. The value of a secret is not kept.
type Variable struct {
	Set    bool   `json:"set,omitzero"`
	Value  []byte `json:"value,omitzero"`
	Secret bool   `json:"secret,omitzero"`
	// Rest hashes a secret address less its password, so that a new password can be told from another server.
	Rest record.Hash `json:"rest,omitzero"`
}

// Step is a way to take an execution back.
type Step int

// The steps.
const (
	Undo Step = iota
	Cleanup
)

const pending, done = '-', 'x'

func (s Store) valuesPath(runID string, execution record.Hash) string {
	return filepath.Join(s.RunDir(runID), valuesFolder, execution.String())
}

// SaveValues stores the values of an execution, unless they are there already.
func (s Store) SaveValues(runID string, execution record.Hash, variables map[string]Variable) error {
	path := s.valuesPath(runID, execution)
	if !deleted(path) {
		return nil
	}
	text, err := json.Marshal(variables, lenient)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), privateFolder)
	}
	if err == nil {
		err = os.WriteFile(path, slices.Concat([]byte{pending, pending}, text, []byte{'\n'}), privateFile)
	}
	return s.writeError(err)
}

// AddOutput adds to what an execution has printed.
func (s Store) AddOutput(runID string, execution record.Hash, output []byte) {
	if file, err := os.OpenFile(s.valuesPath(runID, execution), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = file.Write(output) // it matters only after a crash
		_ = file.Close()
	}
}

// MarkDone records that a step has run. It overwrites one byte, which works when the disk is too full for the journal.
func (s Store) MarkDone(runID string, execution record.Hash, step Step) {
	if file, err := os.OpenFile(s.valuesPath(runID, execution), os.O_WRONLY, 0); err == nil {
		_, _ = file.WriteAt([]byte{done}, int64(step)) // the journal has it too
		_ = file.Close()
	}
}

// ReadValues returns what was stored of an execution. It is zero if nothing was.
func (s Store) ReadValues(runID string, execution record.Hash) (v Values) {
	data, _ := os.ReadFile(s.valuesPath(runID, execution))
	head, output, whole := bytes.Cut(data, []byte{'\n'})
	if !whole || len(head) < len(v.Done) || json.Unmarshal(head[len(v.Done):], &v.Variables) != nil {
		return Values{}
	}
	v.Done, v.Output = [2]bool{head[Undo] == done, head[Cleanup] == done}, output
	return v
}
