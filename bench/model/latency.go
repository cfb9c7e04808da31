package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun"
	"example.com/dagrun/llm"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

const ways = 8

// wideGoal needs one call of a tool for each of its items.
type wideGoal struct {
	service
	request, question string
	items             [ways]string
}

// wideGoals are model-written.
func wideGoals() []wideGoal {
	return []wideGoal{
		{service{"get_temperature", "Get the temperature in one city", "city"}, "Get the temperature in", "Which is the warmest?",
			[ways]string{"Paris", "Tokyo", "Cairo", "Lima", "Oslo", "Sydney", "Toronto", "Delhi"}},
		{service{"count_errors", "Count the errors of one service", "service"}, "Count the errors of", "Which has the most?",
			[ways]string{"auth", "billing", "search", "mail", "cart", "gateway", "media", "reports"}},
		{service{"get_price", "Get the price of one product", "product"}, "Get the price of", "Which costs the most?",
			[ways]string{"rice", "coffee", "tea", "sugar", "butter", "flour", "chocolate", "salt"}},
		{service{"count_downloads", "Count the downloads of one package", "package"}, "Count the downloads of", "Which has the most?",
			[ways]string{"numpy", "flask", "django", "pandas", "requests", "scipy", "pytest", "click"}},
		{service{"get_population", "Get the population of one country", "country"}, "Get the population of", "Which is the largest?",
			[ways]string{"Chile", "Kenya", "Norway", "Vietnam", "Peru", "Portugal", "Ghana", "Nepal"}},
	}
}

func (g wideGoal) text() string {
	var text strings.Builder
	for i, item := range g.items {
		fmt.Fprintf(&text, "%d. %s %s.\n", i+1, g.request, item)
	}
	return text.String() + g.question
}

func (g wideGoal) calls() (calls []string) {
	for _, item := range g.items {
		calls = append(calls, callName(g.name, item))
	}
	return calls
}

func latencyCommand(ctx context.Context, args []string, stdout io.Writer) error {
	flags, goals := flag.NewFlagSet("latency [flags]", flag.ExitOnError), wideGoals()
	config := modelFlags(flags)
	latency := flags.Duration("tool-latency", 2*time.Second, "how long each tool call takes")
	count := flags.Int("n", len(goals), "how many goals")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 || *count < 1 || *count > len(goals) || *latency < 0 {
		return fmt.Errorf("latency takes only flags; -n is from 1 to %d, and -tool-latency is not negative", len(goals))
	}
	var pairs [][2]goalResult
	defer func() { reportLatency(stdout, *latency, pairs) }()
	for _, g := range goals[:*count] {
		var pair [2]goalResult
		for i, method := range []func(context.Context, llm.Config, wideGoal, *callLog) (goalResult, error){answerWithDagrun, answerStepByStep} {
			var err error
			if pair[i], err = method(ctx, *config, g, &callLog{latency: *latency}); err != nil {
				return fmt.Errorf("%s: %w", g.name, err)
			}
			fmt.Fprintf(os.Stderr, "%-16s %-8s %v\n", g.name, methodNames[i], pair[i])
		}
		pairs = append(pairs, pair)
	}
	return nil
}

var methodNames = [2]string{"dagrun", "baseline"}

func answered(r goalResult) bool { return r.err == nil && len(r.missing) == 0 }

