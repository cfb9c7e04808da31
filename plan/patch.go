package plan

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
