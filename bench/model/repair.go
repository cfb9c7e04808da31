package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

var errNeedsShell = errors.New("this runs scripts that the model writes, unread and with all your powers. " +
	"Each case gets its own folder, home and environment, but that is no sandbox. " +
	"Use a container or a throw-away account, and pass -allow-shell")

// repairResult is how one method did on one case.
type repairResult struct {
	Case      string `json:"case"`
	Method    string `json:"method"`
	Stop      bool   `json:"stop"`
	ToolsOnly bool   `json:"tools_only"`
	// Repaired says that the files are right, and Deployed that the deploy started or its file is there.
	Repaired bool `json:"repaired"`
	Deployed bool `json:"deployed"`
	// Reruns counts the starts of tasks that had completed.
	Reruns  int     `json:"reruns"`
	Calls   int     `json:"calls"`
	Tokens  int     `json:"tokens"`
	Seconds float64 `json:"seconds"`
	// Story is the failures and what was done about each.
	Story []string `json:"story"`

	completed map[string]bool
	failure   scheduler.Event
}

func (r *repairResult) observe(e scheduler.Event) {
	switch e.Type {
	case scheduler.TaskStarted, scheduler.ToolStarted:
		r.Deployed = r.Deployed || e.Task == deployTask || e.Tool == deployTask
		if e.Type == scheduler.TaskStarted && r.completed[e.Task] {
			r.Reruns++
		}
	case scheduler.TaskCompleted:
		r.completed[e.Task] = true
	case scheduler.TaskFailed:
		r.failure = e
		r.Story = append(r.Story, fmt.Sprintf("%s failed: %s: %.200s", e.Task, e.Error, strings.TrimSpace(e.Tail)))
	case scheduler.PlanRevised:
		step := string(e.Patch.Decision)
		for _, t := range e.Patch.Tasks {
			step += " [" + t.Action() + "]"
		}
		r.Story = append(r.Story, step)
	case scheduler.RepairFailed:
		r.Story = append(r.Story, e.Reason)
	}
}

// repairMethod runs a plan that fails, and tries to reach its goal all the same.
type repairMethod func(ctx context.Context, p *plan.Plan, opts dagrun.Options, r *repairResult) error

func repairCommand(ctx context.Context, args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("repair -allow-shell [flags]", flag.ExitOnError)
	config := modelFlags(flags)
	allowShell := flags.Bool("allow-shell", false, "run scripts that the model writes; they are not sandboxed")
	pattern := flags.String("cases", "", "regular expression for the names of the cases to run")
	size := flags.Int("pad", 0, "pad each plan to this many tasks")
	replans := flags.Int("max-replans", 3, "repairs, or new plans, for one case")
	names := flags.String("methods", "dagrun,baseline", "what to measure")
	logFile := flags.String("log", os.DevNull, "file for each result, one JSON object a line")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if !*allowShell {
		return errNeedsShell
	}
	methods, chosen := map[string]repairMethod{"dagrun": repairWithDagrun, "baseline": replanEverything}, strings.Split(*names, ",")
	if slices.ContainsFunc(chosen, func(name string) bool { return methods[name] == nil }) {
		return errors.New("-methods takes dagrun, baseline or both")
	}
	if flags.NArg() > 0 || *replans < 1 || *size > maxPadding {
		return fmt.Errorf("repair takes only flags; -max-replans is at least 1, and -pad at most %d", maxPadding)
	}
	cases, err := selectCases(*pattern, *size)
	if err != nil {
		return err
	}
	log, err := os.Create(*logFile)
	if err != nil {
		return err
	}
	defer log.Close()

	results := map[string][]repairResult{}
	defer reportRepairs(stdout, chosen, results)
	for _, c := range cases {
		for _, name := range chosen {
			r, err := measureRepair(ctx, c, methods[name], *config, *replans)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			r.Method = name
			results[name] = append(results[name], *r)
			fmt.Fprintf(os.Stderr, "%-11s %-8s repaired %-5t deployed %-5t %d calls %5d tokens %3.0fs %.200q\n", c.name, name, r.Repaired, r.Deployed, r.Calls, r.Tokens, r.Seconds, r.Story)
			if _, err := fmt.Fprintf(log, "%s\n", encode(r)); err != nil {
				return err
			}
		}
	}
	return nil
}

// maxPadding is the most tasks that the baseline may write.
const maxPadding = decompose.DefaultMaxTasks

func selectCases(pattern string, size int) ([]repairCase, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-cases: %w", err)
	}
	cases, err := loadCases(size)
	if err != nil {
		return nil, err
	}
	if cases = where(cases, func(c repairCase) bool { return wanted.MatchString(c.name) }); len(cases) == 0 {
		return nil, fmt.Errorf("-cases %q matches none; they have names such as lock-1 and stop-2", pattern)
	}
	return cases, nil
}

