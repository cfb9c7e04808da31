package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"example.com/dagrun"
	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/runid"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// DefaultLostAfter leaves time, within 15 seconds, for another worker to take over the workflow too.
const DefaultLostAfter = 10 * time.Second

// Options are those of a local run, less what belongs to a machine: StateDir, Grace and the model's server are the workers'.
// Dir is only where the sources of a plan with no file are read. Environ only tells which values are secret,
// and Tools only describes the workers'.
type Options struct {
	dagrun.Options
	// Unattended declines every question that Yes and YesTo do not answer. By default the run waits for an answer.
	Unattended bool
	// LostAfter is how long a worker may be silent before its jobs go to another. Default: DefaultLostAfter.
	LostAfter time.Duration
	// SegmentEvents is the length of history at which the workflow continues as new. Default: 8,000.
	SegmentEvents int
}

// Submitted is a run that the server has accepted.
type Submitted struct {
	RunID string
	// Warnings name the queues that have no worker yet.
	Warnings []string
}

// Submit validates a plan and starts its run, which goes on without the caller.
// If nothing was started for a reason of the caller's, the error is a plan.Diagnostics or a *dagrun.UsageError.
func (c *Cluster) Submit(ctx context.Context, p *plan.Plan, opts Options) (*Submitted, error) {
	s, queues, err := prepare(p, &opts, c.key)
	if err != nil {
		return nil, err
	}
	submitted, slots := &Submitted{RunID: s.Setup.Run}, map[string]int{}
	for _, queue := range queues {
		workers, err := c.workers(ctx, queue)
		if err != nil {
			return nil, fmt.Errorf("cannot ask Temporal for the workers of the namespace %s: %w", c.namespace, err)
		}
		if problem := unserved(queue, workers); problem != "" {
			submitted.Warnings = append(submitted.Warnings, problem)
		}
		for _, worker := range workers {
			slots[worker] = slotsOf(worker)
		}
	}
	if opts.Concurrency == 0 {
		s.Slots, s.Config.Concurrency = slots, concurrencyFor(slots)
	}
	_, err = c.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: c.workflowID(s.Setup.Run), TaskQueue: c.name,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE, WorkflowExecutionErrorWhenAlreadyStarted: true,
		// The first workflow task of each history reads and checks the whole plan.
		WorkflowTaskTimeout: min(time.Duration(s.LostAfter)+time.Duration(len(s.Plan.Tasks))*time.Millisecond/5, 2*time.Minute),
	}, runWorkflow+protocol, s)
	if err != nil {
		return nil, fmt.Errorf("cannot submit the run: %w", err)
	}
	return submitted, nil
}

// Check returns the error that Submit would for a plan, with no server. key is Config.Key.
func Check(p *plan.Plan, opts Options, key string) error {
	_, _, err := prepare(p, &opts, key)
	return err
}

// prepare refuses what cannot run on a cluster. It also returns the queues that the run may use.
func prepare(p *plan.Plan, opts *Options, key string) (*submission, []string, error) {
	if err := opts.check(); err != nil {
		return nil, nil, err
	}
	local := agent.From(opts.Options).Options
	report, cfg := engine.Validate(p, local), local.Config()
	cfg.Params = local.ParamsFor(report.Plan)
	cfg.Tools, cfg.Attended = toolbox.Describe(report.Plan, opts.Tools), !opts.Unattended
	if err := cmp.Or(refuseInherited(report), refuseServices(report)); err != nil {
		return nil, nil, err
	}
	if report.Err() == nil {
		if _, err := local.Narrow(report, &cfg); err != nil {
			return nil, nil, err
		}
	}
	core, err := scheduler.NewCore(report, cfg, nil)
	if err != nil {
		return nil, nil, err
	}
	cfg.Params, cfg.Args = fields.RewriteMap(cfg.Params, armour), fields.RewriteList(cfg.Args, armour)
	cfg.Records, cfg.Locks, cfg.Remote, cfg.Seed = true, true, true, record.Of(runid.New())
	s := &submission{
		Setup: setupOf(report.Plan, core, opts), Plan: report.Plan, Config: cfg, Model: opts.model(),
		Unattended: opts.Unattended, Yes: opts.Yes, YesTo: opts.YesTo, Timeout: plan.Duration(opts.Timeout),
		Rerun: opts.Rerun, Inherited: nested.From(environ.OrInherited(opts.Environ)).Locks,
		LostAfter: plan.Duration(cmp.Or(opts.LostAfter, DefaultLostAfter)), SegmentEvents: cmp.Or(opts.SegmentEvents, defaultSegmentEvents),
	}
	queues, problems := inspectTasks(core, key != "")
	ignored := local.IgnoredVariables(report.Plan, core.Pending, core.Started().Start.Params)
	problems = slices.Concat(problems, local.StrayAnswers(report), ignored)
	if !cfg.Agent {
		problems = append(problems, runner.UnownedSteps(core.Pending)...)
	}
	exposed, err := s.findSecrets(report, opts)
	if err != nil {
		return nil, nil, err
	}
	if key == "" && exposed != nil {
		problems.Add(plan.Error, "cluster_secret", plan.Place{},
			"the plan, its parameters or its arguments hold the secret %s, which Temporal would store; "+
				`declare it under "secrets" and set it on the workers, or %s`,
			strings.Join(exposed, ", "), setKey)
	}
	if err := problems.Err(); err != nil {
		return nil, nil, err
	}
	s.Sources, err = hashSources(report.Plan, core, &local)
	return s, queues, err
}

