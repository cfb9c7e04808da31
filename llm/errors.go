package llm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrTruncated is wrapped when a reply ran into a limit on its length. Such a reply is never used.
var ErrTruncated = errors.New("the model's reply was cut off at its length limit")

var (
	errTooLarge = fmt.Errorf("the reply is larger than the limit of %d MiB", maxResponseBytes>>20)
	errBroken   = errors.New("the reply broke off before its end")
)

// ServerError is an error that the model's server reported.
type ServerError struct {
	// Status is the HTTP status, or the one named in an error that came with a 200.
	Status  int
	Message string

	// details is the message with its type, code and parameter, in lower case.
	details    string
	retryAfter time.Duration
}

func (e *ServerError) Error() string {
	text := fmt.Sprintf("HTTP %d: %q", e.Status, e.Message)
	switch {
	case e.Status == http.StatusUnauthorized:
		return text + "; check OPENAI_API_KEY"
	case e.Status == http.StatusNotFound, e.lacksModel():
		return fmt.Sprintf("%s; check the model's name (DAGRUN_MODEL or %s) and the base URL, which usually ends in /v1", text, modelOption)
	case e.Status/100 == 3:
		return text + "; redirects are not followed, so give the final address as the base URL"
	case e.overflow():
		return text + "; give the server a larger context, or offer fewer tools"
	}
	return text
}

func (e *ServerError) mentions(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(e.details, word) })
}

func (e *ServerError) refused() bool {
	return e.Status == http.StatusBadRequest || e.Status == http.StatusUnprocessableEntity
}

func (e *ServerError) overflow() bool {
	return e.mentions("context_size", "context size", "context_length", "context length", "context window", "prompt is too long")
}

// unexplained reports whether the server refused the request for what may be its form.
func (e *ServerError) unexplained() bool {
	return e.refused() && !e.overflow() && !e.lacksModel() && !e.mentions("api key", "api_key", "credit balance", "content_filter", "content_policy")
}

func (e *ServerError) lacksModel() bool {
	return e.refused() && e.mentions("model is required", "model parameter")
}

func (e *ServerError) blamesTools() bool { return e.mentions("tool", "function") }

func (e *ServerError) blamesEffort() bool {
	return e.mentions("reasoning_effort", "reasoning effort", "reasoning.effort", "reasoningeffort", "support thinking")
}

// overRateLimit reports whether this one request is more than the account may use in a minute.
func (e *ServerError) overRateLimit() bool {
	return e.mentions("request too large") && e.mentions("tokens per min")
}

func (e *ServerError) rateLimited() bool {
	return e.Status == http.StatusTooManyRequests || e.Status >= 500 && e.mentions("overloaded")
}

func (e *ServerError) transient() bool {
	if e.Status == http.StatusTooManyRequests {
		return !e.overRateLimit() &&
			!e.mentions("insufficient_quota", "spend_limit", "spend limit", "spending limit", "billing_hard_limit", "perday", "per-day")
	}
	return e.Status == http.StatusRequestTimeout || e.Status == http.StatusConflict || e.Status >= 500
}

const maxErrorRunes = 600

// serverError returns the error that a response, or one event of a stream, holds; or nil.
func (c *Client) serverError(response *http.Response, body []byte) error {
	status := response.StatusCode
	body, found := findError(body)
	if !found && status/100 == 2 {
		return nil
	}
	message, code := readError(body)
	if status/100 == 2 {
		status = http.StatusBadGateway
		if code >= 400 && code < 600 {
			status = code
		}
	}
	details := strings.ToLower(string(body))
	return &ServerError{
		Status:     status,
		Message:    fmt.Sprintf("%.*s", maxErrorRunes, c.Mask(cmp.Or(message, http.StatusText(status)))),
		details:    details,
		retryAfter: retryAfter(response.Header, details),
	}
}

// findError returns the "error" in a body, or else the body.
func findError(body []byte) ([]byte, bool) {
	type holder struct {
		Error   jsontext.Value `json:"error"`
		Choices []holder       `json:"choices"` // OpenRouter, when a provider fails in mid-reply
	}
	var holders []holder // Gemini sends a list
	if one := (holder{}); json.Unmarshal(body, &one) == nil {
		holders = append([]holder{one}, one.Choices...)
	} else {
		_ = json.Unmarshal(body, &holders)
	}
	for _, h := range holders {
		if kind := h.Error.Kind(); kind == '{' || kind == '"' {
			return h.Error, true
		}
	}
	return body, false
}

// readError returns an error's message, followed by that of the provider behind a router. What is in no known form is shown as it came.
func readError(body []byte) (message string, code int) {
	var report struct {
		Message  string `json:"message"`
		Code     any    `json:"code"`
		Metadata struct {
			Raw jsontext.Value `json:"raw"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(body, &report)
	message = cmp.Or(report.Message, strings.TrimSpace(unquoted(body)))
	if raw := unquoted(report.Metadata.Raw); raw != "" {
		inner, _ := findError([]byte(raw))
		provider, _ := readError(inner)
		message += ": " + provider
	}
	number, _ := report.Code.(float64)
	return message, int(number)
}
