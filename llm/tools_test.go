package llm

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/sashabaranov/go-openai"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/plan"
)

func TestCallsOfARoundRunTogether(t *testing.T) {
	client, server := scripted(t, Config{},
		modeltest.Calls(
			modeltest.Call{Name: "git_log", Args: `{"n":1}`}, modeltest.Call{Name: "quiet"},
			modeltest.Call{Name: "invented", Args: "{}"}, modeltest.Call{Name: "quiet", Args: "{oops"}),
		modeltest.Text("done"))
	var both sync.WaitGroup
	both.Add(2)
	text, _, err := client.Converse(t.Context(), Step, question().Messages, Toolbox{
		Tools: map[string]plan.Tool{"git.log": {}, "quiet": {}}, Rounds: 1,
		Call: func(_ context.Context, tool string, args jsontext.Value) (string, error) {
			both.Done()
			both.Wait()
			if tool == "quiet" {
				return "", nil
			}
			return tool + string(args), nil
		},
	})
	if text != "done" || err != nil {
		t.Fatalf("got %q, %v", text, err)
	}
	second := server.Requests()[1]
	for i, want := range []string{`git.log{"n":1}`, "(empty)", "The tools are: git_log, quiet.", "not valid JSON"} {
		if got := second.Messages[2+i]; got.Role != "tool" || !strings.Contains(got.Content, want) {
			t.Errorf("result %d is %+v, want %q", i, got, want)
		}
	}
	if second.Stream || strings.Contains(second.Body, "oops") {
		t.Errorf("sent %s", second.Body)
	}
}

func TestARoundWithAnEditRunsInOrder(t *testing.T) {
	tools := map[string]plan.Tool{"edit": {}, "test": {}}
	calls := []openai.ToolCall{{Function: openai.FunctionCall{Name: "edit"}}, {Function: openai.FunctionCall{Name: "test"}}}
	synctest.Test(t, func(t *testing.T) {
		var edited atomic.Bool
		box := Toolbox{Tools: tools, Edits: []string{"edit"}, Call: func(_ context.Context, tool string, _ jsontext.Value) (string, error) {
			if tool == "edit" {
				time.Sleep(time.Second)
				edited.Store(true)
			}
			return strconv.FormatBool(edited.Load()), nil
		}}
		if results, err := box.answer(t.Context(), calls, nil, 0); err != nil || results[1].text != "true" {
			t.Errorf("the test saw %+v, %v", results[1], err)
		}
	})
}

