package llm

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"example.com/dagrun/internal/modeltest"
)

func TestRequestForm(t *testing.T) {
	for name, test := range map[string]struct {
		config    Config
		has, lack string
	}{
		"no temperature unless asked": {Config{}, `"strict":true`, "temperature"},
		"temperature zero":            {Config{Temperature: new(0.0)}, `"temperature":0`, "stream_options"},
		"the limit that Ollama obeys": {Config{Model: "llama3"}, `"max_tokens":32768`, "max_completion_tokens"},
		"reasoning models":            {Config{Model: "o3", Temperature: new(0.5)}, `"max_completion_tokens":32768`, `"max_tokens"`},
		"properties keep their order": {Config{}, `{"tool":{"type":"string"},"args":`, "json_object"},
	} {
		client, server := scripted(t, test.config, modeltest.Text("hello"))
		wantHello(t, client, structured())
		if body := server.Requests()[0].Body; !strings.Contains(body, test.has) || strings.Contains(body, test.lack) {
			t.Errorf("%s: sent %s", name, body)
		}
	}
}

func TestRefusedFeatureIsGivenUpAndRemembered(t *testing.T) {
	for _, test := range []struct {
		status        int
		refusal, sent string
	}{
		{400, "response_format.json_schema is not supported", "json_schema"},
		{400, "'response_format' is not supported", "response_format"},
		{400, "response_format.json_schema: for 'array' type, property 'maxItems' is not supported", "maxItems"},
		{500, "JSON schema conversion failed", "json_schema"},
		{400, "`temperature` is deprecated for this model", "temperature"},
		{400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", `"max_tokens"`},
		{400, "This model's maximum context length is 4096 tokens. However, you requested 16400 tokens (16 in the messages, 16384 in the completion).", `_tokens"`},
		{400, "max_tokens is too large: 32768. This model supports at most 16384 completion tokens.", `_tokens"`},
		{429, "Request too large for this model on tokens per min (TPM): Limit 30000, Requested 32790.", `_tokens"`},
		{400, "Unrecognized request argument supplied: reasoning_effort", "reasoning_effort"},
		{422, "Extra inputs are not permitted: stream_options", "stream_options"},
		{400, "Unsupported value: 'stream' does not support true with this model", `"stream":true`},
	} {
		server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
			if strings.Contains(r.Body, test.sent) {
				return modeltest.Fail(test.status, test.refusal)
			}
			return modeltest.Text("hello")
		})
		client := connect(t, server.URL, Config{Temperature: new(0.2), ReasoningEffort: "low"})
		var seen strings.Builder
		request := streamed(&seen)
		request.Schema = structured().Schema
		wantHello(t, client, request)
		first := len(server.Requests())
		wantHello(t, client, request)
		if first < 2 || len(server.Requests()) != first+1 || seen.String() != "hellohello" {
			t.Errorf("%s: %d requests, then %d; streamed %q", test.refusal, first, len(server.Requests()), seen.String())
		}
	}
}

func TestPassingErrorsAreRetried(t *testing.T) {
	for name, fault := range map[string]modeltest.Reply{
		"408":               modeltest.Fail(408, "slow"),
		"409":               modeltest.Fail(409, "conflict"),
		"429":               modeltest.Fail(429, "slow down"),
		"a full queue":      raw(503, `{"error":"busy"}`),
		"a proxy's page":    raw(502, "<html>Bad Gateway</html>"),
		"an error with 200": raw(200, `{"error":{"message":"upstream","code":502}}`),
	} {
		t.Run(name, func(t *testing.T) {
			client, _ := scripted(t, Config{}, fault, modeltest.Text("hello"), fault, modeltest.Text("hello"))
			wantHello(t, client, question())
			wantHello(t, client, streamed(new(strings.Builder)))
		})
	}
}

