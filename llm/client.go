// Package llm talks to a model behind any OpenAI-compatible server: structured
// replies, streaming, the tool loop, retries and the budget.
package llm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// Role is a kind of work that can have its own model and prompt.
type Role string

// The roles.
const (
	Plan   Role = "plan"
	Step   Role = "step"
	Repair Role = "repair"
	Judge  Role = "judge"
	Answer Role = "answer"
)

// Roles lists every role.
func Roles() []Role { return []Role{Plan, Step, Repair, Judge, Answer} }

// Defaults for the zero fields of Config.
const (
	DefaultMaxCalls       = 200
	DefaultMaxTokens      = 1_000_000
	DefaultMaxReplyTokens = 32_768
	defaultTimeout        = 5 * time.Minute
)

// maxResponseBytes limits one HTTP response, the framing of a stream included.
const maxResponseBytes = 16 << 20

const openAIURL, exampleURL = "https://api.openai.com/v1", "http://127.0.0.1:8080/v1"

// Config says which model to use, and how much of it.
type Config struct {
	// BaseURL is OpenAI's when empty. A server of your own needs no APIKey,
	// and no Model if it serves only one.
	BaseURL, APIKey, Model string
	// Models overrides Model for some roles.
	Models map[Role]string
	// MaxCalls counts every request, retries too. MaxTokens counts prompts and replies.
	MaxCalls, MaxTokens int
	// MaxReplyTokens limits one reply, its hidden reasoning included.
	MaxReplyTokens int
	// Timeout limits one request, from connecting to the last byte. The waits for a rate limit may add up to as much again.
	Timeout time.Duration
	// Temperature is left to the server when nil.
	Temperature *float64
	// ReasoningEffort, such as "low" or "high", is left to the server when empty.
	ReasoningEffort string
	// ToolsInPrompt is for a server that ignores tools without saying so. They are then called through JSON replies.
	ToolsInPrompt bool
	// Warn is told what the server made the client give up, and of long waits. It may be called concurrently. Default: Logger.Warn.
	Warn func(text string)
	// Mask is applied to all the text of every request.
	Mask   func(string) string
	Logger *slog.Logger
}

// FromEnv reads OPENAI_BASE_URL, OPENAI_API_KEY and DAGRUN_MODEL.
func FromEnv() Config {
	get := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	return Config{BaseURL: get("OPENAI_BASE_URL"), APIKey: get("OPENAI_API_KEY"), Model: get("DAGRUN_MODEL")}
}

// errNoModel is wrapped by the error of New when the Config does not lead to a model.
var errNoModel = errors.New("no model is set up")

// Client is safe for concurrent use. Its budget lasts as long as it does.
type Client struct {
	config Config
	base   *url.URL
	http   *http.Client
	budget *budget

	mu            sync.Mutex
	modelDialects map[string]modelDialect
	kindDialects  map[requestKind]kindDialect
	warned        sync.Map
}

// New checks the configuration. It makes no request.
func New(config Config) (*Client, error) {
	for role := range config.Models {
		if !slices.Contains(Roles(), role) {
			return nil, fmt.Errorf("unknown model role %q: use one of %v", role, Roles())
		}
	}
	for _, role := range Roles() {
		config.Model = cmp.Or(config.Model, config.Models[role])
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	base, err := url.Parse(cmp.Or(config.BaseURL, openAIURL))
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, fmt.Errorf("the model's base URL (OPENAI_BASE_URL or %s) must be an http or https address, such as %s",
			baseURLOption, exampleURL)
	}
	base.Path = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/chat/completions")
	config.MaxReplyTokens = cmp.Or(config.MaxReplyTokens, DefaultMaxReplyTokens)
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Warn == nil {
		config.Warn = func(text string) { config.Logger.Warn(text) }
	}
	return &Client{
		config: config,
		base:   base,
		// A redirect would send the prompt to a server that the user did not name.
		http:          &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		budget:        newBudget(cmp.Or(config.MaxCalls, DefaultMaxCalls), cmp.Or(config.MaxTokens, DefaultMaxTokens)),
		modelDialects: map[string]modelDialect{},
		kindDialects:  map[requestKind]kindDialect{},
	}, nil
}

func (c Config) check() error {
	switch {
	case c.MaxCalls < 0 || c.MaxTokens < 0 || c.MaxReplyTokens < 0 || c.Timeout < 0:
		return fmt.Errorf("a model's limits (%s, %s, reply size and timeout) cannot be negative", maxCallsOption, maxTokensOption)
	case c.BaseURL != "":
		return nil
	case c.APIKey == "":
		return fmt.Errorf("%w: for OpenAI, set OPENAI_API_KEY and DAGRUN_MODEL (or %s); for another server, set OPENAI_BASE_URL "+
			"(or %s) to an address such as %s. A local server needs no key", errNoModel, modelOption, baseURLOption, exampleURL)
	case c.Model == "":
		return fmt.Errorf("%w: OPENAI_API_KEY is set, but no model is named: set DAGRUN_MODEL or %s", errNoModel, modelOption)
	}
	return nil
}

// ModelFor returns the name of the model that does a role. It is empty when the choice is left to the server.
func (c *Client) ModelFor(role Role) string { return cmp.Or(c.config.Models[role], c.config.Model) }

// minMaskedKey is the shortest API key that is masked. A placeholder such as "x" would match inside ordinary words.
const minMaskedKey = 12

// Mask hides secrets and the API key in text. Call it before cutting text short: half a secret is not recognised.
func (c *Client) Mask(text string) string {
	if c.config.Mask != nil {
		text = c.config.Mask(text)
	}
	if len(c.config.APIKey) >= minMaskedKey {
		text = strings.ReplaceAll(text, c.config.APIKey, "***")
	}
	return text
}

func (c *Client) warnOnce(key, text string) {
	if _, warned := c.warned.LoadOrStore(key, true); !warned {
		c.config.Warn(text)
	}
}

// address is the base URL without the parts that may hold a credential.
func (c *Client) address() string { return c.base.Scheme + "://" + c.base.Host + c.base.Path }
