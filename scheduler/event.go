package scheduler

import (
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// EventType names what an Event reports.
type EventType string

// The types of event.
const (
	RunStarted  EventType = "run.started"  // Start; Plan, unless a model is yet to write it
	RunFinished EventType = "run.finished" // Status, Error, Cause, Duration, Summary
	// UndoStarted and UndoFinished are the same pair for an undo that happens inside a failed run.
	UndoStarted  EventType = "undo.started"
	UndoFinished EventType = "undo.finished"

	PlanStarted EventType = "plan.started" // Text is the goal
	PlanDelta   EventType = "plan.delta"   // Task and Text describe one task that the model has just written
	PlanCreated EventType = "plan.created" // Plan, Reasoning, Cached, Start
	PlanRevised EventType = "plan.revised" // Patch

	TaskStarted   EventType = "task.started"   // Attempt, Slot, Waiting; Reason says why it is not up to date
	TaskOutput    EventType = "task.output"    // Stream, Text
	TaskRetrying  EventType = "task.retrying"  // Attempt that failed, Error, Tail, Delay
	TaskCompleted EventType = "task.completed" // Output or Withheld, Cached, Restored, Saved, Duration
	TaskReplaced  EventType = "task.replaced"  // its stand-ins succeeded; Output or Withheld
	TaskFailed    EventType = "task.failed"    // Error, Tail, Duration, Recovery
	TaskSkipped   EventType = "task.skipped"   // Reason
	TaskBlocked   EventType = "task.blocked"   // Cause
	TaskCancelled EventType = "task.cancelled" // Reason
	TaskInvalid   EventType = "task.invalid"   // it had ended, and is done again; Reason
	TaskRecorded  EventType = "task.recorded"  // Execution
	TaskJudged    EventType = "task.judged"    // Verdict

	// A service completes when it is ready. If it ends by itself after that, it fails.
	ServiceStopped EventType = "service.stopped" // Error and Tail, if it ended by itself when that was no failure of the run
	ServiceRevived EventType = "service.revived" // it was started for a cleanup or an undo; Error and Tail if that failed

	CleanupStarted  EventType = "cleanup.started"
	CleanupFinished EventType = "cleanup.finished" // Error, Tail, Reason
	RepairStarted   EventType = "repair.started"
	RepairFailed    EventType = "repair.failed"   // Reason
	RepairProposed  EventType = "repair.proposed" // Patch, which is saved for a person; Reason
	RepairChanged   EventType = "repair.changed"  // Patch, whose Files change the project; Error if they lack approval
	RepairReverted  EventType = "repair.reverted" // Patch, whose Files are taken back; Reason, Error
	ToolStarted     EventType = "tool.started"    // Tool, Args
	ToolFinished    EventType = "tool.finished"   // Tool, Error, Duration
	AnswerDelta     EventType = "answer.delta"    // Text
	Notice          EventType = "notice"          // Text
)

// The types of event that "dagrun watch" adds between its runs.
const (
	WatchWaiting EventType = "watch.waiting" // Text
	WatchChanged EventType = "watch.changed" // Text names the files
	WatchFailed  EventType = "watch.failed"  // Error, for which nothing could run
)

// CleanupStillDue is the Reason of a cleanup that was killed, or never started. A resume runs it.
const CleanupStillDue = "still due"

// Recovery says what follows a task's failure. Empty means nothing: the run fails.
type Recovery string

// The kinds of Recovery. RecoverOwner means that a task which this one is part of deals with it.
const (
	RecoverFallback Recovery = "fallback"
	RecoverRound    Recovery = "round"
	RecoverOptional Recovery = "optional"
	RecoverOwner    Recovery = "owner"
	RecoverRepair   Recovery = "repair"
)

// Event is one fact about a run. The journal and the --json stream are made of them.
type Event struct {
	Type EventType `json:"type"`
	Time time.Time `json:"time"`
	Run  string    `json:"run"`
	Task string    `json:"task,omitzero"`
	// Done of Total tasks have ended. Total grows when a patch adds tasks.
	Done  int `json:"done"`
	Total int `json:"total"`
	// Undo marks the events of an undo.
	Undo bool `json:"undo,omitzero"`
	// Service marks the events of a service, which go on after it has completed.
	Service bool `json:"service,omitzero"`

	Status  plan.Status `json:"status,omitzero"`
	Attempt int         `json:"attempt,omitzero"`
	// Slot is the worker, counted from 1.
	Slot int `json:"slot,omitzero"`
	// Waiting is how many tasks are ready and have no slot, now that this one has taken the last.
	Waiting  int           `json:"waiting,omitzero"`
	Duration plan.Duration `json:"duration,omitzero"`
	Delay    plan.Duration `json:"delay,omitzero"`
	Cached   bool          `json:"cached,omitzero"`
	Reason   string        `json:"reason,omitzero"`
	Error    string        `json:"error,omitzero"`
	// Tail is an excerpt of what a failed task printed: its start, its error lines and its end.
	Tail     string   `json:"tail,omitzero"`
	Recovery Recovery `json:"recovery,omitzero"`
	// Cause is the id of the task at the root of a failure.
	Cause string `json:"cause,omitzero"`
	// Restored is the cache that a Cached result came from, if it was not up to date. Saved is the time which that spared.
	Restored CacheOrigin   `json:"restored,omitzero"`
	Saved    plan.Duration `json:"saved,omitzero"`

	Output string `json:"output,omitzero"`
	// OutputBytes stands in for Output, in the journal, when that is not UTF-8.
	OutputBytes []byte   `json:"output_base64,omitempty"`
	Withheld    Withheld `json:"withheld,omitzero"`

	// Record is what the end of a task rests on. Execution is what its undo and cleanup will use.
	Record    *record.Success   `json:"record,omitzero"`
	Execution *record.Execution `json:"execution,omitzero"`
	// Unjudged says that the verdict on its "expect" is still due, and Requested that a person had it skipped.
	Unjudged  bool `json:"unjudged,omitzero"`
	Requested bool `json:"requested,omitzero"`
	// Stopped is the state of the project's files when a run ended without success.
	Stopped *record.Stop `json:"stopped,omitzero"`

	// Stream is "stdout" or "stderr". In task.output, Text is one or more whole lines,
	// each ending in a newline, except for the last piece of a stream or a piece of a huge line.
	Stream string `json:"stream,omitzero"`
	Text   string `json:"text,omitzero"`

	Tool      string          `json:"tool,omitzero"`
	Args      plan.Args       `json:"args,omitempty"`
	Verdict   *Verdict        `json:"verdict,omitzero"`
	Reasoning *plan.Reasoning `json:"reasoning,omitzero"`
	Patch     *plan.Patch     `json:"patch,omitzero"`
	Start     *Start          `json:"start,omitzero"`
	Summary   *Summary        `json:",embed"`
	// Plan is flat, and holds the tasks outside the run too: see Start.Selected.
	Plan *plan.Plan `json:"plan,omitzero"`
}

// Withheld says why a task that succeeded has no output to read.
type Withheld string

// The reasons.
const (
	WithheldSecret Withheld = "secret"
	WithheldSize   Withheld = "size"
	WithheldNone   Withheld = "none"
)

// Start is how a run, or one resume of it, was set up.
type Start struct {
	// Version is the format of the journal.
	Version int    `json:"version"`
	Goal    string `json:"goal,omitzero"`
	File    string `json:"file,omitzero"`
	// ToolsFile is the file that --tools named.
	ToolsFile string `json:"tools_file,omitzero"`
	// Digest covers the plan file and its includes.
	Digest  string            `json:"digest,omitzero"`
	Dir     string            `json:"dir,omitzero"`
	Params  map[string]string `json:"params,omitempty"`
	Targets []string          `json:"targets,omitempty"`
	Args    []string          `json:"args,omitempty"`
	// Affected is set if the targets were narrowed to those that a change affects.
	Affected *Affected `json:"affected,omitzero"`
	// Files has the digest of each of them, by its path from Dir.
	Files map[string]string `json:"files,omitempty"`
	// Scope names the plan in the state folder, wherever that is moved. Parent is the run whose task started this one.
	Scope  string `json:"scope,omitzero"`
	Parent string `json:"parent,omitzero"`
	// Watch says that "dagrun watch" started it.
	Watch bool `json:"watch,omitzero"`
	// Selected lists the tasks of the run. Nil means every task of the plan.
	Selected    []string `json:"selected,omitzero"`
	Parallel    bool     `json:"parallel,omitzero"`
	Concurrency int      `json:"concurrency"`
	Schedule    Schedule `json:"schedule,omitzero"`
	// Estimate is the expected wall time. Zero means unknown.
	Estimate plan.Duration `json:"estimate,omitzero"`
	Resumed  bool          `json:"resumed,omitzero"`
	// Kept lists the tasks whose earlier end a resume keeps, though it was not a success.
	// Redo lists those that had succeeded and are done again.
	Kept []string `json:"kept,omitempty"`
	Redo []string `json:"redo,omitempty"`
}

// Summary is how a run ended.
type Summary struct {
	// Replans counts the patches by a model that were applied.
	Replans int                    `json:"replans"`
	Usage   plan.Usage             `json:"usage"`
	Answer  string                 `json:"answer"`
	Tasks   map[string]plan.Status `json:"tasks"`
	// Planned is how many tasks the run had before any patch.
	Planned int `json:"planned"`
}

// MarshalJSON writes the event for encoding/json as --json does. An output that is not UTF-8 goes in OutputBytes.
func (e Event) MarshalJSON() ([]byte, error) {
	type plain Event
	if !utf8.ValidString(e.Output) {
		e.Output, e.OutputBytes = "", []byte(e.Output)
	}
	return json.Marshal((*plain)(&e), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// UnmarshalJSON reads an event for encoding/json.
func (e *Event) UnmarshalJSON(data []byte) error {
	type plain Event
	return json.Unmarshal(data, (*plain)(e), jsontext.AllowDuplicateNames(true))
}
