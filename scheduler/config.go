package scheduler

import (
	"runtime"
	"time"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// Config is everything that a Core decides by. It is plain data, so that it can be sent to a cluster.
type Config struct {
	// Concurrency defaults to DefaultConcurrency.
	Concurrency int         `json:"concurrency"`
	Schedule    Schedule    `json:"schedule,omitzero"`
	OnFailure   FailureMode `json:"on_failure,omitzero"`

	// Targets are run with what they need, left to right unless Parallel. None means the plan's targets.
	Targets  []string `json:"targets,omitempty"`
	Parallel bool     `json:"parallel,omitzero"`
	// Affected, if set, leaves out the targets that a change cannot affect.
	Affected *Affected `json:"affected,omitzero"`
	// Include adds tasks to the run that the targets may not reach, such as those of earlier patches.
	Include []string          `json:"include,omitempty"`
	Params  map[string]string `json:"params,omitempty"`
	// Args reach the targets' scripts as "$@", and are appended to the argv of a named target.
	Args []string `json:"args,omitempty"`
	// Durations are remembered from earlier runs, and rank the tasks.
	Durations map[string]time.Duration `json:"-"`
	// Prior is what earlier parts of this run have done.
	Prior map[string]Prior `json:"prior,omitempty"`
	// Successes counts how often each task has succeeded in them.
	Successes map[string]int `json:"-"`
	// Executions are theirs too, oldest first. Repeats says what to do with a success that no longer holds.
	Executions []*record.Execution `json:"executions,omitempty"`
	Repeats    Repeats             `json:"repeats,omitzero"`

	// Records says that the driver makes and checks records of success. Seed makes the ids of executions unique.
	Records bool        `json:"records,omitzero"`
	Seed    record.Hash `json:"seed,omitzero"`
	// Locks says that the driver does JobLock and JobUnlock.
	Locks bool `json:"locks,omitzero"`
	// Remote says that jobs are done on several machines, and so need Job.Executions, Job.Reread and all Job.Producers.
	Remote bool `json:"remote,omitzero"`
	// KeepServices says that services outlive the run: the driver may have one running already, and does JobHandOver.
	KeepServices bool `json:"-"`
	// Capture, if set, is called with each new execution, to add and save what only this machine knows of it.
	Capture func(*record.Execution) `json:"-"`

	// Variable gives "${{ env.NAME }}" for a task with these dotenv files. Without it, such a reference has no value.
	Variable func(dotenv []string, name string) (string, error) `json:"-"`
	// Reads, if set, says that the driver does JobChange. It reports whether a task rests on a file that a patch changes.
	// Without it, a repair that changes the project is only ever proposed.
	Reads func(*plan.Task, *plan.Patch) bool `json:"-"`

	// Replan lets a model repair failures, Monitor judge results, and Agent do steps.
	Replan  bool `json:"replan,omitzero"`
	Monitor bool `json:"monitor,omitzero"`
	Agent   bool `json:"agent,omitzero"`
	// MaxReplans caps the incidents put to a model. It defaults to DefaultMaxReplans; a negative one allows none.
	MaxReplans int `json:"max_replans,omitzero"`
	// Threshold is the confidence below which the rest is revised.
	Threshold  float64 `json:"threshold,omitzero"`
	AllowShell bool    `json:"allow_shell,omitzero"`
	// Attended says that a person can be asked to approve a model's work.
	Attended bool `json:"attended,omitzero"`
	// Tools are those beside the plan's own; AnyTool accepts every name.
	Tools   map[string]plan.Tool `json:"tools,omitempty"`
	AnyTool bool                 `json:"any_tool,omitzero"`

	UndoOnFailure bool `json:"undo_on_failure,omitzero"`
	// KeepOutputs asks for the whole output of every task, not only of those that are read.
	KeepOutputs bool `json:"keep_outputs,omitzero"`
	// Undo marks a run that takes back another. Each of its tasks TakesBack an execution, after the records of Forget are dropped.
	Undo      bool                         `json:"-"`
	TakesBack map[string]*record.Execution `json:"-"`
	Forget    []string                     `json:"-"`
	// DryRun is for a run that does no work, in which outputs may be unknown.
	DryRun bool `json:"-"`
	// HoldsSecret, if set, keeps secrets out of the ids that a fan-out makes, where nothing could mask them.
	HoldsSecret func(text string) bool `json:"-"`
}

// Defaults for a model's part in a run.
const (
	DefaultMaxReplans = 3
	DefaultThreshold  = 0.7
)

// DefaultConcurrency is the CPU count, and at least 4, since many tasks wait more than they compute.
func DefaultConcurrency() int { return max(runtime.NumCPU(), 4) }

// FailureMode says what else runs after a failure that is not repaired.
type FailureMode string

// The failure modes. The zero value is Stop.
const (
	Stop      FailureMode = ""           // start nothing new, and let running tasks end
	KeepGoing FailureMode = "keep-going" // run all that does not depend on the failure
	FailFast  FailureMode = "fail-fast"  // also stop running tasks
)

// Schedule says when a task may start.
type Schedule string

// The schedules. The zero value is ScheduleReady.
const (
	ScheduleReady  Schedule = "ready"  // when its own dependencies are done
	ScheduleLevels Schedule = "levels" // when the whole level before it is done
)
