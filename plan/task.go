package plan

import (
	"strings"
	"time"
)

// Task is one node of a plan. It has one action: Run, Tool, Prompt, Subtasks,
// Plan or Group. With none, its Description is a step for a model or a Go function.
type Task struct {
	ID           string   `json:"id" help:"Unique name."`
	Description  string   `json:"description,omitzero" help:"What the task does."`
	Dependencies []string `json:"dependencies,omitempty" help:"Tasks that must finish first."`
	After        []string `json:"after,omitempty" help:"Tasks to wait for if they are in the run, without pulling them in."`

	Run      Command `json:"run,omitzero" help:"A bash script, or a list that is an argv."`
	Tool     string  `json:"tool,omitzero" help:"The tool to call."`
	Args     Args    `json:"args,omitempty" help:"Arguments of the tool."`
	Prompt   string  `json:"prompt,omitzero" help:"A step for a model to do."`
	Subtasks []Task  `json:"subtasks,omitempty" help:"Nested tasks, named PARENT/CHILD."`
	Plan     string  `json:"plan,omitzero" help:"Another plan file to include."`

	Params  map[string]Param  `json:"params,omitempty" help:"Parameters that only this task needs; beside plan, the values for the included plan."`
	Secrets []string          `json:"secrets,omitempty" help:"Environment variables that must be set, and are masked."`
	Env     map[string]string `json:"env,omitempty" help:"Environment of this task."`
	Dotenv  []string          `json:"dotenv,omitempty" help:"Files of variables, relative to dir. They win over the plan's files, and lose to env and the caller's variables."`
	Dir     string            `json:"dir,omitzero" help:"Folder to run in, relative to the plan file."`
	Shell   string            `json:"shell,omitzero" help:"Interpreter of the task's scripts, in place of bash."`
	Matrix  *Matrix           `json:"matrix,omitzero" help:"Makes one task for each combination of values."`
	Pool    string            `json:"pool,omitzero" help:"A named limit from pools."`
	Queue   string            `json:"queue,omitzero" help:"Which workers of a cluster run it. A local run ignores it."`

	When      string   `json:"when,omitzero" help:"A script. Exit 1 skips the task; dependents still run."`
	Confirm   string   `json:"confirm,omitzero" help:"A question to answer before it starts."`
	Sources   []string `json:"sources,omitempty" help:"Globs of the files that it reads."`
	Generates []string `json:"generates,omitempty" help:"Globs of the files that it writes."`
	EnvInputs []string `json:"env_inputs,omitempty" help:"Inherited variables that count as its inputs. Globs are allowed."`
	Timeout   Duration `json:"timeout,omitzero" help:"Limit on each attempt."`
	Retry     *Retry   `json:"retry,omitzero" help:"Further attempts after a failure."`
	Check     *Check   `json:"check,omitzero" help:"A script that must pass after the action."`
	Expect    string   `json:"expect,omitzero" help:"The outcome in words, judged by a model under --monitor."`
	Fallback  []Task   `json:"fallback,omitempty" help:"Tasks that take this one's place when it fails."`
	Cleanup   string   `json:"cleanup,omitzero" help:"A script armed when the task succeeds, and run as the run ends."`
	Undo      string   `json:"undo,omitzero" help:"A script that takes the action back."`

	Estimate   Duration `json:"estimate,omitzero" help:"How long it should take."`
	Complexity int      `json:"complexity,omitzero" help:"From 1 to 10."`
	Rounds     int      `json:"rounds,omitzero" help:"Repeat the subtasks, up to this many times, until they and the check pass."`

	Group       bool `json:"group,omitzero" help:"Does nothing; names its dependencies."`
	Replaceable bool `json:"replaceable,omitzero" help:"A model may replace or skip it."`
	Optional    bool `json:"optional,omitzero" help:"Its failure neither fails the run nor blocks dependents."`
	Always      bool `json:"always,omitzero" help:"Runs once its dependencies have settled, however they ended."`
	Once        bool `json:"once,omitzero" help:"Must not happen twice."`
	Secret      bool `json:"secret,omitzero" help:"Its output is masked and never stored."`
	Stateless   bool `json:"stateless,omitzero" help:"It leaves nothing behind that its dependents build on, so repeating it does not make them run again."`
	Cutoff      bool `json:"cutoff,omitzero" help:"Its dependents depend only on its output and generated files, not on its inputs."`
	Annotations bool `json:"annotations,omitzero" help:"Under GitHub Actions, its ::error, ::warning and ::notice lines become annotations."`
	Service     bool `json:"service,omitzero" help:"It keeps running while other tasks need it. It is ready when its check passes, or at once if it has none."`
	Interactive bool `json:"interactive,omitzero" help:"Owns the terminal while it runs."`

	// Cache is nil if the task takes the default of its parents or its plan. See Plan.Caches.
	Cache *bool `json:"cache,omitzero" help:"Its only effects are its output and generated files, so a stored result may stand in for running it."`

	// Origin is set by dagrun, and is refused in a plan file. Read it through From.
	Origin *Origin `json:"origin,omitzero" plan:"internal"`
	Extra  Extra   `json:",embed"`

	at place
}

