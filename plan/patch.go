package plan

import "example.com/dagrun/internal/filediff"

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

	// Amend corrects commands. The applied patch has the new definitions in Update.
	Amend []Amendment `json:"amend,omitempty"`
	// Causes are completed tasks that must be done again. Repeats are all the completed tasks that the patch makes invalid.
	Causes  []string `json:"causes,omitempty"`
	Repeats []string `json:"repeats,omitempty"`
	// Files is the diff. Expected are the files that its Tasks changed when they were tried.
	// Their paths start at Root, which is relative to the plan's folder.
	Files    []filediff.Change `json:"files,omitempty"`
	Expected []filediff.Change `json:"expected,omitempty"`
	Root     string            `json:"root,omitzero"`
	// Verified says that the failure happened in a copy of the project, and that the task passed there with the patch.
	// Caveat says why it could not be tried, or what the trial left out.
	Verified bool   `json:"verified,omitzero"`
	Caveat   string `json:"caveat,omitzero"`
}

// Amendment is a new command for a task, or new values in its environment, or both.
type Amendment struct {
	Task string            `json:"task"`
	Run  Command           `json:"run,omitzero"`
	Env  map[string]string `json:"env,omitempty"`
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
	DecideAmend   Decision = "amend"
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
