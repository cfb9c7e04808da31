package cli

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/dagrun"
	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/textfile"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// everyQuestion is the value of a bare --yes. No id can be empty or all spaces.
const everyQuestion = " "

// Flags are the flags of the commands that run something. Each Add method registers one group.
type Flags struct {
	options dagrun.Options
	command *cobra.Command

	set, yes, models, prompts []string
	keepGoing, failFast, json bool
	reasoning, approve        bool
	output, tools             string
	threshold, temperature    float64
}

func (f *Flags) on(command *cobra.Command) *pflag.FlagSet {
	f.command = command
	command.Flags().SortFlags = false
	return command.Flags()
}

func choices[T ~string](command *cobra.Command, flag string, values ...T) {
	var names []cobra.Completion
	for _, value := range values {
		names = append(names, string(value))
	}
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

// duration is a flag that takes what a plan file takes.
type duration struct{ value *time.Duration }

func (d duration) Set(text string) error {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		hours, err := plan.ParseDuration(days + "h")
		*d.value = 24 * time.Duration(hours)
		return err
	}
	parsed, err := plan.ParseDuration(text)
	*d.value = time.Duration(parsed)
	return err
}

func (d duration) String() string { return strings.TrimPrefix(d.value.String(), "0s") }

func (duration) Type() string { return "duration" }

// addShape registers what decides which tasks run when.
func (f *Flags) addShape(command *cobra.Command) {
	flags, o := f.on(command), &f.options
	flags.IntVarP(&o.Concurrency, "concurrency", "j", 0, "run at most `N` tasks at once (default: the CPU count, at least 4)")
	flags.StringVar((*string)(&o.Schedule), "schedule", "", "`MODE` ready starts a task when its dependencies are done; levels runs one level at a time (default: ready)")
	flags.StringArrayVar(&f.set, "set", nil, "give a parameter, as `NAME=VALUE`")
	choices(command, "schedule", scheduler.ScheduleReady, scheduler.ScheduleLevels)
}

// AddView registers how a run is shown, and --yes.
func (f *Flags) AddView(command *cobra.Command) {
	flags := f.on(command)
	flags.StringArrayVarP(&f.yes, "yes", "y", nil, "answer yes to every confirm, or with --yes=`ID` to one; grants a model nothing")
	flags.Lookup("yes").NoOptDefVal = everyQuestion
	flags.BoolVar(&f.json, "json", false, "print events on stdout, one JSON object a line")
	flags.StringVar(&f.output, "output", "auto", "`VIEW` of the run: live, prefixed, grouped or quiet")
	choices(command, "output", "live", "prefixed", "grouped", "quiet")
}

// addLocal registers what only a run on this machine has.
func (f *Flags) addLocal(command *cobra.Command) {
	flags, o := f.on(command), &f.options
	flags.BoolVarP(&o.DryRun, "dry-run", "n", false, "show what would run and why, and change nothing")
	flags.Var(duration{&o.Grace}, "grace", "time that a stopped task has before it is killed (default: 10s)")
}

// AddRun registers what every run of tasks has.
func (f *Flags) AddRun(command *cobra.Command) {
	f.addShape(command)
	flags, o := f.on(command), &f.options
	flags.BoolVarP(&f.keepGoing, "keep-going", "k", false, "after a failure, run all that does not depend on it")
	flags.BoolVar(&f.failFast, "fail-fast", false, "after a failure, stop the running tasks too")
	flags.BoolVar(&o.Force, "force", false, "run tasks that are up to date or in the cache too")
	flags.BoolVar(&o.CacheWrite, "cache-write", false, "upload results to the shared cache, which is otherwise only read")
	flags.BoolVar(&o.UndoOnFailure, "undo-on-failure", false, "if the run fails, run the undo of every task that started")
	flags.Var(duration{&o.Timeout}, "timeout", "limit on the whole run")
	f.AddView(command)
}

