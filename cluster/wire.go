package cluster

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// This file has what is sent through Temporal. Text that may not be UTF-8 is armoured.

// The names that are registered with Temporal.
const (
	runWorkflow    = "dagrun.run"
	jobActivity    = "dagrun.job"
	locateActivity = "dagrun.locate"
	lockWorkflow   = "dagrun.lock"
	feedQuery      = "feed"
	answerSignal   = "answer"
	lockSignal     = "lock"
	grantSignal    = "grant"

	// protocol ends the workflow and activity names of new runs, so that an older worker, which would ignore
	// their locks and sources, cannot take them. Runs that are stored under the bare names are still served.
	protocol = ".v2"
)

// submission is the input of the workflow, and of each continuation of it.
type submission struct {
	Setup  setup            `json:"setup"`
	Plan   *plan.Plan       `json:"plan"`
	Config scheduler.Config `json:"config"`
	Model  *model           `json:"model,omitzero"`
	// Yes and YesTo answer questions. Unattended declines the rest.
	Unattended bool     `json:"unattended,omitzero"`
	Yes        bool     `json:"yes,omitzero"`
	YesTo      []string `json:"yes_to,omitempty"`
	// Secrets are the values to mask that the plan, the parameters and the arguments hold.
	Secrets []string `json:"secrets,omitempty"`
	// Sources are the submitter's, sorted by name.
	Sources []sourceFile `json:"sources,omitempty"`
	// Rerun names the "once" tasks that may start though their last outcome is unknown.
	Rerun []string `json:"rerun,omitempty"`
	// Inherited are the locks of the tasks that this run is nested in.
	Inherited []string `json:"inherited,omitempty"`
	// Slots are those of the workers that the submitter saw. It is nil if the concurrency is fixed.
	Slots map[string]int `json:"slots,omitzero"`

	Timeout       plan.Duration `json:"timeout,omitzero"`
	LostAfter     plan.Duration `json:"lost_after"`
	SegmentEvents int           `json:"segment_events"`

	// Began, Log and Due are carried over by continue-as-new. Due is when each unfinished wait ends, by job.
	Began time.Time         `json:"began,omitzero"`
	Log   []entry           `json:"log,omitempty"`
	Due   map[int]time.Time `json:"due,omitempty"`
}

