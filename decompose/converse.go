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

// converse lets the model use the tools of box until it gives a reply that read accepts. It adds their calls and results to request.
func (p *Planner) converse(ctx context.Context, request *llm.Request, box llm.Toolbox, call toolCall, read reader) (err error) {
	var reply string
	if len(box.Tools) == 0 {
		reply, err = p.Client.Complete(ctx, *request)
	} else {
		// Local servers enforce a schema on every token, which would rule out tool calls. So only a correction has it.
		box.Rounds, box.Call = p.withDefaults().MaxSteps, p.toolCaller(box.Tools, call)
		reply, request.Messages, err = p.Client.Converse(ctx, request.Role, request.Messages, box)
	}
	_, err = p.correct(ctx, *request, read, reply, err)
	return err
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
