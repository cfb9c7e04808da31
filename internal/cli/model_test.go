package cli_test

import (
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/dagrun/internal/modeltest"
)

// TestModelScripts runs testdata/script/model. Each script has a model of its own, at OPENAI_BASE_URL.
func TestModelScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	commands := maps.Clone(scriptCommands)
	commands["replies"], commands["requests"], commands["asked"] = repliesCommand, requestsCommand, askedCommand
	// "example NAME" copies an example into the current folder.
	commands["example"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.CopyFS(ts.MkAbs("."), os.DirFS(filepath.Join(examples, args[0]))))
		ts.Check(os.RemoveAll(ts.MkAbs("out")))
		ts.Check(os.RemoveAll(ts.MkAbs(".dagrun")))
	}
	testscript.Run(t, testscript.Params{
		Dir: "../../testdata/script/model", Cmds: commands, RequireExplicitExec: true, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			model := &scriptedModel{}
			model.Server = modeltest.New(deferrer{env}, model.reply)
			env.Values[modelKey{}] = model
			env.Setenv("OPENAI_BASE_URL", model.URL)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
}

type deferrer struct{ *testscript.Env }

func (d deferrer) Cleanup(f func()) { d.Defer(f) }

type modelKey struct{}

type scriptedModel struct {
	*modeltest.Server
	mu    sync.Mutex
	lines []string
	// checked counts the requests that "requests" has seen.
	checked int
}

// repliesCommand is "replies FILE". Each line of the file is "WHEN => REPLY", and answers one request: the first
// that is of the kind WHEN, or whose first user message ends with it. REPLY is text, or "call TOOL ARGS".
func repliesCommand(ts *testscript.TestScript, _ bool, args []string) {
	model := ts.Value(modelKey{}).(*scriptedModel)
	model.mu.Lock()
	defer model.mu.Unlock()
	model.lines = strings.Split(strings.TrimSpace(ts.ReadFile(args[0])), "\n")
}

func (m *scriptedModel) reply(request modeltest.Request) modeltest.Reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, line := range m.lines {
		when, reply, _ := strings.Cut(line, " => ")
		if line == "" || when != string(request.Kind) && !strings.HasSuffix(request.Messages[1].Content, when) {
			continue
		}
		m.lines[i] = ""
		if call, ok := strings.CutPrefix(reply, "call "); ok {
			name, args, _ := strings.Cut(call, " ")
			return modeltest.Calls(modeltest.Call{Name: name, Args: args})
		}
		return modeltest.Text(reply)
	}
	return modeltest.Fail(http.StatusGone, "the script has no reply for this "+string(request.Kind)+" request")
}

// requestsCommand is "requests KIND...": exactly these requests have come since it was last used.
func requestsCommand(ts *testscript.TestScript, _ bool, args []string) {
	model := ts.Value(modelKey{}).(*scriptedModel)
	var kinds []string
	for _, request := range model.Requests()[model.checked:] {
		kinds = append(kinds, string(request.Kind))
	}
	if model.checked += len(kinds); strings.Join(kinds, " ") != strings.Join(args, " ") {
		ts.Fatalf("the requests were %q, want %q", kinds, args)
	}
}

// askedCommand is "asked KIND": print the model, the key and the text of each request of that kind.
func askedCommand(ts *testscript.TestScript, _ bool, args []string) {
	for _, request := range ts.Value(modelKey{}).(*scriptedModel).Requests(modeltest.Kind(args[0])) {
		_, err := io.WriteString(ts.Stdout(), "model="+request.Model+" "+request.Header.Get("Authorization")+"\n"+request.Text())
		ts.Check(err)
	}
}
