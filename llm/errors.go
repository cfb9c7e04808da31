package llm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrTruncated is wrapped when a reply ran into a limit on its length. Such a reply is never used.
var ErrTruncated = errors.New("the model's reply was cut off at its length limit")

var (
	errTooLarge = fmt.Errorf("the reply is larger than the limit of %d MiB", MaxReplyBytes>>20)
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
	case e.Status == http.StatusNotFound, e.refused() && e.mentions("model is required", "model parameter"):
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
	return e.mentions("context_size", "context size", "context_length", "context length")
}

func (e *ServerError) transient() bool {
	if e.Status == http.StatusTooManyRequests {
		return !e.mentions("insufficient_quota", "spend_limit", "spend limit", "spending limit", "billing_hard_limit")
	}
	return e.Status == http.StatusRequestTimeout || e.Status == http.StatusConflict || e.Status >= 500
}

const maxErrorRunes = 600

// serverError returns the error that a response, or one event of a stream, holds; or nil.
func (c *Client) serverError(response *http.Response, body []byte) error {
	type envelope struct {
		Error jsontext.Value `json:"error"`
	}
	var outer envelope
	if list := []envelope(nil); json.Unmarshal(body, &outer) != nil && json.Unmarshal(body, &list) == nil && len(list) > 0 {
		outer = list[0] // Gemini
	}
	status := response.StatusCode
	if kind := outer.Error.Kind(); kind == '{' || kind == '"' {
		body = outer.Error
	} else if status/100 == 2 {
		return nil
	}
	var inner struct {
		Message string `json:"message"`
		Code    any    `json:"code"`
	}
	// What fits neither form, such as a proxy's page, is shown as it came.
	if json.Unmarshal(body, &inner) != nil {
		_ = json.Unmarshal(body, &inner.Message)
	}
	if status/100 == 2 {
		status = http.StatusBadGateway
		if code, ok := inner.Code.(float64); ok && code >= 400 && code < 600 {
			status = int(code)
		}
	}
	message := cmp.Or(inner.Message, strings.TrimSpace(string(body)), http.StatusText(status))
	return &ServerError{
		Status:     status,
		Message:    fmt.Sprintf("%.*s", maxErrorRunes, c.Mask(message)),
		details:    strings.ToLower(string(body)),
		retryAfter: retryAfter(response.Header),
	}
}

func retryAfter(header http.Header) time.Duration {
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil {
		return time.Duration(ms * float64(time.Millisecond))
	}
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil {
		return time.Duration(seconds * float64(time.Second))
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	return 0
}
