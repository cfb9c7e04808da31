package llm

import (
	"errors"
	"net/http"

	"github.com/sashabaranov/go-openai"
)

// dialect records the request features that a server has rejected. The zero value sends everything.
type dialect struct {
	format        formatLevel
	limit         limitField
	noBounds      bool
	noStream      bool
	noStreamUsage bool
	noTemperature bool
}

type formatLevel int

const (
	strictSchema formatLevel = iota
	anyJSON
	noFormat
)

// limitField is the field that limits a reply. The older max_tokens is tried first, because Ollama ignores the newer one.
type limitField int

const (
	maxTokens limitField = iota
	maxCompletionTokens
	noLimit
)

func (c *Client) dialectOf(model string) dialect {
	c.mu.Lock()
	defer c.mu.Unlock()
	d, known := c.dialects[model]
	if !known && openai.NewReasoningValidator().Validate(openai.ChatCompletionRequest{Model: model, MaxTokens: 1}) != nil {
		d.limit = maxCompletionTokens
	}
	return d
}

func (c *Client) remember(model string, d dialect) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dialects[model] = d
}

// downgrade disables the request feature that err complains of, and reports whether it found one.
func (d *dialect) downgrade(err error, request *Request) bool {
	refusal, ok := errors.AsType[*ServerError](err)
	// llama.cpp answers 500 to a schema that it cannot turn into a grammar.
	if !ok || (!refusal.refused() && refusal.Status != http.StatusInternalServerError) {
		return false
	}
	streams := request.OnText != nil && !d.noStream
	switch {
	case request.Schema != nil && !d.noBounds && refusal.mentions("maxitems", "pattern", "regex"):
		d.noBounds = true
	case request.Schema != nil && d.format < noFormat && refusal.mentions("response_format", "response format", "schema", "json_object", "grammar"):
		d.format++
	case !refusal.refused():
		return false
	case d.limit == maxTokens && refusal.mentions("max_completion_tokens") && !refusal.overflow():
		d.limit = maxCompletionTokens
	// vLLM counts the reply's limit against the context, and without one uses what is left.
	case d.limit < noLimit && refusal.mentions("max_tokens", "max_completion_tokens", "in the completion", "output tokens"):
		d.limit = noLimit
	case !d.noTemperature && refusal.mentions("temperature"):
		d.noTemperature = true
	case streams && !d.noStreamUsage && refusal.mentions("stream_options", "include_usage"):
		d.noStreamUsage = true
	case streams && refusal.mentions(`"stream"`, "'stream'", "streaming"):
		d.noStream = true
	default:
		return false
	}
	return true
}

// apply fills in the fields of a request that depend on the dialect.
func (d dialect) apply(wire *openai.ChatCompletionRequest, replyTokens int) {
	switch d.limit {
	case maxTokens:
		wire.MaxTokens = replyTokens //nolint:staticcheck // deprecated by OpenAI, but the only limit that Ollama obeys
	case maxCompletionTokens:
		wire.MaxCompletionTokens = replyTokens
	}
	wire.Stream = wire.Stream && !d.noStream
	if wire.Stream && !d.noStreamUsage {
		wire.StreamOptions = &openai.StreamOptions{IncludeUsage: true}
	}
}
