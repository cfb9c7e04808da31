package llm

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"example.com/dagrun/internal/modeltest"
)

func TestNewSaysWhatToSet(t *testing.T) {
	const local = "http://127.0.0.1:1/v1"
	for want, config := range map[string]Config{
		"set OPENAI_BASE_URL":        {},
		"set OPENAI_API_KEY":         {Model: "m"},
		"set DAGRUN_MODEL":           {APIKey: "k"},
		"must be an http or https":   {BaseURL: "localhost:8080"},
		`unknown model role "boss"`:  {BaseURL: local, Models: map[Role]string{"boss": "m"}},
		"timeout) cannot be negativ": {BaseURL: local, MaxCalls: -1},
	} {
		_, err := New(config)
		wantError(t, err, want)
		if errors.Is(err, errNoModel) != (config.BaseURL == "") {
			t.Errorf("%v: wrong about errNoModel", err)
		}
	}
}

func TestEnvironmentAndRoles(t *testing.T) {
	server := modeltest.Sequence(t, modeltest.Text("hello"))
	t.Setenv("OPENAI_BASE_URL", server.URL)
	t.Setenv("OPENAI_API_KEY", "key\n")
	t.Setenv("DAGRUN_MODEL", "small")
	config := FromEnv()
	config.Models = map[Role]string{Plan: "large"}
	client := connect(t, config.BaseURL, config)
	wantHello(t, client, question())
	if r := server.Requests()[0]; r.Model != "large" || r.Header.Get("Authorization") != "Bearer key" || client.ModelFor(Step) != "small" {
		t.Errorf("model %q, headers %v, step model %q", r.Model, r.Header, client.ModelFor(Step))
	}
}

func TestBaseURLForms(t *testing.T) {
	for suffix, want := range map[string]string{
		"/":                 "/v1/chat/completions",
		"/chat/completions": "/v1/chat/completions",
		"?api-version=2025": "/v1/chat/completions?api-version=2025",
	} {
		server := modeltest.Sequence(t, modeltest.Reply{Raw: func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI != want || r.Header.Get("Authorization") != "" {
				t.Errorf("%s: requested %s with %v", suffix, r.RequestURI, r.Header)
			}
			_, _ = io.WriteString(w, wholeReply)
		}})
		wantHello(t, connect(t, server.URL+suffix, Config{}), question())
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	elsewhere := modeltest.Sequence(t)
	client, _ := scripted(t, Config{}, modeltest.Reply{Raw: http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP})
	_, err := client.Complete(t.Context(), question())
	wantError(t, err, "redirects are not followed")
}

func TestSecretsAreMasked(t *testing.T) {
	const key = "sk-0123456789abcdef"
	mask := func(text string) string { return strings.ReplaceAll(text, "hunter2", "***") }
	client, server := scripted(t, Config{APIKey: key, Mask: mask}, modeltest.Fail(401, "bad key "+key))
	request := structured()
	request.Messages = []Message{System("hunter2"), User("hunter2 " + key)}
	request.Schema.Root.Description = "hunter2"
	_, err := client.Complete(t.Context(), request)
	wantError(t, err, `"bad key ***"; check OPENAI_API_KEY`)
	if body := server.Requests()[0].Body; strings.Contains(body, "hunter2") || strings.Contains(body, key) {
		t.Errorf("sent %s", body)
	}
}

func TestUsage(t *testing.T) {
	client, _ := scripted(t, Config{}, modeltest.Text("hello"), raw(200, wholeReply))
	wantHello(t, client, streamed(new(strings.Builder)))
	unreported := question()
	unreported.Role = Judge
	wantHello(t, client, unreported)
	usage := client.Usage()
	if plan, judge := usage.Roles["plan"], usage.Roles["judge"]; usage.Calls != 2 || usage.TotalTokens != 127 ||
		plan.PromptTokens != 100 || plan.CompletionTokens != 20 || judge.PromptTokens != 5 || judge.CompletionTokens != 2 {
		t.Errorf("usage is %+v", usage)
	}
}

func TestBudgetsHoldUnderConcurrency(t *testing.T) {
	request := question()
	request.Messages = []Message{User(strings.Repeat("word", modeltest.PromptTokens))}
	for flag, config := range map[string]Config{
		"--max-calls":  {MaxCalls: 5},
		"--max-tokens": {MaxTokens: 5*(modeltest.PromptTokens+modeltest.CompletionTokens) + 50, MaxReplyTokens: 50},
	} {
		server := modeltest.New(t, func(modeltest.Request) modeltest.Reply { return modeltest.Text("hello") })
		client := connect(t, server.URL, config)
		var group sync.WaitGroup
		for range 30 {
			group.Go(func() {
				_, err := client.Complete(t.Context(), request)
				if spent, ok := errors.AsType[*BudgetError](err); err != nil && (!ok || spent.Flag != flag) {
					t.Errorf("%s: %v", flag, err)
				}
			})
		}
		group.Wait()
		if made := len(server.Requests()); made != 5 {
			t.Errorf("%s: %d requests, want 5", flag, made)
		}
	}
}

func TestReplyCutByTheBudget(t *testing.T) {
	client, server := scripted(t, Config{MaxTokens: 105}, modeltest.Reply{Text: "hel", Finish: "length"})
	_, err := client.Complete(t.Context(), question())
	wantError(t, err, "raise Config.MaxTokens")
	if body := server.Requests()[0].Body; !strings.Contains(body, `"max_tokens":100`) {
		t.Errorf("sent %s", body)
	}
}
