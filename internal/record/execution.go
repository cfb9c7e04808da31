package record

import (
	"bytes"
	"maps"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// OutputVariable gives a task's own output to its "check", "undo" and "cleanup".
const OutputVariable = "DAGRUN_OUTPUT"

// Execution is one start of a service, or of a task that has an "undo" or a "cleanup", with the values that those must use.
type Execution struct {
	ID Hash `json:"id"`
	// Task has the values of that moment filled in, the plan's env and the parameters included.
	// References stay only for what must not be stored: outputs that hold a secret.
	Task *plan.Task `json:"task"`
	// Sources are the "secret" tasks that can be run again to get those outputs, by the id that Task reads.
	Sources map[string]*Execution `json:"sources,omitempty"`

	// Action hashes what the task did.
	Action Hash `json:"action,omitzero"`
	Targets
	Request Request `json:"request,omitzero"`
	Ending  Ending  `json:"ending,omitzero"`

	// BuiltOn are the ids of the services that it needs. For a service, they are also those of the tasks before it that can be taken back.
	BuiltOn []string `json:"built_on,omitempty"`

	// Output is what it printed, even if it failed. It is nil if that is not known, or was not stored.
	Output *[]byte `json:"output_base64,omitzero"`
	// Ended says that it did not crash, and Succeeded that its action and check passed.
	Ended      bool `json:"ended,omitzero"`
	Succeeded  bool `json:"succeeded,omitzero"`
	CleanupDue bool `json:"cleanup_due,omitzero"`
	// Idle marks one with nothing to undo: a parent none of whose parts ran, or an attempt that no machine began.
	Idle bool `json:"idle,omitzero"`
	// Place is where it ran, for a driver that has several machines.
	Place string `json:"place,omitzero"`
}

// Targets tell whether one undo, or one cleanup, takes back two executions. Only the machine that ran the task knows them.
type Targets struct {
	Undo    Target `json:"undo_target,omitzero"`
	Cleanup Target `json:"cleanup_target,omitzero"`
}

// Target is what a script acts on.
type Target struct {
	// Values hashes its folder and the variables that it names. ReadsOutput says that OutputVariable is among them.
	Values      Hash `json:"values,omitzero"`
	ReadsOutput bool `json:"reads_output,omitzero"`
}

// Rewrite returns a copy of e with edit applied to the text of its tasks.
func (e *Execution) Rewrite(edit func(string) string) *Execution {
	out := *e
	out.Task, out.Sources = fields.RewriteTask(e.Task, edit), maps.Clone(e.Sources)
	for id, source := range e.Sources {
		out.Sources[id] = source.Rewrite(edit)
	}
	return &out
}

// Covers reports whether the undo of e also takes back an earlier execution of the same task, such as a failed attempt.
func (e *Execution) Covers(earlier *Execution) bool {
	if plan.IsCall(e.Task.Undo) && e.Undo.ReadsOutput && earlier.Worked() && !e.Worked() { // the empty output is a value too
		return false
	}
	return e.hasTargetOf(earlier, e.Undo, earlier.Undo) && (e.Task.Undo == earlier.Task.Undo || e.Action == earlier.Action)
}

// CleansUp reports whether the cleanup of e also removes what an earlier execution left.
func (e *Execution) CleansUp(earlier *Execution) bool {
	return e.Task.ID == earlier.Task.ID && e.hasTargetOf(earlier, e.Cleanup, earlier.Cleanup) &&
		(e.Task.Cleanup == earlier.Task.Cleanup || e.Action == earlier.Action)
}

func (e *Execution) hasTargetOf(earlier *Execution, own, other Target) bool {
	return e.Place == earlier.Place && own.Values == other.Values &&
		(!own.ReadsOutput || !earlier.printed() || e.printed() && bytes.Equal(*e.Output, *earlier.Output))
}

// Worked reports whether its action succeeded, even if its check then failed.
func (e *Execution) Worked() bool { return e.Succeeded || e.Ending == Worked }

func (e *Execution) printed() bool { return e.Output != nil && len(*e.Output) > 0 }
