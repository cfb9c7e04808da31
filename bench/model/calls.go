package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

// service is a Go tool with one text argument and no effect.
type service struct{ name, description, argument string }

// callLog records the tool calls that were really made, whatever the model claims.
type callLog struct {
	latency time.Duration
	mu      sync.Mutex
	made    []string
}

func callName(tool, value string) string {
	return tool + " " + strings.ToLower(strings.TrimSpace(value))
}

func (l *callLog) call(ctx context.Context, s service, value string) (string, error) {
	select {
	case <-time.After(l.latency):
	case <-ctx.Done():
		return "", ctx.Err()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.made = append(l.made, callName(s.name, value))
	return fmt.Sprintf("%s: %d", value, 10+len(value)), nil
}

func (l *callLog) tool(s service) tool.Func {
	parameters := fmt.Sprintf(`{"type":"object","properties":{%q:{"type":"string"}},"required":[%[1]q]}`, s.argument)
	spec := plan.Tool{Description: s.description, Parameters: jsontext.Value(parameters)}
	return tool.NewRaw(s.name, spec, func(ctx context.Context, args plan.Args) (string, error) {
		return l.call(ctx, s, fmt.Sprint(args[s.argument]))
	})
}

// goalResult is how one method did on one goal.
type goalResult struct {
	// missing are the right calls that were not made, and extra counts all other calls.
	missing []string
	extra   int
	usage   plan.Usage
	seconds float64
	err     error
}

func (l *callLog) judge(want []string, start time.Time, usage plan.Usage, err error) goalResult {
	missing := slices.DeleteFunc(slices.Clone(want), func(call string) bool { return slices.Contains(l.made, call) })
	return goalResult{missing, len(l.made) - len(want) + len(missing), usage, time.Since(start).Seconds(), err}
}

func (r goalResult) String() string {
	return fmt.Sprintf("%d calls %5d tokens %5.1fs missing %q extra %d error %.150v", r.usage.Calls, r.usage.TotalTokens, r.seconds, r.missing, r.extra, r.err)
}

// runGoal runs a goal through dagrun. It fails only when the server does; a fault of the model's is a result.
func (l *callLog) runGoal(ctx context.Context, goal string, want []string, opts dagrun.Options) (goalResult, error) {
	opts.Environ = []string{}
	start := time.Now()
	result, err := dagrun.Run(ctx, goal, opts)
	if ctx.Err() != nil || result == nil || err != nil && result.Plan == nil && !isModelFault(err) {
		return goalResult{}, err
	}
	return l.judge(want, start, result.Usage, err), nil
}

// inTempFolder calls do with a new folder, and removes it afterwards.
func inTempFolder[T any](do func(dir string) (T, error)) (result T, err error) {
	dir, err := os.MkdirTemp("", "dagrun-bench-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(dir)
	return do(dir)
}

// mean is NaN for no items, so that a table never shows a figure that was not measured.
func mean[T any](items []T, value func(T) float64) float64 {
	sum := 0.0
	for _, item := range items {
		sum += value(item)
	}
	return sum / float64(len(items))
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func planningTokens(r goalResult) float64 {
	return float64(r.usage.Roles[string(llm.Plan)].TotalTokens)
}
func allTokens(r goalResult) float64  { return float64(r.usage.TotalTokens) }
func modelCalls(r goalResult) float64 { return float64(r.usage.Calls) }
