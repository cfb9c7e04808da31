package decompose

import (
	"context"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

type toolCall = func(ctx context.Context, tool string, args plan.Args) (string, error)

// editingTools are the built-in ones that a model expects to take effect before its next call, as in an edit and then a test.
var editingTools = []string{"write_file", "edit_file", "run"}

// converse is ask for a model that may use tools first. It adds their calls and results to request.
// When its rounds are used up, the model must reply from what it has.
func (p *Planner) converse(ctx context.Context, request *llm.Request, tools map[string]plan.Tool, call toolCall, read reader) error {
	if len(tools) == 0 {
		return p.ask(ctx, *request, read)
	}
	box := llm.Toolbox{
		Tools: tools, Edits: editingTools, Rounds: p.withDefaults().MaxSteps, Answer: request.Schema, Call: p.toolCaller(tools, call),
	}
	reply, messages, err := p.Client.Converse(ctx, request.Role, request.Messages, box)
	request.Messages = messages
	if err == nil && request.OnText != nil { // a reply that may call tools is not streamed
		err = request.OnText(reply)
	}
	return p.correct(ctx, *request, read, reply, err)
}

func (p *Planner) toolCaller(tools map[string]plan.Tool, call toolCall) func(context.Context, string, jsontext.Value) (string, error) {
	return func(ctx context.Context, tool string, value jsontext.Value) (string, error) {
		var output string
		args, err := readArgs(value, tools[tool])
		if err == nil {
			output, err = call(ctx, tool, args)
		}
		switch {
		case err == nil:
			return p.clip(output, resultBytes), nil
		case errors.Is(err, workshop.ErrStop), errors.Is(err, context.Canceled), ctx.Err() != nil: // a tool's own timeout is an error like any other
			return "", err
		}
		return "Error: " + p.clip(strings.TrimSpace(err.Error()+"\n"+output), errorBytes), nil
	}
}
