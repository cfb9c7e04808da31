package llm

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/internal/modeltest"
)

func connect(t *testing.T, url string, config Config) *Client {
	t.Helper()
	config.BaseURL = url
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func scripted(t *testing.T, config Config, replies ...modeltest.Reply) (*Client, *modeltest.Server) {
	t.Helper()
	server := modeltest.Sequence(t, replies...)
	return connect(t, server.URL, config), server
}

// inBubble serves over in-memory pipes, so that a synctest clock can pass the waits.
func inBubble(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	listener := pipeListener(make(chan net.Conn))
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	client := connect(t, "http://127.0.0.1/v1", Config{})
	client.http.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener <- far
		return near, nil
	}}
	return client
}

type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func raw(status int, body string) modeltest.Reply {
	return modeltest.Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}}
}

const (
	wholeReply = `{"choices":[{"message":{"content":"hello"},"finish_reason":"stop"}]}`
	firstEvent = "data: {\"choices\":[{\"delta\":{\"content\":\"hel\"}}]}\n\n"
	lastEvent  = "data: {\"choices\":[{\"delta\":{\"content\":\"lo\"},\"finish_reason\":\"stop\"}]}\n\n"
)

func question() Request { return Request{Role: Plan, Messages: []Message{User("Say hello in JSON.")}} }

func structured() Request {
	request := question()
	request.Schema = &Schema{Name: "plan", Root: &jsonschema.Schema{
		Type:          "object",
		Properties:    map[string]*jsonschema.Schema{"tool": {Type: "string"}, "args": {Type: "array", MaxItems: new(3)}},
		PropertyOrder: []string{"tool", "args"},
	}}
	return request
}

func streamed(into *strings.Builder) Request {
	request := question()
	request.OnText = func(delta string) error {
		into.WriteString(delta)
		return nil
	}
	return request
}

func wantHello(t *testing.T, client *Client, request Request) {
	t.Helper()
	if text, err := client.Complete(t.Context(), request); text != "hello" || err != nil {
		t.Fatalf("got %q, %v; want hello", text, err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}