// AddTargets registers how named tasks are run.
func (f *Flags) AddTargets(command *cobra.Command) {
	f.on(command).BoolVar(&f.options.Parallel, "parallel", false, "run the named tasks together, not left to right")
	command.Flags().StringVar(&f.options.Affected, "affected", "", "run only the targets that differ from the git revision `REF`")
}

// AddRepair registers what a model may do during a run.
func (f *Flags) AddRepair(command *cobra.Command) {
	flags, o := f.on(command), &f.options
	flags.BoolVar(&o.Replan, "replan", false, "let a model repair failures")
	flags.IntVar(&o.MaxReplans, "max-replans", scheduler.DefaultMaxReplans, "at most `N` repairs a run")
	flags.BoolVar(&o.Agent, "agent", false, "let a model do prompt tasks, and tasks with only a description")
	flags.BoolVar(&o.Monitor, "monitor", false, "let a model judge each result, and revise what has not started")
	flags.Float64Var(&f.threshold, "replan-threshold", scheduler.DefaultThreshold, "under --monitor, revise below confidence `X`")
	flags.BoolVar(&o.AllowShell, "allow-shell", false, "run a model's scripts without asking")
	flags.BoolVar(&f.reasoning, "reasoning", false, "ask for the model's reasoning, and show it")
}

// AddModel registers which model is used, and how much.
func (f *Flags) AddModel(command *cobra.Command) {
	flags, o := f.on(command), &f.options
	flags.StringArrayVar(&f.models, "model", nil, "the model, as `[ROLE=]NAME`; roles are plan, step, repair, judge, answer (default: $DAGRUN_MODEL)")
	flags.StringVar(&o.Model.BaseURL, "base-url", "", "`URL` of an OpenAI-compatible server (default: $OPENAI_BASE_URL)")
	flags.StringArrayVar(&f.prompts, "prompt", nil, "instructions for a role, as `ROLE=FILE`")
	flags.StringVar(&f.tools, "tools", "", "offer the model the tools of this plan `FILE`")
	flags.IntVar(&o.Model.MaxCalls, "max-calls", llm.DefaultMaxCalls, "at most `N` model calls")
	flags.IntVar(&o.Model.MaxTokens, "max-tokens", llm.DefaultMaxTokens, "at most `N` tokens, prompts included")
	flags.IntVar(&o.Model.MaxReplyTokens, "max-reply-tokens", llm.DefaultMaxReplyTokens, "at most `N` tokens in one reply, reasoning included")
	flags.IntVar(&o.Planning.MaxSteps, "max-steps", decompose.DefaultMaxSteps, "at most `N` rounds of tool calls in one step, plan or repair")
	flags.Var(duration{&o.Model.Timeout}, "model-timeout", "limit on one model call (default: 5m)")
	flags.Float64Var(&f.temperature, "temperature", 0, "sampling temperature `X` (default: the server's)")
	flags.StringVar(&o.Model.ReasoningEffort, "reasoning-effort", "", "how hard the model thinks: a `LEVEL` such as low or high (default: the server's)")
	flags.BoolVar(&o.Model.ToolsInPrompt, "tools-in-prompt", false, "describe tools in the prompt, for a server that silently ignores them")
	flags.BoolVar(&o.NoLearn, "no-learn", false, "neither use nor add to what history knows")
	choices(command, "reasoning-effort", "none", "minimal", "low", "medium", "high", "xhigh", "max")
}

