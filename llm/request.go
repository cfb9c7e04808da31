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

	tools *toolset
}

// Schema is a JSON Schema that keeps to OpenAI's strict rules. Models write keys in its PropertyOrder.
// Its maxItems and pattern are left out for a server that refuses them.
type Schema struct {
	Name string
	Root *jsonschema.Schema

	loose bool // it breaks the strict rules
}

// Message is one turn of a conversation.
type Message struct {
	role, text string
	calls      []openai.ToolCall
	// written is set if the model could call tools only by writing the calls as text.
	written bool
	extra   extraFields
	answers string // the id of the call that a tool message answers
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

// emptyText stands for no text. go-openai would leave the field out, which llama.cpp refuses.
const emptyText = "(empty)"

// encode returns the masked request, and an estimate of its tokens. The model's name is left to amend.
func (x *exchange) encode() (wire openai.ChatCompletionRequest, tokens int, err error) {
	c, tools, size := x.client, x.request.tools, 0
	x.sent = spellOut(x.request.Messages, !x.sendsTools())
	switch {
	case tools == nil:
		// Servers differ most in how they stream tool calls, so a request with tools is never streamed.
		wire.Stream = x.request.OnText != nil
	case x.sendsTools():
		wire.Tools, size = tools.functions, len(tools.description())-len(envelopeRules)
	case len(x.sent) > 0 && x.sent[0].role == openai.ChatMessageRoleSystem:
		x.sent[0].text += "\n\n" + tools.description()
	default:
		x.sent = slices.Insert(x.sent, 0, System(tools.description()))
	}
	for _, m := range x.sent {
		message := openai.ChatCompletionMessage{Role: m.role, Content: c.Mask(m.text), ToolCallID: m.answers}
		if m.text == "" && len(m.calls) == 0 {
			message.Content = emptyText
		}
		for _, call := range m.calls {
			call.Function.Arguments = c.Mask(call.Function.Arguments)
			message.ToolCalls = append(message.ToolCalls, call)
			size += len(call.Function.Arguments)
		}
		wire.Messages = append(wire.Messages, message)
		size += len(message.Content)
	}
	wire.ReasoningEffort = x.effort()
	wire.ResponseFormat, err = c.responseFormat(x.schema(), x.dialect)
	return wire, estimateTokens(size), err
}

// responseFormat returns the strictest format that the server accepts.
func (c *Client) responseFormat(schema *Schema, d dialect) (*openai.ChatCompletionResponseFormat, error) {
	switch {
	case schema == nil || d.format == noFormat:
		return nil, nil
	case d.format == anyJSON:
		return &openai.ChatCompletionResponseFormat{Type: openai.ChatCompletionResponseFormatTypeJSONObject}, nil
	}
	root := schema.Root.CloneSchemas()
	if d.noBounds {
		dropBounds(root)
	}
	if d.markChoices {
		markChoices(root)
	}
	data, err := json.Marshal(root)
	if err != nil {
		return nil, err
	}
	masked, err := c.maskJSON(data)
	return &openai.ChatCompletionResponseFormat{
		Type:       openai.ChatCompletionResponseFormatTypeJSONSchema,
		JSONSchema: &openai.ChatCompletionResponseFormatJSONSchema{Name: schema.Name, Schema: masked, Strict: !schema.loose},
	}, err
}

// dropBounds reports whether there were any.
func dropBounds(root *jsonschema.Schema) (dropped bool) {
	eachSchema(root, func(s *jsonschema.Schema) {
		dropped = dropped || s.MaxItems != nil || s.Pattern != ""
		s.MaxItems, s.Pattern = nil, ""
	})
	return dropped
}

// eachSchema visits the parts of a strict schema, and then s itself.
func eachSchema(s *jsonschema.Schema, visit func(*jsonschema.Schema)) {
	if s == nil {
		return
	}
	for _, inner := range slices.Concat(slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.Defs)), s.AnyOf) {
		eachSchema(inner, visit)
	}
	eachSchema(s.Items, visit)
	visit(s)
}

// maskJSON masks the strings of a value, keeping the order of its keys.
func (c *Client) maskJSON(value []byte) (jsontext.Value, error) {
	var masked bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(bytes.NewReader(value)), jsontext.NewEncoder(&masked, jsontext.AllowDuplicateNames(true))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return bytes.TrimSpace(masked.Bytes()), nil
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
