package llm

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

// Each test here imitates a demand of a hosted server.

const finalAnswer = `{"found":12345678901234567891}`

// looksUp is a model that calls the tool "look" in whichever way it is offered, and then answers.
func looksUp(r modeltest.Request) modeltest.Reply {
	switch seen, prompted := strings.Contains(r.Text(), "saw "), strings.Contains(r.Text(), "- look: "); {
	case r.Tools != nil && !seen:
		return modeltest.Calls(modeltest.Call{Name: "look", Args: finalAnswer})
	case prompted && !seen:
		return modeltest.Text(`{"tool_calls":[{"name":"look","arguments":` + finalAnswer + `}],"answer":null}`)
	case prompted:
		return modeltest.Text(`{"tool_calls":[],"answer":` + finalAnswer + `}`)
	}
	return modeltest.Text(finalAnswer)
}

func lookBox() Toolbox {
	return Toolbox{
		Tools: map[string]plan.Tool{"look": {Description: "Look."}}, Rounds: 3,
		Call: func(_ context.Context, _ string, args jsontext.Value) (string, error) {
			return "saw " + string(args), nil
		},
	}
}

// demanding is looksUp behind a server that refuses the requests for which refuses is true.
func demanding(t *testing.T, refusal modeltest.Reply, refuses func(modeltest.Request) bool) *modeltest.Server {
	return modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		if refuses(r) {
			return refusal
		}
		return looksUp(r)
	})
}

// wantLookUp returns the last request.
func wantLookUp(t *testing.T, client *Client, server *modeltest.Server, box Toolbox) modeltest.Request {
	t.Helper()
	text, _, err := client.Converse(t.Context(), Step, question().Messages, box)
	requests := server.Requests()
	last := requests[len(requests)-1]
	if text != finalAnswer || err != nil || !strings.Contains(last.Text(), "saw "+finalAnswer) {
		t.Fatalf("got %q, %v after %s", text, err, last.Body)
	}
	return last
}

type warnings struct {
	mu    sync.Mutex
	texts []string
}

func (w *warnings) add(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.texts = append(w.texts, text)
}

func (w *warnings) wantOne(t *testing.T, part string) {
	t.Helper()
	if len(w.texts) != 1 || !strings.Contains(w.texts[0], part) {
		t.Errorf("the warnings are %q, want one with %q", w.texts, part)
	}
}

const (
	noEffort      = `"reasoning_effort":"none"`
	effortOrTools = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Set reasoning_effort to 'none'."
)

func TestToolsThatNeedReasoningOff(t *testing.T) {
	server := demanding(t, modeltest.Fail(400, effortOrTools), func(r modeltest.Request) bool {
		return r.Tools != nil && !strings.Contains(r.Body, noEffort)
	})
	var warned warnings
	client := connect(t, server.URL, Config{Model: "gpt-5.6", Warn: warned.add})
	if last := wantLookUp(t, client, server, lookBox()); last.Tools == nil || len(server.Requests()) != 3 {
		t.Errorf("%d requests, ending with %s", len(server.Requests()), last.Body)
	}
	warned.wantOne(t, lostReasoning)
	_, err := client.Complete(t.Context(), structured())
	if must.Pass(t, err); strings.Contains(server.Requests()[3].Body, "reasoning_effort") {
		t.Error("a request without tools lost its reasoning too")
	}

	last := wantLookUp(t, connect(t, server.URL, Config{ReasoningEffort: "high"}), server, lookBox())
	if !strings.Contains(last.Body, `"reasoning_effort":"high"`) {
		t.Errorf("the user's effort was given up: %s", last.Body)
	}
}

func TestToolsThatNeedAnotherAPI(t *testing.T) {
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		switch {
		case strings.Contains(r.Body, noEffort):
			return modeltest.Fail(400, "Unsupported value: 'reasoning_effort' does not support 'none' with this model.")
		case r.Tools != nil:
			return modeltest.Fail(400, effortOrTools)
		}
		return looksUp(r)
	})
	var warned warnings
	// go-openai would refuse tools for this name without asking the server.
	last := wantLookUp(t, connect(t, server.URL, Config{Model: "gpt-6-astra", Warn: warned.add}), server, lookBox())
	if warned.wantOne(t, lostTools); last.Model != "gpt-6-astra" || last.Schema == nil {
		t.Errorf("sent %s", last.Body)
	}
}

