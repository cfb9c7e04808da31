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
	// Answer, if set, is the schema of the final reply. The model is then made to answer once Rounds are used up,
	// and is asked again, once, if it ends with no JSON object. As with Request.Schema, check the reply.
	Answer *Schema
	// Edits are the tools that change what other calls see. The calls of a round that has one run in order.
	Edits []string
	// Call runs one of Tools, concurrently with others of its round, and returns what to tell the model.
	// args is valid JSON. An error ends the conversation.
	Call func(ctx context.Context, tool string, args jsontext.Value) (string, error)
}

const (
	askForJSON  = "That reply held no JSON object. Go on, in the form that the instructions give."
	askToFinish = "You can call no more tools. Give your final reply now, from what you know, as the JSON object that was asked for."
)

// toolset is a Toolbox as the model sees it.
type toolset struct {
	functions []openai.Tool
	names     map[string]string // of the tools, by function
	answer    *Schema
	inPrompt  bool
}

// Converse runs the tools that the model calls, until a reply calls none. It returns that reply, and the conversation that
// led up to it, which can be continued with Converse or Complete. On a server without native tool calls it uses JSON replies.
func (c *Client) Converse(ctx context.Context, role Role, messages []Message, box Toolbox) (string, []Message, error) {
	tools, err := c.newToolset(box)
	if err != nil {
		return "", nil, err
	}
	request := Request{Role: role, Messages: slices.Clone(messages), Schema: box.Answer, tools: tools}
	if len(box.Tools) == 0 {
		request.tools = nil
	}
	for round, reminded := 0, false; ; {
		if round >= box.Rounds && box.Answer != nil && request.tools != nil {
			request.tools = nil
			if round > 0 {
				request.Messages = append(request.Messages, User(askToFinish))
			}
		}
		reply, err := c.complete(ctx, &request)
		if err != nil {
			return "", request.Messages, err
		}
		reply = tools.read(reply)
		if len(reply.calls) == 0 {
			if _, err := FindJSON(reply.text); err == nil || box.Answer == nil || request.tools == nil || reminded {
				return reply.text, request.Messages, nil
			}
			// The server may have ignored the tools. In the prompt they are seen, and the answer can be held to its schema.
			request.Messages = append(request.Messages, reply, User(askForJSON))
			tools.inPrompt, reminded = true, true
			continue
		}
		if round >= box.Rounds {
			return "", nil, fmt.Errorf("%w after %d", ErrRounds, round)
		}
		results, err := box.answer(ctx, reply.calls, tools.names, len(request.Messages))
		if err != nil {
			return "", nil, err
		}
		request.Messages = append(append(request.Messages, reply), results...)
		round++
	}
}

func (c *Client) newToolset(box Toolbox) (*toolset, error) {
	t := &toolset{names: functionNames(box.Tools), answer: box.Answer, inPrompt: c.config.ToolsInPrompt}
	for _, function := range slices.Sorted(maps.Keys(t.names)) {
		tool := box.Tools[t.names[function]]
		if len(tool.Parameters) == 0 {
			tool.Parameters = jsontext.Value(`{"type":"object","properties":{}}`)
		}
		parameters, err := c.maskJSON(tool.Parameters)
		if err != nil {
			return nil, fmt.Errorf("the parameters of tool %q: %w", t.names[function], err)
		}
		t.functions = append(t.functions, openai.Tool{
			Type:     openai.ToolTypeFunction,
			Function: &openai.FunctionDefinition{Name: function, Description: c.Mask(tool.Description), Parameters: parameters},
		})
	}
	return t, nil
}

// read finds the calls, or the answer, that a reply holds as text.
func (t *toolset) read(reply Message) Message {
	if len(reply.calls) > 0 {
		return reply
	}
	if calls := t.leakedCalls(reply.text); calls != nil {
		t.inPrompt = true
		return withWrittenCalls(reply, calls)
	}
	// The model may keep to the envelope of its earlier turns, even when it is no longer asked for.
	if reply.written || strings.HasPrefix(strings.TrimLeft(reply.text, "{"+whitespace), `"tool_calls"`) {
		return openEnvelope(reply)
	}
	return reply
}

// answer runs one round of tool calls. It also normalises them, so that the server accepts them as history.
func (box Toolbox) answer(ctx context.Context, calls []openai.ToolCall, names map[string]string, turn int) ([]Message, error) {
	results := make([]Message, len(calls))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelCalls)
	toolOf := func(call openai.ToolCall) string { return cmp.Or(names[call.Function.Name], call.Function.Name) }
	if slices.ContainsFunc(calls, func(call openai.ToolCall) bool { return slices.Contains(box.Edits, toolOf(call)) }) {
		group.SetLimit(1)
	}
	for i := range calls {
		call, result := &calls[i], &results[i]
		call.Index, call.Type = nil, openai.ToolTypeFunction
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%d_%d", turn, i))
		call.Function.Arguments = cmp.Or(strings.TrimSpace(call.Function.Arguments), "{}")
		*result = Message{role: openai.ChatMessageRoleTool, answers: call.ID}

		tool := toolOf(*call)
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
		legal := legalName(tool)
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

func legalName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}
