package llm

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/sashabaranov/go-openai"
)

// reasoningField is where DeepSeek puts its thoughts. It wants one on every reply that it is shown, even if that had none.
const reasoningField = "reasoning_content"

type rawObject = map[string]jsontext.Value

// rawMessage is a message with all its fields, known or not.
type rawMessage struct {
	Calls []rawObject `json:"tool_calls,omitempty"`
	Rest  rawObject   `json:",embed"`
}

// extraFields are the fields of a reply, and of each of its calls, that dagrun does not write itself.
// Servers keep reasoning and signatures there, and want them back.
type extraFields rawMessage

func readExtraFields(response []byte) extraFields {
	var whole struct {
		Choices []struct {
			Message extraFields `json:"message"`
		} `json:"choices"`
	}
	if json.Unmarshal(response, &whole, jsontext.AllowInvalidUTF8(true)) != nil || len(whole.Choices) == 0 {
		return extraFields{}
	}
	extra := whole.Choices[0].Message
	delete(extra.Rest, "role")
	delete(extra.Rest, "content")
	for _, call := range extra.Calls {
		maps.DeleteFunc(call, func(key string, _ jsontext.Value) bool { return key == "id" || key == "type" || key == "function" })
	}
	return extra
}

// echo adds the extra fields of m to its form on the wire.
func (x *exchange) echo(m Message, wire *rawMessage) (err error) {
	if x.dialect.echo == noEcho || m.role != openai.ChatMessageRoleAssistant {
		return nil
	}
	add := func(to, from rawObject) {
		for key, value := range from {
			if err == nil {
				to[key], err = x.client.maskJSON(value)
			}
		}
	}
	add(wire.Rest, m.extra.Rest)
	for i := range min(len(wire.Calls), len(m.extra.Calls)) {
		add(wire.Calls[i], m.extra.Calls[i])
	}
	if x.dialect.echo == echoWithReasoning && wire.Rest[reasoningField].Kind() != '"' {
		wire.Rest[reasoningField] = jsontext.Value(`""`)
	}
	return err
}

// namesField reports whether the error has the name of one of the fields, as a word.
func (e *ServerError) namesField(extra extraFields) bool {
	words := regexp.MustCompile(`\w+`).FindAllString(e.details, -1)
	for _, fields := range append(slices.Clip(extra.Calls), extra.Rest) {
		for key := range fields {
			if slices.Contains(words, strings.ToLower(key)) {
				return true
			}
		}
	}
	return false
}
