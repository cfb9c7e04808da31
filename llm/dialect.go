package llm

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/sashabaranov/go-openai"
)

// dialect records how requests must differ for a server to accept them. The zero value sends everything.
type dialect struct {
	modelDialect
	kindDialect
}

// modelDialect holds for every request to a model.
type modelDialect struct {
	limit         limitField
	echo          echoLevel
	markChoices   bool
	noStream      bool
	noStreamUsage bool
	noTemperature bool
	noEffort      bool
}

// kindDialect holds for one kind of request, since a server that refuses one schema may take another.
type kindDialect struct {
	format   formatLevel
	tools    toolLevel
	noBounds bool
}

type requestKind struct {
	model, schema string
	role          Role
	tools         int
}

type formatLevel int

const (
	strictSchema formatLevel = iota
	anyJSON
	noFormat
)

type toolLevel int

const (
	nativeTools toolLevel = iota
	nativeToolsWithoutReasoning
	toolsInPrompt
)

// limitField is the field that limits a reply. The older max_tokens is tried first, because Ollama ignores the newer one.
type limitField int

const (
	maxTokens limitField = iota
	maxCompletionTokens
	noLimit
)

// echoLevel is what is sent back of the server's own fields in the model's earlier replies.
type echoLevel int

const (
	echoAsReceived echoLevel = iota
	echoWithReasoning
	noEcho
)

func (c *Client) kindOf(request *Request) requestKind {
	kind := requestKind{model: c.ModelFor(request.Role), role: request.Role}
	if request.Schema != nil {
		kind.schema = request.Schema.Name
	}
	if request.tools != nil {
		kind.tools = len(request.tools.functions)
	}
	return kind
}

func (c *Client) dialectOf(kind requestKind) dialect {
	c.mu.Lock()
	defer c.mu.Unlock()
	d, known := c.modelDialects[kind.model]
	if !known && openai.NewReasoningValidator().Validate(openai.ChatCompletionRequest{Model: kind.model, MaxTokens: 1}) != nil {
		d.limit = maxCompletionTokens
	}
	return dialect{d, c.kindDialects[kind]}
}

func (c *Client) remember(kind requestKind, d dialect) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.modelDialects[kind.model], c.kindDialects[kind] = d.modelDialect, d.kindDialect
}

// What a user is told of a step down. Those that cost nothing have no text.
const (
	lostBounds      = "the schema's list limits and patterns are left out"
	lostSchema      = "replies are checked, but no longer held to a schema as they are written"
	lostTools       = "tools are described in the prompt, and called through JSON replies"
	lostReasoning   = "reasoning is turned off in requests with tools"
	lostEffort      = "the reasoning effort is left to the server"
	lostLimit       = "the length of a reply is left to the server"
	lostTemperature = "the temperature is left to the server"
)

// stepDown changes the exchange's dialect so as to avoid err. It returns what is lost by that, and whether there was anything to change.
func (x *exchange) stepDown(err error) (lost string, changed bool) {
	refusal, ok := errors.AsType[*ServerError](err)
	if !ok {
		return "", false
	}
	before := x.dialect
	for _, step := range []func(*ServerError) string{x.avoidSetting, x.avoidTools, x.avoidSchema} {
		lost = step(refusal)
		if x.dialect != before {
			return lost, true
		}
	}
	return "", false
}

// avoidSetting gives up a field that the refusal names.
func (x *exchange) avoidSetting(refusal *ServerError) string {
	d, config := &x.dialect, &x.client.config
	streams := x.request.OnText != nil && !d.noStream
	switch {
	case d.limit < noLimit && refusal.overRateLimit(): // the reply's limit counts towards it
		d.limit = noLimit
		return lostLimit
	case !refusal.refused():
	case d.limit == maxTokens && refusal.mentions("max_completion_tokens") && !refusal.overflow():
		d.limit = maxCompletionTokens
	// vLLM counts the reply's limit against the context, and without one uses what is left.
	case d.limit < noLimit && refusal.mentions("max_tokens", "max_completion_tokens", "in the completion", "output tokens"):
		d.limit = noLimit
		return lostLimit
	case config.Temperature != nil && !d.noTemperature && refusal.mentions("temperature"):
		d.noTemperature = true
		return lostTemperature
	case config.ReasoningEffort != "" && !d.noEffort && refusal.blamesEffort() && (!x.sendsTools() || !refusal.blamesTools()):
		d.noEffort = true
		return lostEffort
	case streams && !d.noStreamUsage && refusal.mentions("stream_options", "include_usage"):
		d.noStreamUsage = true
	case streams && refusal.mentions(`"stream"`, "'stream'", "streaming"):
		d.noStream = true
	case d.echo == echoAsReceived && refusal.mentions(reasoningField) && refusal.mentions("passed back", "missing"):
		d.echo = echoWithReasoning
	case d.echo < noEcho && refusal.mentions("not permitted", "unsupported", "not supported", "unknown", "unrecognized", "not allowed") &&
		slices.ContainsFunc(x.request.Messages, func(m Message) bool { return refusal.namesField(m.extra) }):
		d.echo = noEcho
	}
	return ""
}