const setKey = "set " + KeyVariable + " on the submitter and the workers to encrypt the run"

func (o *Options) check() error {
	switch {
	case o.Model.BaseURL != "" || o.Model.APIKey != "":
		return usage("a run cannot name the model's server; set OPENAI_BASE_URL and %s on the workers", policy.ModelKey)
	case o.DryRun || o.Do != nil:
		return usage("a cluster has no dry run, and cannot call the submitter's functions")
	case o.Reload || o.Redo || o.Keep || o.DespiteNewer || len(o.Skip) > 0:
		return usage("a run on a cluster cannot be resumed, so %s, %s, %s, %s and %s do not apply; leave them unset",
			option.Reload, option.Redo, option.Keep, option.Skip, option.DespiteNewer)
	case o.LostAfter != 0 && o.LostAfter < time.Second:
		return usage("a worker cannot count as lost after %s; allow at least 1s", o.LostAfter)
	case o.SegmentEvents < 0:
		return usage("SegmentEvents is %d; it cannot be negative", o.SegmentEvents)
	}
	return nil
}

func (o *Options) model() *model {
	if !o.Replan && !o.Agent && !o.Monitor {
		return nil
	}
	m := &o.Model
	return &model{
		Name: m.Model, Names: m.Models, Prompts: o.Prompts, MaxSteps: o.Planning.MaxSteps,
		Timeout: plan.Duration(m.Timeout), Temperature: m.Temperature,
		MaxCalls: cmp.Or(m.MaxCalls, llm.DefaultMaxCalls), MaxTokens: cmp.Or(m.MaxTokens, llm.DefaultMaxTokens),
		MaxReply: m.MaxReplyTokens, Effort: m.ReasoningEffort, ToolsInPrompt: m.ToolsInPrompt,
	}
}

func setupOf(p *plan.Plan, core *scheduler.Core, opts *Options) setup {
	s := setup{
		Run: runid.New(), Params: fields.RewriteMap(core.Params(), armour), Env: fields.RewriteMap(core.Env(), armour),
		Force: opts.Force, CacheWrite: opts.CacheWrite,
		Header: &plan.Plan{
			Secrets: p.Secrets, EnvInputs: p.EnvInputs, Pools: p.Pools, Tools: p.Tools, Builtins: p.Builtins, Hosts: p.Hosts, MCP: p.MCP,
		},
	}
	if p.File != "" {
		s.File = filepath.Base(p.File)
	}
	s.Declared = slices.Clone(p.Secrets)
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *plan.Task) { s.Declared = append(s.Declared, t.Secrets...) })
	}
	slices.Sort(s.Declared)
	s.Declared = slices.Compact(s.Declared)
	return s
}

// inspectTasks returns the queues of all the tasks that the run may come to do, and the features in them that a cluster refuses.
func inspectTasks(core *scheduler.Core, encrypted bool) (queues []string, problems plan.Diagnostics) {
	used := map[string]bool{}
	visit := func(t *plan.Task) {
		if t.HasAction() {
			used[cmp.Or(t.Queue, DefaultQueue)] = true
		}
		if t.Interactive {
			problems.Add(plan.Error, "cluster_interactive", t.At("interactive"),
				`task %q is "interactive", and a worker has no terminal; run it with "dagrun exec"`, t.ID)
		}
		if t.Secret && !encrypted {
			problems.Add(plan.Error, "cluster_secret", t.At("secret"),
				"the output of task %q is secret, and Temporal would store it; %s", t.ID, setKey)
		}
	}
	for t := range core.Pending {
		t.Walk(visit)
	}
	return slices.Sorted(maps.Keys(used)), problems
}

// findSecrets notes the secrets that are written anywhere in a submission, and returns their names.
func (s *submission) findSecrets(report *validate.Report, opts *Options) (names []string, err error) {
	text, err := json.Marshal(s, lenient)
	if err != nil {
		return nil, err
	}
	written := strings.Join(slices.Concat([]string{string(text)}, opts.Args, slices.Collect(maps.Values(opts.Params))), "\n")
	seen := map[string]bool{}
	redact.EachSecret(report.Plan, opts.Params, environ.OrInherited(opts.Environ), func(label, value string, whole bool) {
		if seen[value] {
			return
		}
		seen[value] = true
		var masker secret.Masker
		texts := []string{value}
		if !whole {
			texts = secret.Passwords(value)
		}
		for _, text := range texts {
			masker.Add("", text)
		}
		if masker.Contains(written) {
			s.Secrets = append(s.Secrets, fields.RewriteList(texts, armour)...)
			names = append(names, label[strings.LastIndex(label, ".")+1:])
		}
	})
	return names, nil
}
