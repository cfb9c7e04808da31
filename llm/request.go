package llm

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/sashabaranov/go-openai"
)

// Request is one question to a model.
type Request struct {
	Role     Role
	Messages []Message
	// Schema asks for JSON. A server may ignore it, so describe the format in the prompt and check the reply.
	Schema *Schema
	// OnText has the reply streamed, and receives it piece by piece. Its error ends the request.
	OnText func(delta string) error
	// OnRestart is called when a broken stream begins again. Without it, one that has given text is not retried.
	OnRestart func()

	tools []openai.Tool
}

// Schema is a JSON Schema that keeps to OpenAI's strict rules. Models write keys in its PropertyOrder.
type Schema struct {
	Name string
	Root *jsonschema.Schema
}

// Message is one turn of a conversation.
type Message struct {
	role, text string
	calls      []openai.ToolCall
	// signatures holds, for each call, what Gemini needs to be sent back with it.
	signatures []jsontext.Value
	answers    string // the id of the call that a tool message answers
}

// System is the instructions that open a conversation.
func System(text string) Message { return Message{role: openai.ChatMessageRoleSystem, text: text} }

// User is a turn of ours.
func User(text string) Message { return Message{role: openai.ChatMessageRoleUser, text: text} }

// Assistant is an earlier turn of the model's.
func Assistant(text string) Message {
	return Message{role: openai.ChatMessageRoleAssistant, text: text}
}

// encode returns the masked request, and an estimate of its tokens.
func (c *Client) encode(request *Request) (openai.ChatCompletionRequest, int, error) {
	// Servers differ most in how they stream tool calls, so a request with tools is never streamed.
	wire := openai.ChatCompletionRequest{Model: c.ModelFor(request.Role), Tools: request.tools, Stream: request.OnText != nil && request.tools == nil}
	size := 0
	for _, m := range request.Messages {
		message := openai.ChatCompletionMessage{Role: m.role, Content: c.Mask(m.text), ToolCallID: m.answers}
		if m.text == "" && len(m.calls) == 0 {
			message.Content = "(empty)" // go-openai would leave the field out, which llama.cpp refuses
		}
		for _, call := range m.calls {
			call.Function.Arguments = c.Mask(call.Function.Arguments)
			message.ToolCalls = append(message.ToolCalls, call)
			size += len(call.Function.Arguments)
		}
		wire.Messages = append(wire.Messages, message)
		size += len(message.Content)
	}
	for _, tool := range request.tools {
		parameters, _ := tool.Function.Parameters.(jsontext.Value)
		size += len(tool.Function.Name) + len(tool.Function.Description) + len(parameters)
	}
	if request.Schema != nil {
		schema, err := json.Marshal(request.Schema.Root)
		if err == nil {
			schema, err = c.maskSchema(schema)
		}
		if err != nil {
			return wire, 0, err
		}
		wire.ResponseFormat = &openai.ChatCompletionResponseFormat{
			Type:       openai.ChatCompletionResponseFormatTypeJSONSchema,
			JSONSchema: &openai.ChatCompletionResponseFormatJSONSchema{Name: request.Schema.Name, Schema: jsontext.Value(schema), Strict: true},
		}
	}
	return wire, estimateTokens(size), nil
}

// maskSchema masks the strings of a schema, keeping the order of its keys.
func (c *Client) maskSchema(schema []byte) (jsontext.Value, error) {
	var masked bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(bytes.NewReader(schema)), jsontext.NewEncoder(&masked, jsontext.AllowDuplicateNames(true))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return masked.Bytes(), nil
		}
		if err != nil {
			return nil, err
		}
		if token.Kind() == '"' {
			token = jsontext.String(c.Mask(token.String()))
		}
		if err := encoder.WriteToken(token); err != nil {
			return nil, err
		}
	}
}