func TestSignatureAndMissingIDGoBack(t *testing.T) {
	client, server := scripted(t, Config{Mask: strings.NewReplacer("hunter2", "***").Replace},
		raw(200, `{"choices":[{"message":{"tool_calls":[{"function":{"name":"a","arguments":"{\"p\":\"hunter2\"}"},"extra_content":{"google":{"thought_signature":"sig"}}}]}}]}`),
		modeltest.Text("done"))
	_, _, err := client.Converse(t.Context(), Step, question().Messages, Toolbox{
		Tools:  map[string]plan.Tool{"a": {Description: "hunter2", Parameters: jsontext.Value(`{"default":"hunter2"}`)}},
		Rounds: 1, Call: func(context.Context, string, jsontext.Value) (string, error) { return "hunter2", nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	body := server.Requests()[1].Body
	if !strings.Contains(body, `"extra_content":{"google":{"thought_signature":"sig"}}`) || strings.Count(body, "call_1_0") != 2 || strings.Contains(body, "hunter2") {
		t.Errorf("sent %s", body)
	}
}

func TestRoundsAreBounded(t *testing.T) {
	server := modeltest.New(t, func(modeltest.Request) modeltest.Reply { return modeltest.Calls(modeltest.Call{Name: "a"}) })
	calls := 0
	_, _, err := connect(t, server.URL, Config{}).Converse(t.Context(), Step, question().Messages, Toolbox{
		Tools: map[string]plan.Tool{"a": {}}, Rounds: 3,
		Call: func(context.Context, string, jsontext.Value) (string, error) { calls++; return "", nil },
	})
	if !errors.Is(err, ErrRounds) || calls != 3 {
		t.Errorf("%v after %d calls", err, calls)
	}
}

func TestFunctionNames(t *testing.T) {
	long := strings.Repeat("x", 70)
	tools := map[string]plan.Tool{"a.b": {}, "a/b": {}, "a_b": {}, "a_b_2": {}, "é": {}, long: {}, long + "y": {}}
	names := functionNames(tools)
	if !slices.Equal(slices.Sorted(maps.Values(names)), slices.Sorted(maps.Keys(tools))) || names["a_b"] != "a_b" || names["a_b_2"] != "a_b_2" {
		t.Errorf("got %v", names)
	}
	legal := regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	for name := range names {
		if !legal.MatchString(name) {
			t.Errorf("%q is not legal", name)
		}
	}
}

func TestLastRoundForcesTheAnswer(t *testing.T) {
	const call = `{"tool_calls":[{"name":"look","arguments":"{}"},{"name":"look","arguments":null}],"answer":null}`
	for _, inPrompt := range []bool{false, true} {
		server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
			switch {
			case r.Tools != nil:
				return modeltest.Calls(modeltest.Call{Name: "look"}, modeltest.Call{Name: "look"})
			case strings.Contains(string(r.Schema), "tool_calls"):
				return modeltest.Text(call)
			}
			return modeltest.Text(finalAnswer)
		})
		box := lookBox()
		box.Answer = structured().Schema
		text, _, err := connect(t, server.URL, Config{ToolsInPrompt: inPrompt}).Converse(t.Context(), Repair, question().Messages, box)
		requests := server.Requests()
		last := requests[len(requests)-1]
		if text != finalAnswer || err != nil || len(requests) != box.Rounds+1 || strings.Count(last.Text(), "saw {}") != 2*box.Rounds {
			t.Fatalf("got %q, %v after %d requests, ending with %s", text, err, len(requests), last.Body)
		}
		if last.Kind != "plan" || !strings.Contains(last.Body, `"strict":true`) || !strings.HasSuffix(last.Last().Content, askToFinish) {
			t.Errorf("the last request is %s", last.Body)
		}
		for i, m := range last.Messages {
			if m.Role != []string{"user", "assistant"}[i%2] {
				t.Errorf("message %d is the %s's", i, m.Role)
			}
		}
	}
}

func TestReplyWithNoCallIsTheAnswer(t *testing.T) {
	for reply, want := range map[string]string{
		finalAnswer:                              finalAnswer,
		`{"answer":"a key of its own","n":1}`:    `{"answer":"a key of its own","n":1}`,
		`{"answer":` + finalAnswer + `}`:         finalAnswer,
		`{"tool_calls":[],"answer":"{\"a\":1}"}`: `{"a":1}`,
	} {
		client, _ := scripted(t, Config{ToolsInPrompt: true}, modeltest.Text(reply))
		box := lookBox()
		box.Answer = structured().Schema
		if text, _, err := client.Converse(t.Context(), Repair, question().Messages, box); text != want || err != nil {
			t.Errorf("%s: got %q, %v", reply, text, err)
		}
	}
}

func TestProseIsAskedAboutOnce(t *testing.T) {
	client, server := scripted(t, Config{}, modeltest.Text("Fixed it."), modeltest.Text("Really."))
	box := lookBox()
	box.Answer = structured().Schema
	text, _, err := client.Converse(t.Context(), Repair, question().Messages, box)
	if text != "Really." || err != nil || !strings.Contains(string(server.Requests()[1].Schema), `{"tool":{"type":"string"}`) {
		t.Errorf("got %q, %v after %s", text, err, server.Requests()[1].Body)
	}
}