// setup is what all the jobs of a run share.
type setup struct {
	Run string `json:"run"`
	// File is the name of the plan's file, without its folder.
	File string `json:"file,omitzero"`
	// Header is the plan's tools, pools and secrets. Params and Env are its own, filled in.
	Header *plan.Plan        `json:"header"`
	Params map[string]string `json:"params,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
	// Declared names the secrets of all tasks.
	Declared   []string `json:"declared,omitempty"`
	Force      bool     `json:"force,omitzero"`
	CacheWrite bool     `json:"cache_write,omitzero"`
}

// model is the submitter's part of the model's settings. The server and the key are the worker's.
type model struct {
	Name          string              `json:"name,omitzero"`
	Names         map[llm.Role]string `json:"names,omitempty"`
	Prompts       map[llm.Role]string `json:"prompts,omitempty"`
	MaxCalls      int                 `json:"max_calls"`
	MaxTokens     int                 `json:"max_tokens"`
	MaxReply      int                 `json:"max_reply,omitzero"`
	MaxSteps      int                 `json:"max_steps,omitzero"`
	Timeout       plan.Duration       `json:"timeout,omitzero"`
	Temperature   *float64            `json:"temperature,omitzero"`
	Effort        string              `json:"effort,omitzero"`
	ToolsInPrompt bool                `json:"tools_in_prompt,omitzero"`
}

// request is the input of an activity.
type request struct {
	Setup   setup         `json:"setup"`
	Job     scheduler.Job `json:"job"`
	Secrets []string      `json:"secrets,omitempty"`
	// Expected is what the worker compares its files with. Locks are those that are held for the job.
	Expected *fresh.Expected `json:"expected,omitzero"`
	Locks    []string        `json:"locks,omitempty"`
	// BeatBytes is the most output that one heartbeat may carry.
	BeatBytes int `json:"beat_bytes,omitzero"`
	// Model is set for a job that needs one. Spent is what the run has used of its budget.
	Model *model     `json:"model,omitzero"`
	Spent plan.Usage `json:"spent,omitzero"`
}

// rewriteJob applies edit to the texts of a job that may hold the output of a task.
func rewriteJob(job scheduler.Job, edit func(string) string) scheduler.Job {
	job.Task, job.Secrets = fields.RewriteTask(job.Task, edit), fields.RewriteList(job.Secrets, edit)
	job.Producers, job.Executions = slices.Clone(job.Producers), slices.Clone(job.Executions)
	for i, t := range job.Producers {
		job.Producers[i] = fields.RewriteTask(t, edit)
	}
	for i, e := range job.Executions {
		job.Executions[i] = e.Rewrite(edit)
	}
	if job.Cache != nil {
		job.Cache = new(*job.Cache)
		job.Cache.Rivals = slices.Clone(job.Cache.Rivals)
		for i, t := range job.Cache.Rivals {
			job.Cache.Rivals[i] = fields.RewriteTask(t, edit)
		}
	}
	if job.Hashed != nil {
		job.Hashed = fields.RewriteTask(job.Hashed, edit)
	}
	if job.TakesBack != nil {
		job.TakesBack = job.TakesBack.Rewrite(edit)
	}
	if job.Output != nil {
		job.Output = new(edit(*job.Output))
	}
	return job
}

// reply is the result of an activity.
type reply struct {
	Result result `json:"result"`
	Shown  window `json:"shown,omitzero"`
	// Abandoned says that the worker gave the job up, for no reason of the run's.
	Abandoned bool `json:"abandoned,omitzero"`
	// Refusal says why the worker RefusedBy did not begin the job. Others are the places of all the workers of its queue.
	Refusal   string   `json:"refusal,omitzero"`
	RefusedBy string   `json:"refused_by,omitzero"`
	Others    []string `json:"others,omitempty"`
}

// result is how a job ended.
type result struct {
	Outcome scheduler.Outcome `json:"outcome,omitzero"`
	Error   string            `json:"error,omitzero"`
	// Secret says that the output is to be masked from now on.
	Secret bool `json:"secret,omitzero"`
	// NoDependencies and NoArgs index the updates of a patch that give an empty value, which JSON leaves out.
	NoDependencies []int      `json:"no_dependencies,omitempty"`
	NoArgs         []int      `json:"no_args,omitempty"`
	Usage          plan.Usage `json:"usage,omitzero"`
	Worker         string     `json:"worker,omitzero"`
	// Captured has an item for each of the job's Executions. CutShort says that a "once" task was stopped before it ended.
	Captured []record.Targets `json:"captured,omitempty"`
	CutShort bool             `json:"cut_short,omitzero"`
	// Rewrote names the earlier tasks whose generated files it changed.
	Rewrote []string `json:"rewrote,omitempty"`
}

func (r *result) setOutcome(out scheduler.Outcome) {
	r.Outcome = out
	r.Outcome.Err, r.Outcome.Output = nil, armour(out.Output)
	if out.Err != nil {
		r.Error = cmp.Or(out.Err.Error(), "it failed")
	}
	if out.Patch != nil {
		for i, update := range out.Patch.Update {
			if update.Dependencies != nil && len(update.Dependencies) == 0 {
				r.NoDependencies = append(r.NoDependencies, i)
			}
			if update.Args != nil && len(update.Args) == 0 {
				r.NoArgs = append(r.NoArgs, i)
			}
		}
	}
}

func (r *result) outcome() *scheduler.Outcome {
	out := r.Outcome
	out.Output = unarmour(out.Output)
	if r.Error != "" {
		out.Err = errors.New(r.Error)
	}
	for _, i := range r.NoDependencies {
		out.Patch.Update[i].Dependencies = []string{}
	}
	for _, i := range r.NoArgs {
		out.Patch.Update[i].Args = plan.Args{}
	}
	return &out
}

// entry is one thing that happened to a run: a job ended, or else the run was stopped.
type entry struct {
	Job    int    `json:"job,omitzero"`
	Result result `json:"result,omitzero"`
	Stop   stop   `json:"stop,omitzero"`
}

type stop string

const (
	stopCancelled stop = "cancelled"
	stopTimedOut  stop = "timed out"
)

// item is one piece of the feed: an event of the run, or those of a job.
type item struct {
	Event    *scheduler.Event `json:"event,omitzero"`
	Activity string           `json:"activity,omitzero"`
	Shown    window           `json:"shown,omitzero"`
}

// feedPage answers a query for the items of one history, from some position on.
type feedPage struct {
	Items []item `json:"items,omitempty"`
	More  bool   `json:"more,omitzero"`
	// Jobs counts those that the run has had so far.
	Jobs int `json:"jobs,omitzero"`
	// Continued says that the items after these are in the next history.
	Continued bool       `json:"continued,omitzero"`
	Questions []Question `json:"questions,omitempty"`
}

type answer struct {
	Question int  `json:"question"`
	Yes      bool `json:"yes"`
}
