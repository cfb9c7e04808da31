package llm

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/sashabaranov/go-openai"
)

// For a server without native tool calls, the tools are described in the prompt, and each reply is an envelope: calls, or the answer.

const envelopeRules = `You can call tools. Every reply of yours is one JSON object, and nothing else.
To call tools, reply {"tool_calls": [{"name": "TOOL", "arguments": {...}}], "answer": null}. The next message gives their results. Never make up a result.
When you have finished, reply {"tool_calls": [], "answer": ANSWER}, where ANSWER is the final reply that is asked for above.
The tools, each with the JSON Schema of its arguments:`

// maxEnumTools keeps the envelope's schema within what servers take.
const maxEnumTools = 500

type envelope struct {
	Calls  []writtenCall  `json:"tool_calls"`
	Answer jsontext.Value `json:"answer,omitzero"`
}

type writtenCall struct {
	Name      string         `json:"name"`
	Arguments jsontext.Value `json:"arguments"`
}

func (t *toolset) description() string {
	var text strings.Builder
	text.WriteString(envelopeRules)
	for _, tool := range t.functions {
		f := tool.Function
		fmt.Fprintf(&text, "\n- %s: %s %s", f.Name, f.Description, f.Parameters)
	}
	return text.String()
}

// envelope is the schema of a reply. It cannot be strict, since the arguments are any object.
func (t *toolset) envelope(role Role) *Schema {
	record := func(first, second string, a, b *jsonschema.Schema) *jsonschema.Schema {
		keys := []string{first, second}
		return &jsonschema.Schema{
			Type: "object", Properties: map[string]*jsonschema.Schema{first: a, second: b}, Required: keys, PropertyOrder: keys,
			AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
		}
	}
	anyObject := func() *jsonschema.Schema {
		return &jsonschema.Schema{Type: "object", AdditionalProperties: &jsonschema.Schema{}}
	}
	name := &jsonschema.Schema{Type: "string"}
	if len(t.functions) <= maxEnumTools {
		for _, tool := range t.functions {
			name.Enum = append(name.Enum, tool.Function.Name)
		}
	}
	calls := &jsonschema.Schema{Type: "array", Items: record("name", "arguments", name, anyObject()), MaxItems: new(maxParallelCalls)}
	answer := &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "null"}, anyObject(), {Type: "string"}}}
	schema := &Schema{Name: string(role), Root: record("tool_calls", "answer", calls, answer), loose: true}
	if t.answer != nil {
		inner := t.answer.Root.CloneSchemas()
		schema.Name, schema.Root.Defs, inner.Defs = t.answer.Name, inner.Defs, nil
		answer.AnyOf = append(answer.AnyOf[:1], inner)
	}
	return schema
}

// openEnvelope moves the calls or the answer out of a reply's envelope. A reply that has none is the answer as it stands.
func openEnvelope(reply Message) Message {
	var opened envelope
	value, err := FindJSON(reply.text)
	if err != nil || json.Unmarshal(value, &opened) != nil {
		return reply
	}
	switch kind := opened.Answer.Kind(); {
	case len(opened.Calls) > 0:
		return withWrittenCalls(reply, opened.Calls)
	case opened.Calls == nil && json.Unmarshal(value, &opened, json.RejectUnknownMembers(true)) != nil: // an answer with a key of that name
	case kind != 0 && kind != 'n':
		reply.text = unquoted(opened.Answer)
	}
	return reply
}

// leakedCalls returns the calls that a reply opens with as text, as happens when a server cannot parse its model's way of calling.
func (t *toolset) leakedCalls(text string) (calls []writtenCall) {
	wrapping := regexp.MustCompile("^(\\s|<[^<>]{1,40}>|\\[[A-Z_]+]|```\\w*|[\\[,])*")
	for {
		text = text[len(wrapping.FindString(text)):]
		var call struct {
			Name       string         `json:"name"`
			Arguments  jsontext.Value `json:"arguments"`
			Parameters jsontext.Value `json:"parameters"`
		}
		decoder := jsontext.NewDecoder(strings.NewReader(text))
		err := json.UnmarshalDecode(decoder, &call)
		if call.Arguments == nil {
			call.Arguments = call.Parameters
		}
		if err != nil || t.names[call.Name] == "" || call.Arguments == nil {
			return calls
		}
		calls, text = append(calls, writtenCall{call.Name, call.Arguments}), text[decoder.InputOffset():]
	}
}

func withWrittenCalls(reply Message, calls []writtenCall) Message {
	reply.text, reply.written = "", true
	for _, call := range calls {
		reply.calls = append(reply.calls, openai.ToolCall{Function: openai.FunctionCall{Name: call.Name, Arguments: unquoted(call.Arguments)}})
	}
	return reply
}

// unquoted is a string's content, nothing for null, and any other value as it was written.
func unquoted(value jsontext.Value) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// spellOut turns tool calls and their results into plain turns: all of them, or only those that the model wrote as text.
// Many servers refuse native calls in a request that offers no tools.
func spellOut(messages []Message, all bool) []Message {
	var out []Message
	var names map[string]string // of the calls that are being answered, by id
	for _, m := range messages {
		switch {
		case len(m.calls) > 0 && (all || m.written):
			names = map[string]string{}
			sealed := envelope{Answer: jsontext.Value("null")}
			for _, call := range m.calls {
				names[call.ID] = call.Function.Name
				sealed.Calls = append(sealed.Calls, writtenCall{call.Function.Name, jsontext.Value(call.Function.Arguments)})
			}
			text, _ := json.Marshal(sealed) // the arguments have been checked
			spelt := Assistant(strings.TrimSpace(m.text + "\n" + string(text)))
			if m.written {
				spelt.extra = m.extra // those of a native call are signed together with it
			}
			m = spelt
		case m.role == openai.ChatMessageRoleAssistant:
			names = nil
		case m.answers != "" && names != nil:
			m = User(fmt.Sprintf("Result of %s:\n%s", names[m.answers], cmp.Or(m.text, emptyText)))
		}
		// Some chat templates demand that the user and the model take turns.
		if last := len(out) - 1; names != nil && m.role == openai.ChatMessageRoleUser && out[last].role == m.role {
			out[last].text += "\n\n" + m.text
		} else {
			out = append(out, m)
		}
	}
	return out
}
