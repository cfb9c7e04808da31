package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/sandbox"
	"example.com/dagrun/scheduler"
)

func reads(paths ...string) modeltest.Reply {
	var calls []modeltest.Call
	for _, path := range paths {
		calls = append(calls, modeltest.Call{Name: "read_file", Args: `{"path": "` + path + `", "start_line": 1, "end_line": 1}`})
	}
	return modeltest.Calls(calls...)
}

// newProjectRig has a git work tree with a Makefile, and a model that may write scripts.
func newProjectRig(t *testing.T) *modelRig {
	r := newModelRig(t)
	r.Tools, r.AllowShell = nil, true
	must.Pass(t, exec.Command("git", "init", "-q", r.Dir).Run())
	r.write("Makefile", "build: ; go build ./cmd/server\ntest: ; go test\n")
	return r
}

func TestThePlannerReadsTheProjectAndNothingPrivate(t *testing.T) {
	r := newProjectRig(t)
	r.Environ = append(r.Environ, "API_TOKEN=leak-of-a-variable")
	hidden := map[string]string{
		".env": "A=leak", "local.yml": "leak", ".npmrc": "_authToken=leak-0123456789", "notes": "leak-of-a-variable", "key.pem": "-----BEGIN PRIVATE KEY leak",
	}
	r.write(".gitignore", "local.yml\n")
	for name, content := range hidden {
		r.write(name, content)
	}
	must.Pass(t, os.Symlink("local.yml", filepath.Join(r.Dir, "link")))
	r.gives(reads("Makefile", ".env", "local.yml", ".npmrc", "notes", "key.pem", "link", "../outside"),
		modeltest.Calls(modeltest.Call{Name: "search", Args: `{"pattern": "go test|l[e]ak"}`}, modeltest.Call{Name: "list_files"}))
	r.says(planReply(scriptTask("a", "echo built")))
	r.run("Build").succeeds()
	r.wantRequests("plan plan plan answer")
	r.holds("the request", r.asked(modeltest.Plan), "./cmd/server", "Makefile:2:test", "local.yml is private")
	r.holds("the first request", r.server.Requests()[0].Text(), "./cmd/server")
	r.holds("the request for the answer", r.asked(modeltest.Answer), "Command: echo built")
	r.wantKept("leak")
	if tools := strings.Join(r.server.Requests()[0].Tools, " "); tools != "list_files read_file search" || len(r.seen(scheduler.PlanDelta)) != 1 {
		t.Errorf("the planner had %s, and %d tasks were announced", tools, len(r.seen(scheduler.PlanDelta)))
	}
}

func TestThePlannersReadingIsBounded(t *testing.T) {
	r := newProjectRig(t)
	r.Planning.MaxSteps = 6
	r.write("large", strings.Repeat("A long line.\n", 10_000))
	r.follows(func(request modeltest.Request) modeltest.Reply {
		if request.Tools != nil {
			return modeltest.Calls(modeltest.Call{Name: "read_file", Args: `{"path": "large"}`})
		}
		return modeltest.Text(planReply(scriptTask("a", "true")))
	})
	must.Get(dagrun.Plan(t.Context(), "Build", r.Options))
	last := r.asked(modeltest.Plan)
	if made := len(r.server.Requests()); made != 7 || len(last) > 140<<10 || strings.Count(last, "as much as you may") != 2 {
		t.Errorf("%d requests, the last of %d bytes", made, len(last))
	}
}