func (x *exchange) avoidTools(refusal *ServerError) string {
	d := &x.dialect
	// OpenRouter answers 404 for a model with no tool calls, and llama.cpp 500.
	lacksTools := refusal.blamesTools() &&
		slices.Contains([]int{http.StatusNotFound, http.StatusInternalServerError, http.StatusNotImplemented}, refusal.Status)
	switch {
	case !x.sendsTools():
	// An effort that the user chose is kept, and the native calls go.
	case d.tools == nativeTools && x.effort() == "" && refusal.refused() && refusal.blamesEffort():
		d.tools = nativeToolsWithoutReasoning
		return lostReasoning
	case lacksTools, refusal.unexplained():
		d.tools = toolsInPrompt
		return lostTools
	}
	return ""
}

func (x *exchange) avoidSchema(refusal *ServerError) string {
	d, schema := &x.dialect, x.schema()
	if schema == nil || d.format == noFormat {
		return ""
	}
	blamesBounds := refusal.mentions("maxitems", "pattern", "regex")
	blamesFormat := refusal.mentions("response_format", "response format", "schema", "json_object", "grammar")
	switch {
	// llama.cpp answers 500 to a schema that it cannot turn into a grammar.
	case !refusal.unexplained() && (refusal.Status != http.StatusInternalServerError || !blamesBounds && !blamesFormat):
		return ""
	case d.format == strictSchema && !d.markChoices && refusal.mentions("first key"):
		d.markChoices = true
		return ""
	case d.format == strictSchema && !d.noBounds && (blamesBounds || !blamesFormat) && dropBounds(schema.Root.CloneSchemas()):
		d.noBounds = true
		return lostBounds
	}
	d.format++
	return lostSchema
}

// sendsTools reports whether the request offers tools as the server's own feature.
func (x *exchange) sendsTools() bool {
	tools := x.request.tools
	return tools != nil && !tools.inPrompt && x.dialect.tools != toolsInPrompt
}

// schema is what the reply is asked to fit, if anything. Local servers enforce it on every token, which rules out native calls.
func (x *exchange) schema() *Schema {
	switch {
	case x.request.tools == nil:
		return x.request.Schema
	case x.sendsTools():
		return nil
	}
	return x.request.tools.envelope(x.request.Role)
}

func (x *exchange) effort() string {
	switch {
	case x.sendsTools() && x.dialect.tools == nativeToolsWithoutReasoning:
		return openai.ReasoningEffortNone
	case x.dialect.noEffort:
		return ""
	}
	return x.client.config.ReasoningEffort
}

// apply fills in the fields of a request that depend on the dialect.
func (d dialect) apply(wire *openai.ChatCompletionRequest, replyTokens int) {
	switch d.limit {
	case maxTokens:
		wire.MaxTokens = replyTokens // deprecated by OpenAI, but the only limit that Ollama obeys
	case maxCompletionTokens:
		wire.MaxCompletionTokens = replyTokens
	}
	wire.Stream = wire.Stream && !d.noStream
	if wire.Stream && !d.noStreamUsage {
		wire.StreamOptions = &openai.StreamOptions{IncludeUsage: true}
	}
}

// concession is a step down, and the refusal that led to it.
type concession struct {
	lost    string
	refusal error
}

// concede adds a loss, in place of the smaller one that it makes needless.
func concede(made []concession, lost string, refusal error) []concession {
	if lost == "" {
		return made
	}
	smaller := map[string]string{lostTools: lostReasoning, lostSchema: lostBounds}[lost]
	return append(slices.DeleteFunc(made, func(c concession) bool { return c.lost == smaller }), concession{lost, refusal})
}

// announce tells of each loss once for a kind of request.
func (c *Client) announce(kind requestKind, concessions []concession) {
	for _, made := range concessions {
		c.warnOnce(fmt.Sprint(kind, made.lost),
			fmt.Sprintf("the model's server refused a request (role %s), so %s: %v", kind.role, made.lost, made.refusal))
	}
}