// Args are the arguments of a tool, as JSON values. Whole numbers are int64 and others float64,
// except that one which those types would change is a Number.
type Args map[string]any

// Command is a script, or an argv that runs with no shell.
type Command struct {
	Script string
	Argv   []string
}

// IsZero reports whether there is no command.
func (c Command) IsZero() bool { return c.Script == "" && len(c.Argv) == 0 }

// Retry says how often a task is tried. The delay doubles after each attempt.
type Retry struct {
	Attempts int      `json:"attempts" help:"Attempts in all, the first included."`
	Delay    Duration `json:"delay,omitzero" help:"Wait before the second attempt. It doubles each time."`
	Extra    Extra    `json:",embed"`
}

// Check proves that an action worked.
type Check struct {
	Run     string   `json:"run" help:"The script."`
	Every   Duration `json:"every,omitzero" help:"Poll at this interval until it passes."`
	Timeout Duration `json:"timeout,omitzero" help:"Give up after this long. Default when polling: 1m."`
	Extra   Extra    `json:",embed"`
}

// Join says why a task stands for others.
type Join string

// The kinds of Join.
const (
	JoinSubtasks Join = "subtasks"
	JoinMatrix   Join = "matrix"
	JoinReplaced Join = "replaced"
)

// Origin is what flattening and patches know of a task beyond its definition.
type Origin struct {
	// Model marks a task that a model wrote.
	Model bool `json:"model,omitzero"`
	// Confined marks one whose env, dir or shell the model chose, so that even its tool gets no secrets.
	Confined bool `json:"confined,omitzero"`
	// Guarded marks one that stands for a person's task, and so may not be changed again unasked.
	Guarded bool `json:"guarded,omitzero"`
	// Watched marks one that a repair added or rewrote, so the project's files are compared before and after it.
	// Approved says that a person agreed to it, and Cleared lists the protected files that the question named.
	Watched  bool     `json:"watched,omitzero"`
	Approved bool     `json:"approved,omitzero"`
	Cleared  []string `json:"cleared,omitempty"`
	// Fix marks one that a repair put before the task that had failed.
	Fix bool `json:"fix,omitzero"`
	// Join, when set, takes the place of the action: the task waits for Members, then runs its check.
	Join    Join     `json:"join,omitzero"`
	Members []string `json:"members,omitempty"`
	// Owner is the task that this one is a part of, or stands in for.
	Owner string `json:"owner,omitzero"`
	// Reads are the tasks that its matrix read. The references went with the matrix, and the order must stay.
	Reads []string `json:"reads,omitempty"`
	// Fixes are the tasks that a repair put before this one.
	Fixes []string `json:"fixes,omitempty"`
	// Gate is the task that holds the owner's "when" and "confirm". If it is skipped, so is this one.
	Gate string `json:"gate,omitzero"`
	// Home is the folder of the included plan that it came from. Dir is relative to it.
	Home string `json:"home,omitzero"`
	// Cache is the "cache" of its nearest parent or included plan that has one.
	Cache *bool `json:"cache,omitzero"`
	// Matrix is this task's combination, and Key its name in the owner's output.
	Matrix map[string]string `json:"matrix,omitempty"`
	Key    string            `json:"key,omitzero"`
	// List marks a matrix of one axis over a Go slice. An item may be repeated, and its output is a slice too.
	List *List `json:"list,omitzero"`
	// Code identifies the Go functions that it calls: "program" or "version", a space, and a text that changes when they do.
	Code string `json:"code,omitzero"`
	// Round counts the repeats of Subtasks that have been added.
	Round int `json:"round,omitzero"`
	// Args are the words after "--" on the command line.
	Args []string `json:"args,omitempty"`
	// Given are values for an included plan that can be checked only once they are known.
	Given []Given `json:"given,omitempty"`
	// Idle tasks are not among their included plan's targets, so their owner does not wait for them.
	Idle bool `json:"idle,omitzero"`
	// Same is the task that includes the same plan, and has the Members of this one as its subtasks.
	// Sharers is set on such includers if they wait for different things. On the one with the subtasks, it lists those that they wait for.
	Same    string   `json:"same,omitzero"`
	Sharers []string `json:"sharers,omitempty"`
	// Dropped tasks were skipped or removed by a patch.
	Dropped bool `json:"dropped,omitzero"`
	// Hidden tasks only keep others in order, and are not reported.
	Hidden bool `json:"hidden,omitzero"`
}

