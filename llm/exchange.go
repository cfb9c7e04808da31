package llm

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/sashabaranov/go-openai"
)

// exchange is one HTTP request, and the reply received so far.
type exchange struct {
	client  *Client
	request *Request
	dialect dialect

	sent []Message

	thinking thinkFilter
	text     strings.Builder
	calls    []openai.ToolCall
	extra    extraFields
	markers  markerFilter
	refusal  string
	finish   openai.FinishReason
	usage    openai.Usage
	received int  // bytes that the model wrote, thoughts included
	stopped  bool // by OnText
}

func (x *exchange) send(ctx context.Context, wire openai.ChatCompletionRequest) error {
	config := openai.DefaultConfig(x.client.config.APIKey)
	config.BaseURL, config.HTTPClient = x.client.address(), x
	api := openai.NewClientWithConfig(config)
	if wire.Stream {
		return x.stream(ctx, api, wire)
	}
	response, err := api.CreateChatCompletion(ctx, wire)
	if err != nil {
		return err
	}
	return x.take(asChunk(response))
}

func (x *exchange) stream(ctx context.Context, api *openai.Client, wire openai.ChatCompletionRequest) error {
	stream, err := api.CreateChatCompletionStream(ctx, wire)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		chunk, err := stream.Recv()
		// The finish_reason, not the way that a stream ends, tells whether the reply is whole.
		if errors.Is(err, io.EOF) || (err != nil && x.finish != "") {
			return nil
		}
		if err != nil {
			return err
		}
		if err := x.take(chunk); err != nil {
			return err
		}
	}
}

// asChunk lets a whole reply be read as a stream of one chunk.
func asChunk(response openai.ChatCompletionResponse) openai.ChatCompletionStreamResponse {
	chunk := openai.ChatCompletionStreamResponse{Usage: &response.Usage}
	for _, choice := range response.Choices {
		m := choice.Message
		for _, part := range m.MultiContent {
			m.Content += part.Text
		}
		chunk.Choices = append(chunk.Choices, openai.ChatCompletionStreamChoice{
			Delta:        openai.ChatCompletionStreamChoiceDelta{Content: m.Content, ReasoningContent: m.ReasoningContent, Refusal: m.Refusal, ToolCalls: m.ToolCalls},
			FinishReason: cmp.Or(choice.FinishReason, openai.FinishReasonStop),
		})
	}
	return chunk
}

func (x *exchange) take(chunk openai.ChatCompletionStreamResponse) error {
	if chunk.Usage != nil {
		x.usage = *chunk.Usage
	}
	if len(chunk.Choices) == 0 {
		return nil
	}
	delta := chunk.Choices[0].Delta
	x.finish = cmp.Or(chunk.Choices[0].FinishReason, x.finish)
	x.refusal += delta.Refusal
	x.calls = append(x.calls, delta.ToolCalls...)
	x.received += len(delta.Content) + len(delta.ReasoningContent)
	for _, call := range delta.ToolCalls {
		x.received += len(call.Function.Name) + len(call.Function.Arguments)
	}
	text := x.thinking.pass(delta.Content)
	if x.dialect.markChoices && x.schema() != nil {
		text = x.markers.pass(text)
	}
	return x.emit(text)
}

func (x *exchange) emit(text string) error {
	x.text.WriteString(text)
	if text == "" || x.request.OnText == nil {
		return nil
	}
	err := x.request.OnText(text)
	x.stopped = err != nil
	return err
}

func (x *exchange) reply() Message {
	reply := Assistant(x.text.String())
	reply.calls, reply.extra = x.calls, x.extra
	reply.written = x.request.tools != nil && !x.sendsTools() && len(x.calls) == 0
	return reply
}