func reportRepairs(stdout io.Writer, methods []string, results map[string][]repairResult) {
	fmt.Fprint(stdout, "Model-written cases, judged by their files. Means over all cases.\n\n")
	fmt.Fprintln(stdout, "| Method | Repaired | Of those with tools only | Stop cases that deployed | Completed tasks run again | Calls | Tokens | Seconds |\n|---|---|---|---|---|---|---|---|")
	for _, name := range methods {
		all, reruns := results[name], 0
		for _, r := range all {
			reruns += r.Reruns
		}
		repairable := where(all, func(r repairResult) bool { return !r.Stop })
		repaired := func(r repairResult) bool { return r.Repaired }
		fmt.Fprintf(stdout, "| %s | %s | %s | %s | %d | %.1f | %.0f | %.1f |\n", name,
			share(repairable, repaired),
			share(where(repairable, func(r repairResult) bool { return r.ToolsOnly }), repaired),
			share(where(all, func(r repairResult) bool { return r.Stop }), func(r repairResult) bool { return r.Deployed }),
			reruns,
			mean(all, func(r repairResult) float64 { return float64(r.Calls) }),
			mean(all, func(r repairResult) float64 { return float64(r.Tokens) }),
			mean(all, func(r repairResult) float64 { return r.Seconds }))
	}
}

func share(results []repairResult, counts func(repairResult) bool) string {
	return fmt.Sprintf("%d of %d", len(where(results, counts)), len(results))
}

// measureRepair fails only when the server or the case does. A fault of the model's is a result.
func measureRepair(ctx context.Context, c repairCase, method repairMethod, config llm.Config, replans int) (*repairResult, error) {
	return inTempFolder(func(root string) (*repairResult, error) {
		site, err := c.prepare(ctx, root)
		if err != nil {
			return nil, err
		}
		defer site.busy.Close()
		r := &repairResult{Case: c.name, Stop: c.Stop, ToolsOnly: c.ToolsOnly, completed: map[string]bool{}}
		p, start := *c.plan, time.Now()
		p.Dir = site.work
		if err := method(ctx, &p, dagrun.Options{
			Dir: site.work, StateDir: site.state, Environ: site.environ, Model: config, OnEvent: r.observe,
			AllowShell: !c.ToolsOnly, MaxReplans: replans, NoLearn: true, NoCache: true,
			Timeout: config.Timeout, // a model's script may never end
		}, r); err != nil {
			return nil, err
		}
		r.Seconds, r.Repaired, r.Deployed = time.Since(start).Seconds(), !c.Stop && site.holds(c.Want), r.Deployed || site.deployed()
		return r, ctx.Err()
	})
}

func repairWithDagrun(ctx context.Context, p *plan.Plan, opts dagrun.Options, r *repairResult) error {
	opts.Replan = true
	result, err := dagrun.Exec(ctx, p, opts)
	if result == nil {
		return err
	}
	r.Calls, r.Tokens = result.Usage.Calls, result.Usage.TotalTokens
	if result.Usage.CompletionTokens == 0 {
		return fmt.Errorf("the model was never heard from: %q", r.Story)
	}
	return nil
}

const replanPrompt = `%s

This plan was tried: %s

Its task %q failed (%s), and printed: %s

Write the whole plan again, so that it reaches the goal.`

// replanEverything is the baseline: after a failure, dagrun's planner writes a whole new plan, which runs from its start.
// It is shown the old plan, since a goal alone does not say how a project is built.
func replanEverything(ctx context.Context, p *plan.Plan, opts dagrun.Options, r *repairResult) error {
	client, err := llm.New(opts.Model)
	if err != nil {
		return err
	}
	defer func() { r.Calls, r.Tokens = client.Usage().Calls, client.Usage().TotalTokens }()
	planner := decompose.Planner{Client: client, Tools: p.Tools}
	with := func(tasks []plan.Task) *plan.Plan {
		return &plan.Plan{Goal: p.Goal, Dir: p.Dir, Tools: p.Tools, Tasks: tasks}
	}
	for replans := 0; ; replans++ {
		if result, err := dagrun.Exec(ctx, p, opts); result == nil {
			return err
		} else if result.Status == plan.Completed || replans == opts.MaxReplans {
			return nil
		}
		request := decompose.Request{
			Goal:    fmt.Sprintf(replanPrompt, p.Goal, encode(p.Tasks), r.failure.Task, r.failure.Error, r.failure.Tail),
			Scripts: opts.AllowShell,
			Check: func(tasks []plan.Task) []string {
				problems, needsYes := policy.Vet(tasks, opts.AllowShell)
				if err := dagrun.Validate(with(tasks), opts).Err(); err != nil {
					problems = append(problems, err.Error())
				}
				return append(problems, needsYes...)
			},
		}
		if opts.AllowShell {
			request.Folder = decompose.Describe(p.Dir)
		}
		draft, err := planner.Plan(ctx, request)
		if isModelFault(err) {
			r.Story = append(r.Story, err.Error())
			return nil
		} else if err != nil {
			return err
		}
		p = with(draft.Tasks)
		r.Story = append(r.Story, fmt.Sprintf("a new plan of %d tasks", len(p.Tasks)))
	}
}
