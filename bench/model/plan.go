package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/decompose"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// planMethod returns a valid plan, or an error. It passes every plan that it reads through check.
type planMethod func(ctx context.Context, client *llm.Client, g goal, check func([]plan.Task) []string) ([]plan.Task, error)

func planCommand(ctx context.Context, args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("plan [flags] NESTFUL-FOLDER", flag.ExitOnError)
	config := modelFlags(flags)
	part := flags.String("part", "tune", "the half of the goals to use: tune or held-out")
	count := flags.Int("n", 50, "how many goals")
	skip := flags.Int("skip", 0, "leave out the first of those, to share the work between servers")
	names := flags.String("methods", "dagrun,baseline", "what to measure")
	logFile := flags.String("log", os.DevNull, "file for each result and its plan, one JSON object a line")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() != 1 {
		return errors.New("give the folder of NESTFUL's files, after any flags")
	}
	tune, heldOut, err := loadGoals(flags.Arg(0))
	if err != nil {
		return err
	}
	goals := map[string][]goal{"tune": tune, "held-out": heldOut}[*part]
	if *count < 1 || *count > len(goals) {
		return fmt.Errorf("-part must be tune (%d goals) or held-out (%d), and -n from 1 to its size", len(tune), len(heldOut))
	}
	methods, chosen := map[string]planMethod{"dagrun": planWithDagrun, "baseline": planWithPlainPrompt}, strings.Split(*names, ",")
	if slices.ContainsFunc(chosen, func(name string) bool { return methods[name] == nil }) {
		return errors.New("-methods takes dagrun, baseline or both")
	}
	log, err := os.Create(*logFile)
	if err != nil {
		return err
	}
	defer log.Close()

	results := map[string][]planResult{}
	// The goals that were finished are reported even if the run is cut short.
	defer reportPlans(stdout, *part, chosen, results)
	for _, g := range goals[min(max(*skip, 0), *count):*count] {
		for _, name := range chosen {
			r, err := measurePlan(ctx, *config, methods[name], g)
			if err != nil {
				return fmt.Errorf("%s: %w", g.name, err)
			}
			r.Method = name
			results[name] = append(results[name], r)
			fmt.Fprintf(os.Stderr, "%-10s %-8s node %.2f edge %.2f %d calls %4.0fs %.120q\n", g.name, name, r.NodeF1, r.EdgeF1, r.Calls, r.Seconds, r.Problem)
			if _, err := fmt.Fprintf(log, "%s\n", encode(r)); err != nil {
				return err
			}
		}
	}
	return nil
}

func reportPlans(stdout io.Writer, part string, methods []string, results map[string][]planResult) {
	fmt.Fprintf(stdout, "NESTFUL, %s part. Means over all goals; one with no valid plan scores 0.\n\n", part)
	fmt.Fprintln(stdout, "| Method | Goals | Valid plans | Named an invented tool | Node F1 | Edge F1 | Calls | Tokens | Seconds |\n|---|---|---|---|---|---|---|---|---|")
	for _, name := range methods {
		all := results[name]
		fmt.Fprintf(stdout, "| %s | %d | %d | %d | %.2f | %.2f | %.1f | %.0f | %.1f |\n", name, len(all),
			len(where(all, func(r planResult) bool { return r.Problem == "" })),
			len(where(all, func(r planResult) bool { return r.Invented })),
			mean(all, func(r planResult) float64 { return r.NodeF1 }), mean(all, func(r planResult) float64 { return r.EdgeF1 }),
			mean(all, func(r planResult) float64 { return float64(r.Calls) }),
			mean(all, func(r planResult) float64 { return float64(r.Tokens) }),
			mean(all, func(r planResult) float64 { return r.Seconds }))
	}
}

// measurePlan fails only when the server does. A fault of the model's is a result.
func measurePlan(ctx context.Context, config llm.Config, method planMethod, g goal) (planResult, error) {
	r := planResult{Goal: g.name, Text: g.text}
	client, err := llm.New(config)
	if err != nil {
		return r, err
	}
	start := time.Now()
	tasks, err := method(ctx, client, g, func(tasks []plan.Task) (problems []string) {
		r.Tasks = tasks
		for _, t := range tasks {
			if _, offered := g.tools[t.Tool]; t.Tool == "" {
				problems = append(problems, fmt.Sprintf("task %q calls no tool", t.ID))
			} else if !offered {
				r.Invented = true
			}
		}
		for _, d := range validate.Plan(&plan.Plan{Tasks: tasks}, validate.Options{Tools: g.tools}).Diagnostics {
			if d.Severity == plan.Error {
				problems = append(problems, d.Message)
			}
		}
		return problems
	})
	usage := client.Usage()
	r.Seconds, r.Calls, r.Tokens = time.Since(start).Seconds(), usage.Calls, usage.TotalTokens
	switch {
	case err == nil:
		r.Tasks = tasks
	case isModelFault(err):
		r.Problem = err.Error()
	default:
		return r, err
	}
	r.score(g.want)
	return r, nil
}

var errInvalid = errors.New("invalid plan")

func isModelFault(err error) bool {
	_, unusable := errors.AsType[*decompose.UnusableError](err)
	_, impossible := errors.AsType[*decompose.Impossible](err)
	server, refused := errors.AsType[*llm.ServerError](err)
	// A 400 here is a conversation that has outgrown the context.
	return unusable || impossible || errors.Is(err, errInvalid) || errors.Is(err, llm.ErrTruncated) || (refused && server.Status == http.StatusBadRequest)
}

func planWithDagrun(ctx context.Context, client *llm.Client, g goal, check func([]plan.Task) []string) ([]plan.Task, error) {
	planner := decompose.Planner{Client: client, Tools: g.tools}
	draft, err := planner.Plan(ctx, decompose.Request{Goal: g.text, Check: check})
	if err != nil {
		return nil, err
	}
	return draft.Tasks, nil
}

// plainPrompt has the same example as dagrun's prompt, so that the example is not what is measured.
const plainPrompt = `Write a plan of tool calls that reaches the goal. Reply with JSON only.
"dependencies" lists the ids of the tasks that must finish first. To pass on a field of a task's output, write "${{ tasks.ID.output.FIELD }}".

An example, with other tools than yours. For the goal "Look up order 17 and refund it", the reply is:
{"tasks": [{"id": "t1", "description": "Look up order 17", "dependencies": [], "tool": "get_order", "args": {"number": 17}}, ` +
	`{"id": "t2", "description": "Refund it", "dependencies": ["t1"], "tool": "refund", "args": {"payment": "${{ tasks.t1.output.payment }}"}}]}

Tools: %s

Goal: %s`

// planWithPlainPrompt is the baseline: one request, no schema, no correction.
func planWithPlainPrompt(ctx context.Context, client *llm.Client, g goal, check func([]plan.Task) []string) ([]plan.Task, error) {
	text, err := client.Complete(ctx, llm.Request{Role: llm.Plan, Messages: []llm.Message{llm.User(fmt.Sprintf(plainPrompt, encode(g.tools), g.text))}})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Tasks []plan.Task `json:"tasks"`
	}
	var value jsontext.Value
	if value, err = llm.FindJSON(text); err == nil {
		err = json.Unmarshal(value, &reply)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errInvalid, err)
	}
	if len(reply.Tasks) == 0 {
		return nil, fmt.Errorf("%w: it has no tasks", errInvalid)
	}
	if problems := check(reply.Tasks); len(problems) > 0 {
		return nil, fmt.Errorf("%w: %s", errInvalid, strings.Join(problems, "; "))
	}
	return reply.Tasks, nil
}