func TestAPlanIsUsedAgainOnlyWhileWhatWasReadIsUnchanged(t *testing.T) {
	search := modeltest.Calls(modeltest.Call{Name: "search", Args: `{"pattern": "needle"}`})
	for name, test := range map[string]struct {
		look          modeltest.Reply
		file, content string
		reused        bool
	}{
		"another file":              {reads("Makefile"), "other", "changed", true},
		"a build file":              {search, "Makefile", "", false},
		"a line that was not shown": {reads("other"), "other", "one\nthree", false},
		"a new match":               {search, "other", "needle", false},
		"no new match":              {search, "other", "hay", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newProjectRig(t)
			r.write("other", "one\ntwo")
			r.gives(test.look)
			r.says(planReply(scriptTask("proven", "true")))
			r.run("Build the server").succeeds()
			r.run("Build the server").succeeds() // the cached plan keeps its basis
			r.write(test.file, test.content)

			r.says(planReply(scriptTask("a", "true")))
			must.Get(dagrun.Plan(t.Context(), "Build the server now", r.Options))
			if shown := strings.Contains(r.asked(modeltest.Plan), "proven"); shown != test.reused {
				t.Errorf("shown as an example: %v", shown)
			}
			if !test.reused {
				r.says(planReply(scriptTask("a", "true")))
			}
			if cached := r.run("Build the server").succeeds().Plan.Tasks[0].ID == "proven"; cached != test.reused {
				t.Errorf("taken from the cache: %v", cached)
			}
		})
	}
}

func TestAPlanWhoseAnswerReportedAGapIsNeverUsedAgain(t *testing.T) {
	for name, gap := range map[string]modeltest.Reply{
		"marked":       modeltest.Text("Built.\n\n**Incomplete:** no checksums."),
		"in its words": modeltest.Text("It is built, but the checksums weren't written."),
		"lost":         modeltest.Fail(403, "no"),
	} {
		t.Run(name, func(t *testing.T) {
			r := newModelRig(t)
			answer := modeltest.Text(closingAnswer)
			r.follows(func(request modeltest.Request) modeltest.Reply {
				if request.Kind == modeltest.Answer {
					return answer
				}
				return modeltest.Text(planReply(toolTask("partial", "note", "")))
			})
			r.run("Release it").succeeds()
			answer = gap
			r.run("Release it")
			r.run("Release it")
			r.run("Release it")
			r.wantRequests("plan answer answer plan answer plan answer")
			for _, request := range r.server.Requests(modeltest.Plan) {
				r.lacks("a request", request.Text(), "partial")
			}
		})
	}
}

func TestAStepReadsTheProjectAndRunsScriptsInACopy(t *testing.T) {
	if _, err := sandbox.Available(); err != nil {
		t.Skip(err)
	}
	r := newProjectRig(t)
	r.Agent, r.AllowShell, r.Environ = true, false, append(r.Environ, "API_TOKEN=leak-of-a-variable")
	r.write(".gitignore", "*.out\n")
	r.gives(reads("times.out", "../Makefile"),
		modeltest.Calls(modeltest.Call{Name: "run", Args: `{"script": "echo \"$MODE-$API_TOKEN-$(cat times.out)\"; echo > ../Makefile; touch new.out"}`}))
	r.says(stepReply("completed", "It sleeps."))
	r.exec(`tasks:
  - {id: time, run: mkdir sub; echo 9s > sub/times.out, generates: sub/times.out}
  - {id: why, dependencies: time, dir: sub, env: {MODE: slow}, prompt: Say why the tests are slow.}`).succeeds()
	r.holds("the request", r.asked(modeltest.Step), "1\t9s", "./cmd/server", "slow--9s", "not in the project: Makefile]")
	r.holds("the real file", r.read("Makefile"), "go build")
	r.holds("the notice", r.seen(scheduler.Notice)[0].Text, "are gone: Makefile")
	r.wantKept("leak-of-a-variable")
}

func TestThePlansOwnToolWinsOverOneThatAStepIsLent(t *testing.T) {
	r := newModelRig(t)
	r.Agent, r.Tools = true, append(r.Tools, r.tool("run"), r.tool("search"))
	r.gives(callReply("run", "a"), callReply("search", "b"))
	r.says(stepReply("completed", ""))
	r.exec(`tasks: [{id: a, prompt: Go.}]`).succeeds()
	r.wantCalls("run a", "search b")
}
