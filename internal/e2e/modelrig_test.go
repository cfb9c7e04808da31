package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

const closingAnswer = "All is said."

// modelRig is a folder, a scripted model, and Go tools that record their calls:
// "note", "deploy" and the read-only "look" return their text, and "crash" fails with it.
type modelRig struct {
	*testing.T
	dagrun.Options
	server *modeltest.Server

	mu      sync.Mutex
	replies []modeltest.Reply
	script  func(modeltest.Request) modeltest.Reply
	events  []scheduler.Event
	calls   []string
	// changed is closed, and made anew, at each event and call.
	changed chan struct{}
}

type textArgs struct {
	Text string `json:"text,omitempty"`
}

// newModelRig makes a model that gives exactly these replies, and a closing answer whenever it is asked for one.
func newModelRig(t *testing.T, replies ...string) *modelRig {
	r := &modelRig{T: t, changed: make(chan struct{})}
	r.server = modeltest.New(t, r.reply)
	r.Options = dagrun.Options{
		Dir: t.TempDir(), Environ: []string{"PATH=" + os.Getenv("PATH")}, Concurrency: 4,
		Model:   llm.Config{BaseURL: r.server.URL, Model: "scripted"},
		Tools:   []tool.Func{r.tool("note"), r.tool("deploy"), r.tool("look").ReadOnly(), r.tool("crash")},
		OnEvent: func(e scheduler.Event) { r.change(func() { r.events = append(r.events, e) }) },
	}
	r.says(replies...)
	t.Cleanup(func() {
		if len(r.replies) > 0 {
			t.Errorf("the model was not asked for its last %d replies", len(r.replies))
		}
	})
	return r
}

func (r *modelRig) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *modelRig) tool(name string) tool.Func {
	return tool.New(name, "The "+name+" tool.", func(_ context.Context, args textArgs) (string, error) {
		r.change(func() { r.calls = append(r.calls, strings.TrimSpace(name+" "+args.Text)) })
		if name == "crash" {
			return "", errors.New("crashed " + args.Text)
		}
		return args.Text, nil
	})
}

func (r *modelRig) says(texts ...string) {
	for _, text := range texts {
		r.gives(modeltest.Text(text))
	}
}

func (r *modelRig) gives(replies ...modeltest.Reply) {
	r.change(func() { r.replies = append(r.replies, replies...) })
}

// follows puts a function in place of the list of replies.
func (r *modelRig) follows(script func(modeltest.Request) modeltest.Reply) {
	r.change(func() { r.script = script })
}

func (r *modelRig) reply(request modeltest.Request) modeltest.Reply {
	reply, script := modeltest.Text(closingAnswer), (func(modeltest.Request) modeltest.Reply)(nil)
	r.change(func() {
		switch {
		case r.script != nil:
			script = r.script
		case request.Kind == modeltest.Answer:
		case len(r.replies) == 0:
			r.Errorf("unexpected %s request, ending: %s", request.Kind, request.Last().Content)
			reply = modeltest.Fail(410, "no more replies")
		default:
			reply, r.replies = r.replies[0], r.replies[1:]
		}
	})
	if script != nil {
		return script(request)
	}
	return reply
}

// until waits for a condition on the events and calls. The limit only keeps a fault from hanging the tests.
func (r *modelRig) until(what string, holds func() bool) {
	limit := time.After(30 * time.Second)
	for {
		r.mu.Lock()
		changed := r.changed
		r.mu.Unlock()
		if holds() {
			return
		}
		select {
		case <-changed:
		case <-limit:
			r.Errorf("gave up waiting until %s", what)
			return
		}
	}
}

func (r *modelRig) untilEvent(kind scheduler.EventType, task string) {
	r.until(fmt.Sprint(kind, " ", task), func() bool {
		return slices.ContainsFunc(r.seen(kind), func(e scheduler.Event) bool { return e.Task == task })
	})
}

func (r *modelRig) seen(kind scheduler.EventType) []scheduler.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e scheduler.Event) bool { return e.Type != kind })
}

func (r *modelRig) called() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

// answersApprovals stands in for a person at the terminal, and collects the questions.
func (r *modelRig) answersApprovals(yes bool) *[]scheduler.Question {
	var questions []scheduler.Question
	r.Approve = func(_ context.Context, q scheduler.Question) (bool, error) {
		r.change(func() { questions = append(questions, q) })
		return yes, nil
	}
	return &questions
}

func (r *modelRig) write(name, content string) string {
	r.Helper()
	path := filepath.Join(r.Dir, name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		r.Fatal(err)
	}
	return path
}

func (r *modelRig) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(r.Dir, name))
	return string(data)
}

func (r *modelRig) load(yaml string) *plan.Plan {
	r.Helper()
	p, err := plan.Load(r.write("plan.yaml", yaml))
	if err != nil {
		r.Fatal(err)
	}
	return p
}

// modelOutcome is a result with its error, so that a call and what is wanted of it fit on one line.
type modelOutcome struct {
	*dagrun.Result
	err error
	rig *modelRig
}