func TestServersWithoutToolCalls(t *testing.T) {
	for name, refusal := range map[string]modeltest.Reply{
		"Ollama":      modeltest.Fail(400, "gemma does not support tools"),
		"llama.cpp":   modeltest.Fail(500, "tools param requires --jinja flag"),
		"OpenRouter":  modeltest.Fail(404, "No endpoints found that support tool use."),
		"unexplained": modeltest.Fail(400, "Request contains an invalid argument."),
	} {
		t.Run(name, func(t *testing.T) {
			server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
				switch {
				case r.Tools != nil || strings.Contains(r.Body, `"role":"tool"`):
					return refusal
				case r.Schema != nil:
					return modeltest.Fail(400, "This response_format type is unavailable now")
				}
				return looksUp(r)
			})
			client := connect(t, server.URL, Config{})
			wantLookUp(t, client, server, lookBox())
			first := len(server.Requests())
			if wantLookUp(t, client, server, lookBox()); len(server.Requests()) != first+2 {
				t.Error("the refusals were not remembered")
			}
		})
	}
}

func TestServerThatIgnoresTools(t *testing.T) {
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		if !strings.Contains(r.Text(), "- look: ") {
			return modeltest.Text("I have no way to look.")
		}
		return looksUp(r)
	})
	wantLookUp(t, connect(t, server.URL, Config{ToolsInPrompt: true}), server, lookBox())
	box := lookBox()
	box.Answer = structured().Schema
	wantLookUp(t, connect(t, server.URL, Config{}), server, box)
}

func TestCallsThatTheServerLeftAsText(t *testing.T) {
	const call = `{"name":"look","arguments":` + finalAnswer + `}`
	for text, calls := range map[string]int{
		"<tool_call>\n" + call + "\n</tool_call>\n<tool_call>" + call + "</tool_call>": 2,
		"<|tool_call|>[" + call + ", " + call + "]":                                    2,
		"[TOOL_CALLS] [" + call + "]":                                                  1,
		"```json\n" + strings.Replace(call, "arguments", "parameters", 1) + "\n```":    1,
		"The log holds " + call:                                                        0,
		strings.Replace(call, "look", "other", 1):                                      0,
	} {
		client, server := scripted(t, Config{}, modeltest.Text(text), modeltest.Text(finalAnswer))
		_, _, err := client.Converse(t.Context(), Step, question().Messages, lookBox())
		requests := server.Requests()
		if made := strings.Count(requests[len(requests)-1].Text(), "saw "+finalAnswer); err != nil || made != calls {
			t.Errorf("%s: %d calls, %v; want %d", text, made, err, calls)
		}
	}
}

func TestMoreToolsThanAServerTakes(t *testing.T) {
	server := demanding(t, modeltest.Fail(400, "Invalid 'tools': array too long. Expected an array with maximum length 128."),
		func(r modeltest.Request) bool { return len(r.Tools) > 128 })
	client, box := connect(t, server.URL, Config{}), lookBox()
	for i := range 140 {
		box.Tools[fmt.Sprint("a", i)] = plan.Tool{}
	}
	if last := wantLookUp(t, client, server, box); strings.Count(last.Text(), "\n- ") != 141 {
		t.Errorf("some tools were left out of %s", last.Text())
	}
	if last := wantLookUp(t, client, server, lookBox()); last.Tools == nil {
		t.Error("a few tools are no longer offered natively")
	}
}

// thinking answers as looksUp does, with more fields in a message that calls tools.
func thinking(r modeltest.Request, fields string) modeltest.Reply {
	if reply := looksUp(r); reply.Calls == nil {
		return reply
	}
	return raw(200, `{"choices":[{"message":{"content":null,`+fields+
		`,"tool_calls":[{"id":"1","function":{"name":"look","arguments":`+fmt.Sprintf("%q", finalAnswer)+`}}]}}]}`)
}

func TestEveryFieldOfAReplyGoesBack(t *testing.T) {
	for _, field := range []string{
		`"reasoning_content":""`, `"reasoning_content":"hm"`,
		`"reasoning_details":[{"type":"reasoning.encrypted","data":"c2ln","index":0}]`, `"not_invented_yet":{"n":12345678901234567891}`,
	} {
		server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply { return thinking(r, field) })
		if last := wantLookUp(t, connect(t, server.URL, Config{}), server, lookBox()); !strings.Contains(last.Body, field) {
			t.Errorf("%s is not in %s", field, last.Body)
		}
	}
}