// addPlanning registers how a model plans and splits.
func (f *Flags) addPlanning(command *cobra.Command) {
	flags, s := f.on(command), &f.options.Planning
	flags.StringVar((*string)(&s.Strategy), "strategy", string(decompose.Auto), "`SHAPE` of the plan: auto, sequential, parallel, hierarchical or iterative")
	flags.IntVar(&s.Depth, "depth", decompose.DefaultDepth, "split tasks that are not atomic, to `N` levels")
	flags.IntVar(&s.MaxTasks, "max-tasks", decompose.DefaultMaxTasks, "at most `N` tasks")
	flags.IntVar(&s.MaxSubtasks, "max-subtasks", decompose.DefaultMaxSubtasks, "at most `N` subtasks of one task")
	flags.IntVar(&s.Rounds, "max-rounds", decompose.DefaultRounds, "at most `N` rounds of an iterative cycle")
	flags.StringVar(&s.Detail, "detail", decompose.DefaultDetail, "`LEVEL` of detail: low, medium or high")
	choices(command, "strategy", decompose.Strategies()...)
	choices(command, "detail", "low", "medium", "high")
}

// Options checks the flags, and returns what they say.
func (f *Flags) Options() (dagrun.Options, error) {
	o, flags := f.options, f.command.Flags()
	o.Planning.Reasoning = f.reasoning
	for _, name := range []string{"concurrency", "max-calls", "max-tokens", "max-reply-tokens", "max-steps", "depth", "max-tasks", "max-subtasks", "max-rounds"} {
		if n, err := flags.GetInt(name); err == nil && flags.Changed(name) && n < 1 {
			return o, Usage("--%s is %d; it must be at least 1", name, n)
		}
	}
	switch {
	case f.keepGoing && f.failFast:
		return o, Usage("--keep-going and --fail-fast contradict each other; give one")
	case f.keepGoing:
		o.OnFailure = scheduler.KeepGoing
	case f.failFast:
		o.OnFailure = scheduler.FailFast
	}
	if flags.Changed("max-replans") && o.MaxReplans == 0 {
		o.MaxReplans = -1
	}
	if flags.Changed("replan-threshold") {
		o.ReplanThreshold = &f.threshold
	}
	o.Yes = slices.Contains(f.yes, everyQuestion)
	o.YesTo = slices.DeleteFunc(slices.Clone(f.yes), func(id string) bool { return id == everyQuestion })
	for _, pair := range f.set {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return o, Usage("--set takes NAME=VALUE, and got no name before a \"=\"")
		}
		o.Params = maputil.Overlay(o.Params, map[string]string{name: value})
	}
	if _, err := f.mode(); err != nil {
		return o, &dagrun.UsageError{Err: err}
	}
	return o, f.modelOptions(&o)
}

func (f *Flags) mode() (term.Mode, error) {
	switch {
	case f.json:
		return term.JSON, nil
	case f.output == "":
		return term.Auto, nil
	}
	return term.ParseMode(f.output)
}

func (f *Flags) modelOptions(o *dagrun.Options) (err error) {
	if o.Model.BaseURL != "" {
		o.Model.APIKey = os.Getenv(policy.ModelKey)
	}
	if f.command.Flags().Changed("temperature") {
		o.Model.Temperature = &f.temperature
	}
	o.Model.Models, o.Prompts = map[llm.Role]string{}, map[llm.Role]string{}
	for _, model := range f.models {
		if !strings.Contains(model, "=") {
			o.Model.Model = model
		} else if role, name, err := byRole("--model", model); err == nil {
			o.Model.Models[role] = name
		} else {
			return err
		}
	}
	for _, prompt := range f.prompts {
		role, file, err := byRole("--prompt", prompt)
		if err != nil {
			return err
		}
		if o.Prompts[role], err = readText(file); err != nil {
			return err
		}
	}
	if f.tools != "" {
		o.Toolbox, err = plan.Load(f.tools)
	}
	return err
}

func byRole(flag, pair string) (llm.Role, string, error) {
	role, value, _ := strings.Cut(pair, "=")
	if !slices.Contains(llm.Roles(), llm.Role(role)) || value == "" {
		return "", "", Usage("%s %s: write ROLE=VALUE, where the role is plan, step, repair, judge or answer", flag, pair)
	}
	return llm.Role(role), value, nil
}

func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", &dagrun.UsageError{Err: err}
	}
	return textfile.Decode(data)
}