func (r *modelRig) outcome(result *dagrun.Result, err error) modelOutcome {
	return modelOutcome{result, err, r}
}

func (r *modelRig) run(goal string) modelOutcome {
	return r.outcome(dagrun.Run(r.Context(), goal, r.Options))
}

func (r *modelRig) exec(yaml string) modelOutcome {
	return r.outcome(dagrun.Exec(r.Context(), r.load(yaml), r.Options))
}

func (r *modelRig) replan(yaml string) modelOutcome {
	r.Replan = true
	return r.exec(yaml)
}

func (r *modelRig) resume() modelOutcome { return r.outcome(dagrun.Resume(r.Context(), "", r.Options)) }

func (o modelOutcome) succeeds() modelOutcome {
	o.rig.Helper()
	if o.err != nil || o.Status != plan.Completed {
		o.rig.Fatalf("the run failed: %v\nrepairs that failed: %s", o.err, o.rig.whyUnrepaired())
	}
	return o
}

func (o modelOutcome) fails(parts ...string) modelOutcome {
	o.rig.Helper()
	if o.err == nil || o.Result == nil || o.Status != plan.Failed {
		o.rig.Fatalf("want a run that failed, got %+v and the error %v", o.Result, o.err)
	}
	o.rig.holds("the error", o.err.Error(), parts...)
	return o
}

// leaves takes the final statuses as "id=status".
func (o modelOutcome) leaves(statuses ...string) modelOutcome {
	o.rig.Helper()
	for _, pair := range statuses {
		if id, want, _ := strings.Cut(pair, "="); string(o.Task(id).Status) != want {
			o.rig.Errorf("task %s is %q, want %q", id, o.Task(id).Status, want)
		}
	}
	return o
}

func (r *modelRig) whyUnrepaired() (reasons string) {
	for _, e := range r.seen(scheduler.RepairFailed) {
		reasons += e.Reason + "\n"
	}
	return reasons
}

func (r *modelRig) holds(what, text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func (r *modelRig) lacks(what, text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			r.Errorf("%s holds %q:\n%.3000s", what, part, text)
		}
	}
}

// wantCalls checks the tool calls so far, in order.
func (r *modelRig) wantCalls(want ...string) {
	r.Helper()
	if got := r.called(); !slices.Equal(got, want) {
		r.Errorf("the calls were %q, want %q", got, want)
	}
}

// wantRequests checks the kinds of all requests so far, in order.
func (r *modelRig) wantRequests(want string) {
	r.Helper()
	var kinds []string
	for _, request := range r.server.Requests() {
		kinds = append(kinds, string(request.Kind))
	}
	if got := strings.Join(kinds, " "); got != want {
		r.Errorf("the requests were %q, want %q", got, want)
	}
}

// asked is the text of the latest request of a kind.
func (r *modelRig) asked(kind modeltest.Kind) string {
	r.Helper()
	requests := r.server.Requests(kind)
	if len(requests) == 0 {
		r.Fatalf("there was no %s request", kind)
	}
	return requests[len(requests)-1].Text()
}

// wantKept checks that no request, and no file of the state folder, holds a secret.
func (r *modelRig) wantKept(secrets ...string) {
	r.Helper()
	for _, request := range r.server.Requests() {
		r.lacks("a request", request.Body, secrets...)
	}
	err := filepath.WalkDir(new(agent.From(r.Options).Options).StateFolder(r.Dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		r.lacks(path, string(data), secrets...)
		return err
	})
	if err != nil {
		r.Error(err)
	}
}

// toolTask is a task as a model writes it, in the smallest shape. needs are its dependencies.
func toolTask(id, name, text string, needs ...string) string {
	return modelTask(id, fmt.Sprintf(`"tool": %q, "args": {"text": %q}`, name, text), needs...)
}

func scriptTask(id, script string, needs ...string) string {
	return modelTask(id, fmt.Sprintf(`"run": %q`, script), needs...)
}

func modelTask(id, fields string, needs ...string) string {
	if fields != "" {
		fields = ", " + fields
	}
	return fmt.Sprintf(`{"id": %q, "description": "Do %s", "dependencies": %s%s}`, id, id, strings.ReplaceAll(fmt.Sprintf("%q", needs), " ", ","), fields)
}

func planReply(tasks ...string) string { return `{"tasks": [` + strings.Join(tasks, ", ") + `]}` }

func repairReply(decision string, tasks ...string) string {
	return fmt.Sprintf(`{"reason": "It should help.", "decision": %q, "tasks": [%s]}`, decision, strings.Join(tasks, ", "))
}

func stepReply(status, output string) string {
	return fmt.Sprintf(`{"status": %q, "output": %q}`, status, output)
}

func callReply(name string, texts ...string) modeltest.Reply {
	var calls []modeltest.Call
	for _, text := range texts {
		calls = append(calls, modeltest.Call{Name: name, Args: fmt.Sprintf(`{"text": %q}`, text)})
	}
	return modeltest.Calls(calls...)
}