func TestReasoningThatMustGoBackThoughThereWasNone(t *testing.T) {
	server := demanding(t, modeltest.Fail(400, "The reasoning_content in the thinking mode must be passed back to the API."),
		func(r modeltest.Request) bool {
			return strings.Count(r.Body, `"role":"assistant"`) != strings.Count(r.Body, `"reasoning_content":""`)
		})
	if last := wantLookUp(t, connect(t, server.URL, Config{}), server, lookBox()); last.Tools == nil {
		t.Errorf("sent %s", last.Body)
	}
}

func TestServerThatRefusesItsOwnFields(t *testing.T) {
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		if strings.Contains(r.Body, `"reasoning"`) {
			return modeltest.Fail(400, "messages.1: property 'reasoning' is unsupported")
		}
		return thinking(r, `"reasoning":"hm"`)
	})
	if last := wantLookUp(t, connect(t, server.URL, Config{}), server, lookBox()); last.Tools == nil {
		t.Errorf("sent %s", last.Body)
	}
}

func TestProvidersErrorIsShown(t *testing.T) {
	const routed = `{"message":"Provider returned error","code":403,"metadata":{"raw":%q}}`
	for _, reply := range []modeltest.Reply{
		raw(403, fmt.Sprintf(`{"error":`+routed+`}`, "wrong region")),
		raw(200, fmt.Sprintf(`{"error":`+routed+`}`, `{"error":{"message":"wrong region"}}`)),
		raw(200, fmt.Sprintf(`{"choices":[{"finish_reason":"error","error":`+routed+`}]}`, "wrong region")),
	} {
		client, _ := scripted(t, Config{}, reply)
		_, err := client.Complete(t.Context(), question())
		wantError(t, err, `HTTP 403: "Provider returned error: wrong region"`)
	}
}

func TestChoicesThatShareTheirFirstKey(t *testing.T) {
	task := func(key string, values ...any) *jsonschema.Schema {
		keys := []string{"id", key}
		return &jsonschema.Schema{
			Type: "object", Required: keys, PropertyOrder: keys,
			Properties: map[string]*jsonschema.Schema{"id": {Type: "string"}, key: {Type: "string", Enum: values}},
		}
	}
	const want = `{"task":{"id":"\"_dagrun_run\": true,","tool":"git.log"}}`
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		if strings.Contains(string(r.Schema), `"properties":{"id"`) || strings.Contains(string(r.Schema), `"required":["id"`) {
			return modeltest.Fail(400, "Invalid schema: Objects provided via 'anyOf' must not share identical first keys.")
		}
		return modeltest.Text(strings.Replace(want, `{"id"`, `{"_dagrun_git_log" : true,"id"`, 1))
	})
	var warned warnings
	var seen strings.Builder
	client, request := connect(t, server.URL, Config{Warn: warned.add}), streamed(&seen)
	request.Schema = &Schema{Name: "plan", Root: &jsonschema.Schema{
		Type: "object", Defs: map[string]*jsonschema.Schema{"script": task("run")},
		Properties: map[string]*jsonschema.Schema{
			"task": {AnyOf: []*jsonschema.Schema{task("tool", "git.log"), task("tool", "git_log"), {Ref: "#/$defs/script"}, {Type: "null"}}},
		},
	}}
	before, _ := json.Marshal(request.Schema.Root)
	if text, err := client.Complete(t.Context(), request); text != want || seen.String() != want || err != nil {
		t.Errorf("got %s, %v, and streamed %s", text, err, &seen)
	}
	for _, marker := range []string{"_dagrun_git_log", "_dagrun_git_log_1", "_dagrun_run"} {
		if sent := string(server.Requests()[1].Schema); strings.Count(sent, `"properties":{"`+marker+`"`) != 1 {
			t.Errorf("no choice starts with %s in %s", marker, sent)
		}
	}
	if after, _ := json.Marshal(request.Schema.Root); string(after) != string(before) || warned.texts != nil {
		t.Errorf("the caller's schema is now %s, and the warnings are %q", after, warned.texts)
	}
}

func TestMarkersAreDroppedWhereverAStreamIsCut(t *testing.T) {
	const reply, want = `[{ "_dagrun_a-1": false ,"_id":"_"},{"_dagrun_b":true,"x":"y"}]`, `[{ "_id":"_"},{"x":"y"}]`
	for cut := range len(reply) {
		var filter markerFilter
		if got := filter.pass(reply[:cut]) + filter.pass(reply[cut:]); got != want {
			t.Errorf("cut at %d: got %s", cut, got)
		}
	}
}

