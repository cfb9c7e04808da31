package scheduler

import (
	"time"

	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// JobKind says what a driver is to do with a Job.
type JobKind string

// The kinds of job. Only the first five take up a slot.
const (
	JobProbe   JobKind = "probe"   // run "when", and see whether the task is up to date
	JobAttempt JobKind = "attempt" // run the action, then the check
	JobCleanup JobKind = "cleanup" // run the cleanup script
	JobRecheck JobKind = "recheck" // with Config.Records: give a Reason if Record no longer holds
	JobLock    JobKind = "lock"    // with Config.Locks: wait until no other run has the task's pool or its "once"
	JobUnlock  JobKind = "unlock"  // give those up
	JobRecord  JobKind = "record"  // with Config.Records: save Record, and drop the records of Forget
	JobWait    JobKind = "wait"    // let Delay pass
	JobAsk     JobKind = "ask"     // put Question to a person
	JobRepair  JobKind = "repair"  // get a patch for Incident
	JobChange  JobKind = "change"  // with Config.Reads: write the Files of Patch, or take them back
	JobJudge   JobKind = "judge"   // get a verdict on Incident
)

// The kinds of job for services. The attempt of a service ends when it is ready, and leaves it running.
const (
	JobSupervise JobKind = "supervise" // wait until it is stopped or handed over; or until it ends by itself, and give Lost
	JobStop      JobKind = "stop"      // stop it, and wait until it has gone
	JobRevive    JobKind = "revive"    // start it as Revives was started, for a cleanup or an undo
	JobHandOver  JobKind = "hand over" // with Config.KeepServices: leave it running, beyond the run
)

// Job is a piece of work that the Core hands to its driver.
type Job struct {
	Kind JobKind `json:"kind"`
	// Task has its references filled in, and the plan's env and the parameters in its Env.
	// It must not be changed.
	Task    *plan.Task `json:"task,omitzero"`
	Attempt int        `json:"attempt,omitzero"`
	// Slot is the worker, counted from 1, or 0 for a job that takes none.
	Slot  int           `json:"slot,omitzero"`
	Delay time.Duration `json:"-"`
	// Keep says that another task reads the output, so all of it is needed.
	Keep bool `json:"keep,omitzero"`
	// Secrets are the fields of secret outputs that were put into Task. They must be masked however short they are.
	Secrets []string `json:"secrets,omitempty"`
	// Unfilled says that, in a dry run or a recheck, Task still holds references to outputs that are not known.
	Unfilled bool `json:"unfilled,omitzero"`
	// Undo marks a step of an undo.
	Undo bool `json:"undo,omitzero"`
	// StopsAt is the mode of the run at which the driver interrupts the job, after letting it go on for Grace.
	StopsAt Mode          `json:"-"`
	Grace   time.Duration `json:"-"`

	// Execution identifies an attempt. TakesBack is the earlier one that a cleanup or a step of an undo is for.
	Execution record.Hash       `json:"execution,omitzero"`
	TakesBack *record.Execution `json:"takes_back,omitzero"`
	// Request identifies the work of an attempt that calls a program's function.
	Request record.Request `json:"request,omitzero"`
	// Executions are those that an attempt starts or continues: its task's, then its parents'. With Config.Remote the
	// driver fills in their Place, and what Config.Capture would, before it calls Finish.
	Executions []*record.Execution `json:"executions,omitempty"`
	// Reread says that an undo, a cleanup or a parent's check may be given the output.
	Reread bool `json:"reread,omitzero"`
	// Upstream is what the dependencies contribute to the task's inputs, and Producers are those of them that generate files.
	Upstream  []record.Upstream `json:"upstream,omitempty"`
	Producers []*plan.Task      `json:"producers,omitempty"`
	// Hashed, if set, is Task without the values that do not count as inputs.
	Hashed *plan.Task `json:"hashed,omitzero"`
	// Cache is set for a task that may be cached. Portable says that the plan has one, so that records need their Portable.
	Cache    *Caching `json:"cache,omitzero"`
	Portable bool     `json:"portable,omitzero"`
	// Volatile says why the task cannot be up to date. Deferred says that its record is saved only after a verdict.
	Volatile string          `json:"volatile,omitzero"`
	Deferred bool            `json:"deferred,omitzero"`
	Record   *record.Success `json:"record,omitzero"`
	// Forget names tasks. The parts of each are meant too.
	Forget []string `json:"forget,omitempty"`
	// Output is the task's, where it is known already: for the check of one with no action, and beside Record.
	Output *string `json:"output,omitzero"`
	// Locked says that a JobLock came before this job.
	Locked bool `json:"locked,omitzero"`

	// Services are those that the job needs. If one ends, the driver stops the job and gives Lost.
	Services []string `json:"-"`
	// BuiltOn, for the start of a service, names the tasks that it must not outlive. Revives is for a JobRevive.
	BuiltOn []string          `json:"-"`
	Revives *record.Execution `json:"-"`

	// Incident is the context for a model: of a repair, a verdict or a model step.
	Incident *Incident `json:"incident,omitzero"`
	Question *Question `json:"question,omitzero"`
	// Patch is for a JobChange, and Revert says that its Files are to be taken back.
	Patch  *plan.Patch `json:"-"`
	Revert bool        `json:"-"`
	// Suspect is why a task without sources no longer holds, in a JobRecheck that follows a repair.
	Suspect string `json:"suspect,omitzero"`

	node     int32
	instance *instance
	// fixes counts the repairs that had taken effect when it began.
	fixes int32
}

// Outcome is how a Job ended.
type Outcome struct {
	Err error `json:"-"`
	// Halt says that Err is no fault of the task, such as a spent budget or a full disk:
	// the run stops, resumably, and nothing tries to recover.
	Halt bool `json:"halt,omitzero"`
	// Changed has the Files that a repair's task has changed. Those in Expected lack approval.
	Changed  *plan.Patch `json:"changed,omitzero"`
	Output   string      `json:"output,omitzero"`
	Withheld Withheld    `json:"withheld,omitzero"`
	Tail     string      `json:"tail,omitzero"`
	// Unknown says that the action may have had its effect, so nothing may do it again or take its place.
	Unknown bool `json:"unknown,omitzero"`
	// Lost is the service that ended by itself, and how.
	Lost *TaskError `json:"-"`
	// Ending is how far the action got.
	Ending record.Ending `json:"ending,omitzero"`
	// NotRun says that a cleanup could not even be started, and so stays due.
	NotRun bool `json:"not_run,omitzero"`
	// Record is what the outcome rests on, and Place is as in record.Execution.
	Record *record.Success `json:"record,omitzero"`
	Place  string          `json:"place,omitzero"`
	// Took is how long the job ran.
	Took plan.Duration `json:"took,omitzero"`
	// Skip and Cached are a probe's findings. With neither, Reason says why the task must run.
	Skip   bool   `json:"skip,omitzero"`
	Cached bool   `json:"cached,omitzero"`
	Reason string `json:"reason,omitzero"`
	// Restored is the cache that a Cached result came from, if it was not up to date. Saved is the time which that spared.
	Restored CacheOrigin   `json:"restored,omitzero"`
	Saved    plan.Duration `json:"saved,omitzero"`
	// Yes is the answer to a Question.
	Yes     bool        `json:"yes,omitzero"`
	Patch   *plan.Patch `json:"patch,omitzero"`
	Verdict *Verdict    `json:"verdict,omitzero"`

	// unjudged says that a verdict on it was due, and was not given.
	unjudged bool
}

// Question is something that only a person may decide.
// It is a task's "confirm" when Text is set, a choice to repeat tasks when Stale is, and otherwise an approval of a model's work.
type Question struct {
	Task string `json:"task,omitzero"`
	Text string `json:"text,omitzero"`
	// Owners are the tasks that Task is part of, nearest first. A yes for one of them covers it.
	Owners []string `json:"owners,omitempty"`

	// Stale are tasks that completed, and whose inputs have changed since. A yes repeats them.
	Stale []Stale `json:"stale,omitempty"`

	// Reasons say why approval is needed. One of Patch, Plan and Tool says for what.
	// Beside Task, Plan holds that one task of a running plan, with its values filled in.
	Reasons []string    `json:"reasons,omitempty"`
	Patch   *plan.Patch `json:"patch,omitzero"`
	// Before holds the tasks that Patch changes, as they are now.
	Before []*plan.Task `json:"before,omitempty"`
	Plan   *plan.Plan   `json:"plan,omitzero"`
	Tool   string       `json:"tool,omitzero"`
	Args   plan.Args    `json:"args,omitempty"`
}

// Stale is a completed task whose success no longer holds.
type Stale struct {
	Task   string `json:"task"`
	Reason string `json:"reason"`
	// Once says that it must not happen twice.
	Once bool `json:"once,omitzero"`
}

// Incident is the part of a run that a model may see.
type Incident struct {
	Goal string `json:"goal,omitzero"`
	// Cause is plan.CauseRepair or plan.CauseMonitor, and empty for a model step.
	Cause plan.Cause `json:"cause,omitzero"`
	Task  *plan.Task `json:"task"`
	// Error is the task's failure; for a revision, the judge's doubt; for a step, why the last round failed.
	Error string `json:"error,omitzero"`
	// Tail is the end of what the task printed, or of its output if it succeeded.
	Tail string `json:"tail,omitzero"`
	// Inputs are the results of the task's dependencies.
	Inputs []Input `json:"inputs,omitempty"`
	// Region holds the nearest of the RegionSize tasks that wait behind Task.
	Region     []*plan.Task `json:"region,omitempty"`
	RegionSize int          `json:"region_size,omitzero"`

	// Ended holds the tasks that have ended well, dependencies first, and last Task. It stays in this process, as its values may be secret.
	Ended []policy.Ended `json:"-"`

	// Decisions are those that the rules could accept.
	Decisions []plan.Decision `json:"decisions,omitempty"`
	// Scripts and Steps say whether new tasks may have "run" and "prompt".
	Scripts bool `json:"scripts,omitzero"`
	Steps   bool `json:"steps,omitzero"`
	// Reserved are the tools that a model may call only if a person agrees. Attended says that one can be asked.
	Reserved []string `json:"reserved,omitempty"`
	Attended bool     `json:"attended,omitzero"`
	// Earlier are the repairs that this run has applied.
	Earlier []*plan.Patch `json:"earlier,omitempty"`
	// Rejected are the answers to this incident that were refused, oldest first.
	Rejected []Rejection `json:"rejected,omitempty"`
}

// Input is the result of a dependency.
type Input struct {
	ID          string      `json:"id"`
	Description string      `json:"description,omitzero"`
	Status      plan.Status `json:"status"`
	Output      string      `json:"output,omitzero"`
	// Command is what it ran or called. Only Core.Inputs sets it.
	Command string `json:"command,omitzero"`
}

// Rejection is a patch that was refused, and why.
type Rejection struct {
	Patch    *plan.Patch `json:"patch"`
	Problems []string    `json:"problems"`
}

// Verdict is a model's judgement of a task that succeeded.
type Verdict struct {
	// Met says that the result is what "expect" describes.
	Met bool `json:"met"`
	// Confidence, from 0 to 1, is that the remaining tasks still fit.
	Confidence float64 `json:"confidence"`
	Reason     string  `json:"reason,omitzero"`
}
