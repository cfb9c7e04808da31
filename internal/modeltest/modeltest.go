// Package modeltest is a scripted OpenAI-compatible server for tests.
package modeltest

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Kind is what a request asks for.
type Kind string

// The kinds of request.
const (
	Plan    Kind = "plan"
	Split   Kind = "split"
	Repair  Kind = "repair"
	Step    Kind = "step"
	Verdict Kind = "verdict"
	Answer  Kind = "answer"
)

// Request is one chat completion request.
type Request struct {
	Kind     Kind
	Model    string
	Messages []Message
	// Tools are the names of the functions offered.
	Tools  []string
	Schema jsontext.Value
	Stream bool
	Header http.Header
	Body   string
}

// Message is one turn of a Request.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Text is the content of all the messages.
func (r Request) Text() string {
	var text strings.Builder
	for _, m := range r.Messages {
		text.WriteString(m.Content + "\n")
	}
	return text.String()
}

// Last is the final message.
func (r Request) Last() Message { return r.Messages[len(r.Messages)-1] }

// Server answers on loopback until its test ends.
type Server struct {
	// URL is the base URL, as OPENAI_BASE_URL takes it.
	URL string

	mu       sync.Mutex
	requests []Request
}

// New starts a server. It calls script for each request, concurrently if they overlap.
func New(t interface{ Cleanup(func()) }, script func(Request) Reply) *Server {
	s := &Server{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, err := parse(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		s.requests = append(s.requests, request)
		s.mu.Unlock()
		script(request).write(w, r, request.Stream)
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/v1"
	return s
}

// Sequence starts a server that gives these replies in order. One request too many fails the test.
func Sequence(t testing.TB, replies ...Reply) *Server {
	var mu sync.Mutex
	return New(t, func(r Request) Reply {
		mu.Lock()
		defer mu.Unlock()
		if len(replies) == 0 {
			t.Errorf("unexpected %s request, ending: %s", r.Kind, r.Last().Content)
			return Fail(http.StatusGone, "the script has no more replies")
		}
		reply := replies[0]
		replies = replies[1:]
		return reply
	})
}

// Requests returns the requests so far: those of the given kinds, or all.
func (s *Server) Requests(kinds ...Kind) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, r.Kind)
	})
}

func parse(r *http.Request) (Request, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Request{}, err
	}
	var wire struct {
		Model    string    `json:"model"`
		Messages []Message `json:"messages"`
		Stream   bool      `json:"stream"`
		Tools    []struct {
			Function function `json:"function"`
		} `json:"tools"`
		Format struct {
			Schema struct {
				Name   Kind           `json:"name"`
				Schema jsontext.Value `json:"schema"`
			} `json:"json_schema"`
		} `json:"response_format"`
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	request := Request{
		Kind: cmp.Or(wire.Format.Schema.Name, Answer), Model: wire.Model, Messages: wire.Messages,
		Schema: wire.Format.Schema.Schema, Stream: wire.Stream, Header: r.Header, Body: string(body),
	}
	for _, tool := range wire.Tools {
		request.Kind = Step
		request.Tools = append(request.Tools, tool.Function.Name)
	}
	// A request with tools has no schema to name it, so the keys that its instructions ask for must.
	switch {
	case request.Tools == nil:
	case strings.Contains(request.Messages[0].Content, `"decision"`):
		request.Kind = Repair
	case strings.Contains(request.Text(), "The task to split"):
		request.Kind = Split
	case strings.Contains(request.Messages[0].Content, `"impossible"`):
		request.Kind = Plan
	}
	return request, nil
}