func TestUnexplainedRefusalOfASchema(t *testing.T) {
	server := demanding(t, raw(400, `[{"error":{"code":400,"message":"Request contains an invalid argument.","status":"INVALID_ARGUMENT"}}]`),
		func(r modeltest.Request) bool { return r.Kind == modeltest.Plan })
	var warned warnings
	client, small := connect(t, server.URL, Config{Warn: warned.add}), structured()
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if _, err := client.Complete(t.Context(), structured()); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	warned.wantOne(t, lostSchema+`: HTTP 400: "Request contains an invalid argument."`)
	first := len(server.Requests())
	small.Schema.Name = "verdict"
	for _, request := range []Request{structured(), small} {
		_, err := client.Complete(t.Context(), request)
		must.Pass(t, err)
	}
	if later := server.Requests()[first:]; len(later) != 2 || !strings.Contains(string(later[1].Schema), "maxItems") {
		t.Errorf("the step down was not kept to its kind of request: %+v", later)
	}
}

func TestRefusalThatNoStepDownCuresIsNotRemembered(t *testing.T) {
	refusal := modeltest.Fail(400, "no")
	var warned warnings
	client, server := scripted(t, Config{Warn: warned.add}, refusal, refusal, refusal, refusal, modeltest.Text("hello"))
	_, err := client.Complete(t.Context(), structured())
	wantError(t, err, `HTTP 400: "no"`)
	if wantHello(t, client, structured()); server.Requests()[4].Schema == nil || warned.texts != nil {
		t.Errorf("sent %s, and warned %q", server.Requests()[4].Body, warned.texts)
	}
}

func TestReplyLimitLeavesRoomForReasoning(t *testing.T) {
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		var sent struct {
			Limit int `json:"max_tokens"`
		}
		if json.Unmarshal([]byte(r.Body), &sent) != nil || sent.Limit < 25_000 {
			return modeltest.Reply{Finish: "length"}
		}
		return modeltest.Text("hello")
	})
	wantHello(t, connect(t, server.URL, Config{}), question())
	_, err := connect(t, server.URL, Config{MaxReplyTokens: 1000}).Complete(t.Context(), question())
	wantError(t, err, "raise Config.MaxReplyTokens")
}

func TestRateLimitIsWaitedOut(t *testing.T) {
	const retryInfo = `[{"error":{"code":429,"message":"quota","details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":%q}]}}]`
	for name, test := range map[string]struct {
		body            string
		lasts, deadline time.Duration
		requests        int // if the body decides them
		failure         string
	}{
		"a delay in the body":    {body: fmt.Sprintf(retryInfo, "41s"), lasts: 41 * time.Second, requests: 2},
		"a delay in words":       {body: `{"error":{"message":"Please try again in 1m2.5s."}}`, lasts: 62500 * time.Millisecond, requests: 2},
		"a delay that is short":  {body: fmt.Sprintf(retryInfo, "1s"), lasts: time.Minute, requests: 9},
		"no delay":               {body: `{"error":"slow down"}`, lasts: 2 * time.Minute},
		"no end":                 {body: `{"error":"slow down"}`, lasts: time.Hour, failure: `HTTP 429: "slow down"`},
		"too long a delay":       {body: fmt.Sprintf(retryInfo, "900s"), lasts: time.Hour, requests: 1, failure: "15m0s would make the wait longer"},
		"beyond the run's limit": {body: fmt.Sprintf(retryInfo, "41s"), lasts: time.Hour, deadline: time.Minute, requests: 2, failure: "no time left"},
		"a day's quota":          {body: `{"error":{"message":"RequestsPerDay"}}`, lasts: time.Hour, requests: 1, failure: "RequestsPerDay"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, ctx := time.Now(), t.Context()
			client := inBubble(t, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				body := wholeReply
				if time.Since(start) < test.lasts {
					w.WriteHeader(http.StatusTooManyRequests)
					body = test.body
				}
				_, _ = io.WriteString(w, body)
			})
			if test.deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, test.deadline)
				defer cancel()
			}
			_, err := client.Complete(ctx, question())
			took, made := time.Since(start), client.Usage().Calls
			if (err == nil) != (test.failure == "") || !strings.Contains(fmt.Sprint(err), test.failure) ||
				took > defaultTimeout || test.requests > 0 && made != test.requests {
				t.Errorf("%s: %v after %s and %d requests", name, err, took, made)
			}
		})
	}
}

func TestBudgetSpentOnRetriesNamesTheirCause(t *testing.T) {
	client, _ := scripted(t, Config{MaxCalls: 1}, modeltest.Fail(429, "slow down"))
	_, err := client.Complete(t.Context(), question())
	must.Fail(t, err, "Config.MaxCalls", "slow down")
}
