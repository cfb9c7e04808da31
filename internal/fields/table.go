// Package fields is the one table of task fields, and the operations that read it: visiting,
// filling in and masking a task's text, and handing fields down to other tasks.
package fields

// Field classifies one field of plan.Task.
type Field struct {
	// Key is the field's name in a plan file.
	Key   string
	Text  Text
	Heirs Heirs
	Model Access
	// Fingerprint is what a message calls the field when a change to it makes a success stale. It is empty
	// if the field does not affect the result.
	Fingerprint string
	Traits      Traits

	index int
}

// Text says how the text in a field is used.
type Text uint8

// The kinds of Text. Value, Script and Prose are masked.
const (
	NoText Text = iota + 1 // a number, a flag, or the name of a task, tool, pool or variable
	Value                  // references are filled in
	Script                 // code, so a reference is an error
	Prose                  // taken as it stands
	Nested                 // more tasks
)

// Heirs are the tasks that get a field from the task that has it.
type Heirs uint8

// The Heirs.
const (
	ToNested  Heirs = 1 << iota // its subtasks and fallbacks
	ToParts                     // its subtasks
	ToActions                   // those of its subtasks that are not groups
	ToGate                      // the task that asks its "when" and "confirm" for its subtasks
	ToMatrix                    // the join that waits for its combinations, which get every field
	ToUndo                      // the step that runs its "undo" or "cleanup"
	ToStandIn                   // an action that takes its place when it fails
	ToRepair                    // a script that a model writes to repair it
)

// Access says whether a model may set a field. The zero value forbids it.
type Access uint8

// The kinds of Access.
const (
	Never     Access = iota
	Free             // it needs no approval
	WithShell        // it needs a person's yes, or AllowShell
)

// Traits are the other facts about a field.
type Traits uint8

// The Traits.
const (
	Updatable  Traits = 1 << iota // a model's repair may change it in a task that has not started
	Confines                      // if a model sets it, even the task's tool gets no secrets
	NeedsHost                     // it needs a process, a file or a person, which scheduler.Run lacks
	ActionOnly                    // it cannot stand on a parent or a group
	Guard                         // it is asked on every run, so a change matters only to a resume
	Eager                         // it does not keep a read-only call from starting while the plan is being written
)

const everyChild = ToNested | ToGate | ToUndo

// table has a row for each field of plan.Task. "run" is a Value as a list, and a Script as a string.
var table = []Field{
	row("id", NoText, ToMatrix, Free, "", Updatable|Eager),
	row("description", Prose, ToMatrix|ToUndo, Free, "", Updatable|Eager),
	row("dependencies", NoText, ToParts|ToGate|ToMatrix, Free, "", Updatable|Eager),
	row("after", NoText, ToParts|ToGate|ToMatrix, Free, "", 0),

	row("shell", Prose, everyChild, WithShell, "the shell", Updatable|Confines),
	row("run", Value, 0, WithShell, "the command", Updatable),
	row("prompt", Value, 0, Free, "the prompt", Updatable),
	row("tool", NoText, 0, Free, "the tool", Updatable|Eager),
	row("args", Value, 0, Free, "args", Updatable|Eager),
	row("subtasks", Nested, 0, Free, "", 0),
	row("plan", Prose, 0, Never, "", 0),
	row("group", NoText, 0, Free, "", 0),

	row("params", Prose, everyChild|ToRepair, Never, "", 0),
	row("env", Value, everyChild|ToRepair, WithShell, "env", Updatable|Confines),
	row("dotenv", Value, everyChild|ToRepair, Never, "", NeedsHost),
	row("dir", Value, everyChild|ToRepair, WithShell, "dir", Updatable|Confines),
	row("secrets", NoText, everyChild, Never, "the list of secrets", NeedsHost),
	row("sources", Value, 0, WithShell, "the list of sources", NeedsHost|ActionOnly),
	row("generates", Value, 0, WithShell, "the list of generates", NeedsHost|ActionOnly),
	row("env_inputs", NoText, everyChild, Never, "", 0),
	row("matrix", Value, 0, Free, "", 0),
	row("pool", NoText, ToNested|ToUndo, Free, "", 0),
	row("queue", Prose, everyChild, Never, "", 0),

	row("when", Script, ToGate, WithShell, "when", NeedsHost|Guard),
	row("confirm", Value, ToGate, Free, "the question", NeedsHost|Guard),
	row("check", Script, 0, WithShell, "the check", Updatable|NeedsHost|Guard),
	row("expect", Prose, 0, Free, "", Updatable|Eager),
	row("cleanup", Script, 0, WithShell, "", NeedsHost),
	row("undo", Script, 0, WithShell, "", 0),
	row("fallback", Nested, 0, Free, "", 0),

	row("timeout", NoText, ToActions|ToGate|ToUndo, Free, "", Updatable),
	row("retry", Prose, ToActions, Free, "", Updatable),
	row("rounds", NoText, 0, Free, "", 0),
	row("estimate", NoText, 0, Free, "", Updatable|Eager),
	row("complexity", NoText, 0, Free, "", Updatable|Eager),

	row("replaceable", NoText, ToNested|ToMatrix, Free, "", Eager),
	row("optional", NoText, 0, Free, "", 0),
	row("always", NoText, ToParts|ToGate, Free, "", 0),
	row("once", NoText, ToActions, Free, "", 0),
	row("secret", NoText, ToActions|ToMatrix|ToStandIn, Free, "", 0),
	row("stateless", NoText, ToActions|ToStandIn, Free, "", Eager),
	row("cutoff", NoText, ToActions|ToStandIn, Never, "", 0),
	row("cache", NoText, 0, Never, "", 0),
	row("annotations", NoText, ToNested, Never, "", 0),
	row("service", NoText, 0, WithShell, "", NeedsHost|ActionOnly),
	row("interactive", NoText, 0, Never, "", NeedsHost|ActionOnly),
}

func row(key string, text Text, heirs Heirs, model Access, fingerprint string, traits Traits) Field {
	return Field{key, text, heirs, model, fingerprint, traits, indexOfKey[key]}
}
