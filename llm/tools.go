package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/sashabaranov/go-openai"
	"golang.org/x/sync/errgroup"

	"example.com/dagrun/plan"
)

const (
	maxFunctionName  = 64
	maxParallelCalls = 16
)

// ErrRounds is wrapped when a model still wants tools after the last round.
var ErrRounds = errors.New("the model ran out of tool rounds")

// Toolbox is what a model may call in a conversation.
type Toolbox struct {
	Tools map[string]plan.Tool
	// Rounds limits how many of the model's replies may call tools.
	Rounds int
	// Call runs one of Tools, concurrently with others of its round, and returns what to tell the model.
	// args is valid JSON. An error ends the conversation.
	Call func(ctx context.Context, tool string, args jsontext.Value) (string, error)
}

// Converse runs the tools that the model calls until it replies with text.
// It returns that text, and the conversation that led up to it.
func (c *Client) Converse(ctx context.Context, role Role, messages []Message, box Toolbox) (string, []Message, error) {
	request := Request{Role: role, Messages: slices.Clone(messages)}
	names := functionNames(box.Tools)
	for _, function := range slices.Sorted(maps.Keys(names)) {
		tool := box.Tools[names[function]]
		if len(tool.Parameters) == 0 {
			tool.Parameters = jsontext.Value(`{"type":"object","properties":{}}`)
		}
		parameters, err := c.maskSchema(tool.Parameters)
		if err != nil {
			return "", nil, fmt.Errorf("the parameters of tool %q: %w", names[function], err)
		}
		request.tools = append(request.tools, openai.Tool{
			Type:     openai.ToolTypeFunction,
			Function: &openai.FunctionDefinition{Name: function, Description: c.Mask(tool.Description), Parameters: parameters},
		})
	}
	for round := 0; ; round++ {
		reply, err := c.complete(ctx, &request)
		if err != nil || len(reply.calls) == 0 {
			return reply.text, request.Messages, err
		}
		if round == box.Rounds {
			return "", nil, fmt.Errorf("%w after %d", ErrRounds, round)
		}
		results, err := box.answer(ctx, reply.calls, names, round)
		if err != nil {
			return "", nil, err
		}
		request.Messages = append(append(request.Messages, reply), results...)
	}
}

// answer runs one round of tool calls. It also normalises them, so that the server accepts them as history.
func (box Toolbox) answer(ctx context.Context, calls []openai.ToolCall, names map[string]string, round int) ([]Message, error) {
	results := make([]Message, len(calls))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelCalls)
	for i := range calls {
		call, result := &calls[i], &results[i]
		call.Index, call.Type = nil, openai.ToolTypeFunction
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%d_%d", round, i))
		call.Function.Arguments = cmp.Or(strings.TrimSpace(call.Function.Arguments), "{}")
		*result = Message{role: openai.ChatMessageRoleTool, answers: call.ID}

		tool := cmp.Or(names[call.Function.Name], call.Function.Name)
		args := jsontext.Value(call.Function.Arguments)
		if !args.IsValid() {
			call.Function.Arguments = "{}"
			result.text = "Error: the arguments were not valid JSON, so the tool did not run."
			continue
		}
		if _, known := box.Tools[tool]; !known {
			result.text = fmt.Sprintf("Error: there is no tool %q. The tools are: %s.", tool, strings.Join(slices.Sorted(maps.Keys(names)), ", "))
			continue
		}
		group.Go(func() (err error) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			result.text, err = box.Call(ctx, tool, args)
			return err
		})
	}
	return results, group.Wait()
}

// functionNames maps a legal function name to each tool. Tools whose names are legal keep them.
func functionNames(tools map[string]plan.Tool) map[string]string {
	names := map[string]string{}
	for _, tool := range slices.Sorted(maps.Keys(tools)) {
		legal := strings.Map(func(r rune) rune {
			if r == '-' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
				return r
			}
			return '_'
		}, tool)
		name := legal[:min(len(legal), maxFunctionName)]
		for n := 2; name != tool; n++ {
			if _, isTool := tools[name]; !isTool && names[name] == "" {
				break
			}
			suffix := fmt.Sprint("_", n)
			name = legal[:min(len(legal), maxFunctionName-len(suffix))] + suffix
		}
		names[name] = tool
	}
	return names
}