func reportLatency(stdout io.Writer, latency time.Duration, pairs [][2]goalResult) {
	fmt.Fprintf(stdout, "Model-written goals of %d independent calls, %v each. A run counts if it made all of them and ended in an answer. Means over those.\n\n", ways, latency)
	fmt.Fprintln(stdout, "| Method | Goals | Counted | Seconds | Model calls | Tokens |\n|---|---|---|---|---|---|")
	for i, name := range methodNames {
		var all []goalResult
		for _, pair := range pairs {
			all = append(all, pair[i])
		}
		counted := where(all, answered)
		seconds := mean(counted, func(r goalResult) float64 { return r.seconds })
		fmt.Fprintf(stdout, "| %s | %d | %d | %.1f | %.1f | %.0f |\n", name, len(pairs), len(counted), seconds, mean(counted, modelCalls), mean(counted, allTokens))
	}
	both := where(pairs, func(pair [2]goalResult) bool { return answered(pair[0]) && answered(pair[1]) })
	if len(both) == 0 {
		fmt.Fprintln(stdout, "\nNo goal counted for both, so there is no speed-up to give.")
		return
	}
	seconds := func(i int) float64 { return mean(both, func(pair [2]goalResult) float64 { return pair[i].seconds }) }
	fmt.Fprintf(stdout, "\nSpeed-up on the %d that counted for both: %.2fx\n", len(both), seconds(1)/seconds(0))
}

func answerWithDagrun(ctx context.Context, config llm.Config, g wideGoal, log *callLog) (goalResult, error) {
	// A call that started early counts only if the plan that ran kept it.
	var kept strings.Builder
	observe := func(e scheduler.Event) {
		if e.Type == scheduler.TaskCompleted {
			kept.WriteString(strings.ToLower(e.Output))
		}
	}
	r, err := inTempFolder(func(dir string) (goalResult, error) {
		return log.runGoal(ctx, g.text(), g.calls(), dagrun.Options{
			Dir: dir, Model: config, Concurrency: ways, Tools: []tool.Func{log.tool(g.service).ReadOnly()}, OnEvent: observe,
		})
	})
	for _, item := range g.items {
		if call := callName(g.name, item); !strings.Contains(kept.String(), strings.ToLower(item)) && !slices.Contains(r.missing, call) {
			r.missing = append(r.missing, call)
		}
	}
	return r, err
}

// stepPrompt gives its format in words, because a small model sends a template back as it is.
const stepPrompt = `Reach the goal one step at a time. Reply with one JSON object, on one line, and nothing else. It has "action" and "input".
The action %q calls a tool: %s. Its input is the name of one %s. You will then be given the result. Never repeat a call.
The action "answer" ends the work, once you have every result that the goal needs. Its input is a brief answer.`

var errNoAnswer = errors.New("the model gave no answer")

// answerStepByStep is the baseline: one model call for each step, in sequence. Like dagrun, it has a schema.
func answerStepByStep(ctx context.Context, config llm.Config, g wideGoal, log *callLog) (goalResult, error) {
	client, err := llm.New(config)
	if err != nil {
		return goalResult{}, err
	}
	keys := []string{"action", "input"}
	request := llm.Request{
		Role:     llm.Step,
		Messages: []llm.Message{llm.System(fmt.Sprintf(stepPrompt, g.name, g.description, g.argument)), llm.User("Goal: " + g.text())},
		Schema: &llm.Schema{Name: "step", Root: &jsonschema.Schema{
			Type: "object", Required: keys, PropertyOrder: keys, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
			Properties: map[string]*jsonschema.Schema{"action": {Type: "string", Enum: []any{g.name, "answer"}}, "input": {Type: "string"}},
		}},
	}
	start := time.Now()
	end := func(err error) (goalResult, error) { return log.judge(g.calls(), start, client.Usage(), err), nil }
	for range 2 * ways {
		text, err := client.Complete(ctx, request)
		if isModelFault(err) {
			return end(err)
		} else if err != nil {
			return goalResult{}, err
		}
		var step struct {
			Action string `json:"action"`
			Input  string `json:"input"`
		}
		value, err := llm.FindJSON(text)
		if err == nil {
			err = json.Unmarshal(value, &step)
		}
		if err != nil || step.Action == "answer" {
			return end(err)
		}
		output := "there is no such tool"
		if step.Action == g.name {
			if output, err = log.call(ctx, g.service, step.Input); err != nil {
				return goalResult{}, err
			}
		}
		request.Messages = append(request.Messages, llm.Assistant(text), llm.User("Result: "+output+"\nTake the next step for the goal: "+g.text()))
	}
	return end(errNoAnswer)
}
