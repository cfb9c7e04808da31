package llm

import (
	"bufio"
	"bytes"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/sashabaranov/go-openai"
)

// Do is go-openai's HTTP client. It adds the fields that go-openai drops from a request,
// and normalises the responses that go-openai would misread.
func (x *exchange) Do(request *http.Request) (*http.Response, error) {
	// Azure takes its API version in the query.
	request.URL.User, request.URL.RawQuery = x.client.base.User, x.client.base.RawQuery
	request, err := x.amend(request)
	if err != nil {
		return nil, err
	}
	response, err := x.client.http.Do(request)
	if err != nil {
		return nil, err
	}
	body := response.Body
	reader, err := x.normalize(response, wantsStream(request))
	if err != nil {
		body.Close()
		return nil, err
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{reader, body}
	return response, nil
}

func wantsStream(request *http.Request) bool {
	return request.Header.Get("Accept") == "text/event-stream"
}

// amend adds the server's own fields of earlier replies, and the temperature, which go-openai leaves out when it is 0.
// It adds the model too: given a name that it knows, go-openai would refuse requests that the server should judge.
func (x *exchange) amend(request *http.Request) (*http.Request, error) {
	var body struct {
		Rest        rawObject    `json:",embed"`
		Model       string       `json:"model"`
		Temperature *float64     `json:"temperature,omitzero"`
		Messages    []rawMessage `json:"messages"`
	}
	if err := json.UnmarshalRead(request.Body, &body, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, err
	}
	if !x.dialect.noTemperature {
		body.Temperature = x.client.config.Temperature
	}
	body.Model = x.client.ModelFor(x.request.Role)
	for i, message := range x.sent {
		if err := x.echo(message, &body.Messages[i]); err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(body, json.Deterministic(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return nil, err
	}
	amended, err := http.NewRequestWithContext(request.Context(), request.Method, request.URL.String(), bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	amended.Header = request.Header
	// llama.cpp drops the connection after a stream without saying so, which would fail the next request.
	if amended.Close = wantsStream(request); amended.Close {
		amended.Header.Del("Connection")
	}
	return amended, nil
}

// normalize returns the body in the form that was asked for, or the error that it holds.
func (x *exchange) normalize(response *http.Response, stream bool) (io.Reader, error) {
	body := bufio.NewReader(limitedReader{http.MaxBytesReader(nil, response.Body, maxResponseBytes)})
	if stream && response.StatusCode == http.StatusOK && startsAsEvents(body) {
		return &eventReader{lines: body, check: func(data []byte) error { return x.client.serverError(response, data) }}, nil
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	if err := x.client.serverError(response, data); err != nil {
		return nil, err
	}
	var whole openai.ChatCompletionResponse
	// go-openai's types are written for encoding/json.
	err = jsonv1.NewDecoder(bytes.NewReader(data)).Decode(&whole)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errBroken
	}
	if err != nil || len(whole.Choices) == 0 {
		return nil, fmt.Errorf("the response is not a chat completion, so check the base URL: %.200q", x.client.Mask(string(data)))
	}
	if stream {
		chunk, err := jsonv1.Marshal(asChunk(whole))
		return bytes.NewReader(event(chunk)), err
	}
	x.extra = readExtraFields(data)
	return bytes.NewReader(data), nil
}

// startsAsEvents looks at the body, since servers are careless with Content-Type.
func startsAsEvents(body *bufio.Reader) bool {
	for {
		r, _, err := body.ReadRune()
		if err != nil {
			return true // reading on gives the error again
		}
		if !unicode.IsSpace(r) {
			return body.UnreadRune() == nil && r != '{' && r != '[' && r != '<'
		}
	}
}

type limitedReader struct{ io.Reader }

func (r limitedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		err = errTooLarge
	}
	return n, err
}

// eventReader passes on the data lines of a stream, and turns an error among them into its own.
type eventReader struct {
	lines   *bufio.Reader
	check   func(data []byte) error
	pending []byte
}

func (r *eventReader) Read(p []byte) (int, error) {
	for len(r.pending) == 0 {
		line, err := r.lines.ReadBytes('\n')
		field, data, _ := bytes.Cut(line, []byte(":"))
		data = bytes.TrimSpace(data)
		// The last event need not end in a newline, but half of one is of no use.
		if err != nil && (len(data) == 0 || !jsontext.Value(data).IsValid()) {
			return 0, err
		}
		if string(field) == "error" { // llama.cpp
			data = fmt.Appendf(nil, `{"error":%s}`, data)
		} else if string(field) != "data" || len(data) == 0 {
			continue
		}
		if err := r.check(data); err != nil {
			return 0, err
		}
		r.pending = event(data)
	}
	n := copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

func event(data []byte) []byte { return slices.Concat([]byte("data: "), data, []byte("\n")) }
