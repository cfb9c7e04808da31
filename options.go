package dagrun

import (
	"context"
	"log/slog"
	"os"
	"time"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/advice"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// Options are the settings of every function here. The zero value runs a plan as a bare "dagrun exec" does, but prints nothing.
// An option that chooses work which a function does not do, such as Skip for [Exec], is a [*UsageError].
type Options struct {
	// Targets are the tasks to run, with what they need: left to right, or together if Parallel. One may be a pattern, as "*/test" is.
	Targets  []string
	Parallel bool
	Params   map[string]string
	// Affected is a git revision. It narrows the targets to those whose sources, definitions or dependencies differ from it.
	Affected string
	// Args reach the targets' scripts as "$@".
	Args []string
	// Concurrency is how many tasks may run at once. Default: the CPU count, at least 4.
	Concurrency int
	Schedule    scheduler.Schedule
	OnFailure   scheduler.FailureMode
	// Timeout limits the whole run. Grace is the time that a stopped process has before it is killed.
	Timeout, Grace time.Duration
	// DryRun changes nothing, and fills Result.Forecast. Force ignores "up to date" and what the cache holds.
	DryRun, Force, UndoOnFailure bool
	// CacheWrite uploads results to the shared cache, $DAGRUN_CACHE_URL, which is otherwise only read.
	CacheWrite bool
	// ShortOutputs keeps an output that no task reads only if it is at most 16 KiB, as the command does, to spare memory and the journal.
	// By default each is kept whole, up to plan.MaxOutputBytes. The log always has all of it.
	ShortOutputs bool

	// Dir is where a goal is pursued, and where Resume and Undo look for the state folder. Default: the current folder.
	Dir string
	// StateDir holds journals, logs and history. Default: $DAGRUN_STATE_DIR, or .dagrun in the plan's folder.
	StateDir string
	// Environ is the environment that tasks start from. Default: this process's.
	Environ []string

	// Tools are Go functions that tasks and the model may call. Toolbox adds those of another plan.
	Tools   []tool.Func
	Toolbox *plan.Plan
	// Do, if set, does the tasks that have only a description.
	Do scheduler.Func

	// Replan lets a model repair failures, Agent do steps, and Monitor judge results. Run turns on the first two.
	Replan, Agent, Monitor bool
	// MaxReplans defaults to 3, and a negative one allows none. ReplanThreshold defaults to 0.7.
	MaxReplans      int
	ReplanThreshold *float64
	// AllowShell runs a model's scripts without asking.
	AllowShell bool
	// AllowEdit adds to the plan's "editable": globs, from the plan's folder, of files that a repair may change without asking.
	// AllowNetwork lets the sandbox in which a repair is tried reach the network, so what runs there can have real effects.
	AllowEdit    []string
	AllowNetwork bool
	// Model names the server and the budgets. With neither BaseURL nor APIKey, those come from the environment.
	Model    llm.Config
	Planning decompose.Settings
	// Prompts replace the instructions of a role.
	Prompts map[llm.Role]string
	// NoAnswer skips Run's closing answer, NoCache plans afresh, and NoLearn ignores what history knows.
	NoAnswer, NoCache, NoLearn bool

	// Reload makes Resume take the edits to the plan file.
	Reload bool
	// Redo lets Resume, or a run after a repair, repeat the completed tasks whose inputs have changed. Keep lets it go on without.
	// With neither, it asks Confirm.
	// DespiteNewer lets Resume or Undo go on though a newer run has since done the same tasks.
	Redo, Keep, DespiteNewer bool
	// Rerun names tasks for Resume to do again, though they are "once" or have completed; and for Exec, "once" tasks whose
	// last outcome is unknown. Skip names unfinished tasks, or steps of an Undo, to go on without.
	Rerun, Skip []string
	// SkipCleanup names tasks whose overdue cleanups Resume is to take as done.
	SkipCleanup []string

	// OnEvent is called for each event, masked, one at a time. The run waits for it.
	OnEvent func(scheduler.Event)
	// Yes answers every "confirm", and YesTo those of the named tasks. Confirm is asked the rest; nil means no.
	Yes     bool
	YesTo   []string
	Confirm func(context.Context, scheduler.Question) (bool, error)
	// Approve is asked when a model needs a person's yes. Nil means that the run is unattended.
	Approve func(context.Context, scheduler.Question) (bool, error)
	// Terminal is called before an "interactive" task starts, and giveBack when it has ended.
	Terminal func(context.Context) (giveBack func(), err error)
	// TerminalOutput is the stdout of an "interactive" task. Default: this process's.
	TerminalOutput *os.File
	// Kill, when closed, kills every process at once and lets no more start.
	Kill   <-chan struct{}
	Logger *slog.Logger
}

// Result is how a run ended. It has the Status, Failures, Task and Tasks of a scheduler.Result; the RunID, for [Resume]
// and [Undo]; the flat Plan; a model's Answer and Usage; and after a dry run, the Forecast.
type Result = engine.Result

// What the other functions return.
type (
	// Forecast is what a dry run says of one Task: its Action, whether it Runs, the Reason, its Scripts, and an undo's Values.
	Forecast = engine.Forecast
	// Script is the Text of one script of a Forecast, and the Field that it comes from.
	Script = engine.Script
	// BatchResult has the Goal, Result and Err of each goal that was tried. Succeeded and SuccessRate sum it up.
	BatchResult = engine.BatchResult
	// ToolInfo is a tool's Name, Spec and Kind: "declared", "builtin", "mcp" or "go".
	ToolInfo = engine.ToolInfo
	// Estimate is the time, model calls, tokens and cost that a run should take, with advice on the plan.
	Estimate = advice.Estimate
	// Prices are what a million Prompt and Completion tokens cost.
	Prices = advice.Prices
	// Stats sums up what history knows.
	Stats = history.Stats
)