func TestFinalErrors(t *testing.T) {
	for want, reply := range map[string]modeltest.Reply{
		`HTTP 429: "no credit"`:        raw(429, `{"error":{"message":"no credit","code":"insufficient_quota"}}`),
		`HTTP 400: "bad argument"`:     raw(400, `[{"error":{"code":400,"message":"bad argument"}}]`),
		`HTTP 402: "pay"`:              raw(200, `{"error":{"message":"pay","code":402}}`),
		`HTTP 403: "\x1b[2Jno"`:        raw(403, `{"error":"\u001b[2Jno"}`),
		"usually ends in /v1":          raw(404, "404 page not found"),
		"DAGRUN_MODEL":                 modeltest.Fail(400, "model is required"),
		"a larger context":             raw(400, `{"error":{"message":"too long","type":"exceed_context_size_error"}}`),
		"is not a chat completion":     raw(200, "<html>welcome</html>"),
		`base URL: "{\"choices\":[]}"`: raw(200, `{"choices":[]}`),
		`refused: "I will not"`:        raw(200, `{"choices":[{"message":{"content":null,"refusal":"I will not"},"finish_reason":"stop"}]}`),
		`refused: "so"`:                {Text: "so", Finish: "content_filter"},
		"cut off at its length limit":  {Text: `{"tasks":[]}`, Finish: "length"},
	} {
		client, _ := scripted(t, Config{}, reply, reply)
		for _, request := range []Request{question(), streamed(new(strings.Builder))} {
			_, err := client.Complete(t.Context(), request)
			wantError(t, err, want)
		}
	}
}

func TestRetriesAreBounded(t *testing.T) {
	server := modeltest.New(t, func(modeltest.Request) modeltest.Reply { return modeltest.Fail(500, "down") })
	_, err := connect(t, server.URL, Config{}).Complete(t.Context(), question())
	if failure, ok := errors.AsType[*ServerError](err); !ok || failure.Status != 500 || len(server.Requests()) != 1+maxRetries {
		t.Errorf("%v after %d requests", err, len(server.Requests()))
	}
}

func TestStreamForms(t *testing.T) {
	for name, body := range map[string]string{
		"plain JSON":       "\n \n" + wholeReply,
		"content in parts": `{"choices":[{"message":{"content":[{"type":"text","text":"hel"},{"type":"text","text":"lo"}]}}]}`,
		"keep-alives":      strings.Repeat(": PROCESSING\n\n", 1000) + firstEvent + lastEvent + "data: [DONE]\n\n",
		"CRLF, no space":   strings.NewReplacer("\n", "\r\n", "data: ", "event: chunk\r\ndata:").Replace(firstEvent + lastEvent),
		"no last newline":  firstEvent + strings.TrimSpace(lastEvent),
		"a think block":    strings.Replace(firstEvent, "hel", "<thi", 1) + strings.Replace(firstEvent, "hel", `nk>hm</think>\nhel`, 1) + lastEvent,
	} {
		t.Run(name, func(t *testing.T) {
			client, _ := scripted(t, Config{}, raw(200, body))
			var seen strings.Builder
			wantHello(t, client, streamed(&seen))
			if seen.String() != "hello" {
				t.Errorf("streamed %q", seen.String())
			}
		})
	}
}

func TestBrokenStreamIsNeverAReply(t *testing.T) {
	for _, test := range []struct{ end, want string }{
		{"", "broke off"},
		{"data: [DONE]\n\n", "broke off"},
		{`data: {"choices":[{"del`, "broke off"},
		{strings.Replace(lastEvent, "stop", "error", 1), "broke off"},
		{": alive\n\n" + `data: {"id":"1","error":{"message":"provider died"}}` + "\n\n", "provider died"},
		{`error: {"message":"slot lost","code":500}` + "\n\n", "slot lost"},
	} {
		client, _ := scripted(t, Config{}, raw(200, firstEvent+test.end))
		_, err := client.Complete(t.Context(), streamed(new(strings.Builder)))
		wantError(t, err, test.want)
	}
}

func TestConnectionIsNotReusedAfterAStream(t *testing.T) {
	client, server := scripted(t, Config{}, modeltest.Text("hello"))
	wantHello(t, client, streamed(new(strings.Builder)))
	if header := server.Requests()[0].Header; header.Get("Connection") != "close" {
		t.Errorf("sent %v", header)
	}
}

func TestReplySizeIsLimited(t *testing.T) {
	client, _ := scripted(t, Config{}, raw(200, `{"a":"`+strings.Repeat("x", maxResponseBytes)), raw(200, "data: "+strings.Repeat("x", maxResponseBytes)))
	for _, request := range []Request{question(), streamed(new(strings.Builder))} {
		_, err := client.Complete(t.Context(), request)
		wantError(t, err, "larger than the limit")
	}
}

func TestSilentlyCutPromptIsNoticed(t *testing.T) {
	var log bytes.Buffer
	client, _ := scripted(t, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))},
		raw(200, `{"choices":[{"message":{"content":"hello"}}],"usage":{"prompt_tokens":4096,"completion_tokens":1}}`))
	wantHello(t, client, Request{Role: Plan, Messages: []Message{User(strings.Repeat("word ", 10_000))}})
	if !strings.Contains(log.String(), "cut the prompt short") {
		t.Errorf("logged %q", log.String())
	}
}
