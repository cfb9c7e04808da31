package decompose

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

const secret = "hunter2-hunter2-hunter2"

func testTools() map[string]plan.Tool {
	return map[string]plan.Tool{
		"restart": {Description: "Restart one service", Parameters: jsontext.Value(
			`{"type":"object","properties":{"name":{"type":"string","enum":["api","web"]},"wait":{"type":"integer","minimum":1}},"required":["name"]}`)},
		"git.log": {Description: "Show commits", Returns: jsontext.Value(`{"type":"object","properties":{"head":{"type":"string"}}}`)},
	}
}

func plannerFor(t testing.TB, server *modeltest.Server, settings Settings) *Planner {
	t.Helper()
	client, err := llm.New(llm.Config{BaseURL: server.URL, Mask: strings.NewReplacer(secret, "***").Replace})
	if err != nil {
		t.Fatal(err)
	}
	return &Planner{Client: client, Tools: testTools(), Settings: settings}
}

// saying returns a planner whose model gives these texts in order.
func saying(t *testing.T, settings Settings, texts ...string) (*Planner, *modeltest.Server) {
	t.Helper()
	var replies []modeltest.Reply
	for _, text := range texts {
		replies = append(replies, modeltest.Text(text))
	}
	server := modeltest.Sequence(t, replies...)
	return plannerFor(t, server, settings), server
}

// graph is a reply of script tasks, each written as "ID" or "ID:DEP,DEP".
func graph(specs ...string) string {
	var tasks []plan.Task
	for _, spec := range specs {
		id, needs, _ := strings.Cut(spec, ":")
		tasks = append(tasks, plan.Task{ID: id, Dependencies: strings.Fields(strings.ReplaceAll(needs, ",", " ")), Run: plan.Command{Script: "true"}})
	}
	return `{"tasks":` + asJSON(tasks) + "}"
}

func goal() Request { return Request{Goal: "Restart the API"} }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q must not be in:\n%.3000s", part, text)
		}
	}
}

func wantJSON(t *testing.T, value any, want string) {
	t.Helper()
	if got := asJSON(value); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	wantParts(t, err.Error(), parts...)
}
