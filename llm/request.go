package llm

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"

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
// Its maxItems and pattern are left out for a server that refuses them.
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

// User is a message to the model.
func User(text string) Message { return Message{role: openai.ChatMessageRoleUser, text: text} }

// Assistant is an earlier reply of the model.
func Assistant(text string) Message {
	return Message{role: openai.ChatMessageRoleAssistant, text: text}
}

// Prefaced returns m with a paragraph before its text.
func (m Message) Prefaced(paragraph string) Message {
	m.text = paragraph + "\n\n" + m.text
	return m
}

// encode returns the masked request, and an estimate of its tokens.
func (c *Client) encode(request *Request) (openai.ChatCompletionRequest, int) {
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
	return wire, estimateTokens(size)
}

// responseFormat returns the strictest format that the server accepts.
func (c *Client) responseFormat(schema *Schema, d dialect) (*openai.ChatCompletionResponseFormat, error) {
	switch {
	case schema == nil || d.format == noFormat:
		return nil, nil
	case d.format == anyJSON:
		return &openai.ChatCompletionResponseFormat{Type: openai.ChatCompletionResponseFormatTypeJSONObject}, nil
	}
	root := schema.Root
	if d.noBounds {
		root = root.CloneSchemas()
		dropBounds(root)
	}
	data, err := json.Marshal(root)
	if err != nil {
		return nil, err
	}
	masked, err := c.maskSchema(data)
	return &openai.ChatCompletionResponseFormat{
		Type:       openai.ChatCompletionResponseFormatTypeJSONSchema,
		JSONSchema: &openai.ChatCompletionResponseFormatJSONSchema{Name: schema.Name, Schema: masked, Strict: true},
	}, err
}

func dropBounds(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	s.MaxItems, s.Pattern = nil, ""
	for _, inner := range slices.Concat(slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.Defs)), s.AnyOf) {
		dropBounds(inner)
	}
	dropBounds(s.Items)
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