// List says whether the items of a fan-out, and its members' outputs, are plain text rather than JSON.
type List struct {
	TextItems   bool `json:"text_items,omitzero"`
	TextOutputs bool `json:"text_outputs,omitzero"`
}

// Given is a parameter of an included plan, its value and the values allowed.
type Given struct {
	Name  string   `json:"name"`
	Value string   `json:"value"`
	Enum  []string `json:"enum"`
}

var noOrigin Origin

// From returns the task's Origin, which is never nil and must not be changed.
func (t *Task) From() *Origin {
	if t.Origin == nil {
		return &noOrigin
	}
	return t.Origin
}

// With returns a copy of t whose Origin has been changed by edit.
func (t *Task) With(edit func(*Origin)) *Task {
	task, origin := *t, *t.From()
	edit(&origin)
	task.Origin = &origin
	return &task
}

// HasAction reports whether running t does something of its own, other than its check.
func (t *Task) HasAction() bool { return !t.Group && t.From().Join == "" }

// IsStep reports whether t is left to a model, or to a library caller's function.
func (t *Task) IsStep() bool {
	return t.Run.IsZero() && t.Tool == "" && t.HasAction() && len(t.Subtasks) == 0 && t.Plan == ""
}

// Walk visits t, then its subtasks and fallbacks at every depth.
func (t *Task) Walk(visit func(*Task)) {
	visit(t)
	for i := range t.Subtasks {
		t.Subtasks[i].Walk(visit)
	}
	for i := range t.Fallback {
		t.Fallback[i].Walk(visit)
	}
}

// Weight is the task's share of the work when no duration is remembered.
func (t *Task) Weight() float64 {
	switch {
	case t.Estimate > 0:
		return time.Duration(t.Estimate).Seconds()
	case !t.HasAction():
		return 0
	}
	return float64(max(t.Complexity, 1))
}

// Action says in one line what the task does.
func (t *Task) Action() string {
	text := t.Run.Script
	switch {
	case t.From().Join == JoinSubtasks, t.From().Join == JoinMatrix:
		return ""
	case len(t.Run.Argv) > 0:
		text = strings.Join(t.Run.Argv, " ")
	case t.Tool != "":
		text = t.Tool + " " + t.Args.String()
	case t.Prompt != "":
		text = "prompt: " + t.Prompt
	case t.Plan != "":
		text = "plan: " + t.Plan
	}
	return strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ")
}
